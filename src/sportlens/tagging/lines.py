"""Cuts a CSV text into lines and cells as they are written, so that it can be put together again.

It gives the cells no meaning. That is the job of `sportlens.data.readers`.
"""

import io
import re
from dataclasses import dataclass

from sportlens.core.spreadsheet import as_text, as_written
from sportlens.data.readers.cells import csv_reader

_QUOTED = re.compile(r' *"((?:[^"]|"")*)"(.*)', re.DOTALL)


@dataclass
class Line:
    """A record of the file. It may hold line breaks within quotation marks."""

    cells: list[str]
    """Each has its quotation marks and its spaces."""
    ending: str


def split_lines(text: str, separator: str) -> dict[int, Line]:
    """Give each record by the number of its first line, as the readers count them."""
    physical, reader = io.StringIO(text, newline="").readlines(), csv_reader(text, separator)
    mark = re.escape(separator)
    cell = re.compile(rf'{mark}((?: *"(?:[^"]|"")*")?[^{mark}]*)')
    lines, first = {}, 0
    for _ in reader:
        record = "".join(physical[first : reader.line_num])
        content = record.rstrip("\r\n")
        cells = cell.findall(separator + content) if '"' in content else content.split(separator)
        lines[first + 1] = Line(cells, record[len(content) :])
        first = reader.line_num
    return lines


def joined(lines: list[Line], separator: str, ending: str, *, ends_open: bool) -> str:
    """With `ends_open`, the last line gets no line break. A new line gets `ending`."""
    parts = [part for line in lines for part in (separator.join(line.cells), line.ending or ending)]
    return "".join(parts[: -1 if ends_open else None])


def text_of(cell: str) -> str:
    """Give what a written cell says."""
    if '"' in cell and (quoted := _QUOTED.fullmatch(cell)):
        cell = quoted[1].replace('""', '"') + quoted[2]
    return as_written(cell.strip())


def as_cell(text: str) -> str:
    """Write a text so that a spreadsheet shows it as it is. `fitted` adds what a table needs."""
    safe = str(as_text([text])[0])
    return _in_quotes(safe) if re.search('["\r\n]', safe) else safe


def fitted(cell: str, separator: str) -> str:
    """Put a cell in quotation marks if this table's separator would split it."""
    quoted = _QUOTED.fullmatch(cell)
    if separator not in (quoted[2] if quoted else cell):
        return cell
    return _in_quotes(quoted[1].replace('""', '"') + quoted[2] if quoted else cell)


def _in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
