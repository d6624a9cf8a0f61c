"""Reads a CSV, TSV, xlsx or JSON Lines file as numbered rows of text under a header."""

import csv
import datetime
import io
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from sportlens.core.errors import DataError
from sportlens.core.messages import log
from sportlens.core.spreadsheet import as_written
from sportlens.core.text_files import MAX_TEXT_BYTES, read_text
from sportlens.data.readers.columns import column_key, has_meaning

Row = tuple[int, list[str]]
IsHeader = Callable[[Sequence[str]], bool]

TITLE_ROWS = 50
SEPARATORS = ",;\t|"
SEVERAL = "\x1f"  # joins the items of a JSON list in one cell
MOST_COLUMNS = 4096
MOST_SHEET_ROWS = 2**20  # Excel's own limit
MOST_SHEET_CELLS = 150_000_000  # of a workbook, counting the empty ones before a row's last
DEEPEST_KEYS = 4  # JSON objects that are nested deeper stay in one cell
SPAN_KEY = re.compile(r"segment|span|interval|time(stamp)?s?", re.IGNORECASE)
FEW_KEYS = 64  # JSON rows with more keys between them keep the common and the known ones


class SpanRow(NamedTuple):
    """A row of a tool's export, with its times in seconds."""

    place: str
    media: str
    start: str
    end: str
    labels: list[str]
    more: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: Iterator[tuple[str, list[str]]]
    """Each row's place, for messages, and its cells."""
    title: Sequence[list[str]] = ()
    """The rows above the header."""
    labels: Sequence[int] = ()
    """The columns of labels, where a tool's reader has chosen them."""
    sheet: str = ""
    sheets: Sequence[str] = ()
    """The names of all the workbook's sheets that hold a table."""
    separator: str = ""
    """It is empty unless the header and the rows are those of a text file, cell for cell."""
    place: str = ""
    """The header's place, as the rows have theirs."""
    has_markers: bool = False
    """Whether its tool writes events with no length among the spans."""

    @classmethod
    def of_spans(cls, spans: Iterable[SpanRow], *more: str) -> "Table":
        """Make a table with the usual columns. `more` names those of each row's `more`."""
        rows = [
            (s.place, [s.media, s.start, s.end, SEVERAL.join(s.labels), *s.more]) for s in spans
        ]
        header = ["path", "start_s", "end_s", "label", *more]
        if not any(cells[0] for _, cells in rows):
            return cls(header[1:], ((place, cells[1:]) for place, cells in rows), labels=[2])
        return cls(header, iter(rows), labels=[3])


def named_cells(table: Table) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's place, and its cells by their columns' keys."""
    keys = list(map(column_key, table.header))
    for place, row in table.rows:
        yield place, dict.fromkeys(keys, "") | dict(zip(keys, row, strict=False))


def read_tables(path: Path, *header_tests: IsHeader, text: str | None = None) -> Iterator[Table]:
    """Yield the table of each sheet, or of a text by the first separator that gives a header.

    Each of `header_tests` is tried only if those before it find no header. A `text` is read in
    place of the file's own.
    """
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    if text is None:
        text = "" if is_workbook else read_text(path)
    loaded = list(_sheets(path)) if is_workbook else []
    if text.lstrip().startswith(("{", "[")):
        loaded = [("", list(_json_rows(path, text)))]
    for is_header in header_tests:
        if loaded:
            tables = [(sheet, _table(path, sheet, rows, is_header)) for sheet, rows in loaded]
        else:
            tries = (_table(path, "", _separated(path, text, s), is_header, s) for s in SEPARATORS)
            tables = [("", next(filter(None, tries), None))]
        if sheets := [sheet for sheet, table in tables if table]:
            for sheet, table in tables:
                if table:
                    yield replace(table, sheet=sheet, sheets=sheets)
                else:
                    log.warning("%s, sheet %s: passed over, as it has no header", path, sheet)
            return


def _table(
    path: Path, sheet: str, rows: Iterable[Row], is_header: IsHeader, separator: str = ""
) -> Table | None:
    filled = (row for row in rows if any(row[1]))
    title: list[list[str]] = []
    sheet = sheet and f"sheet {sheet}, "
    for number, cells in islice(filled, TITLE_ROWS):
        if any(cells[MOST_COLUMNS:]):
            raise DataError(f"{path}, {sheet}row {number}: it has over {MOST_COLUMNS:,} columns")
        if is_header(header := cells[:MOST_COLUMNS]):
            break
        title.append(cells)
    else:
        return None
    below = ((f"{sheet}row {n}", row) for n, row in filled if row != header)
    return Table(header, below, title, separator=separator, place=f"{sheet}row {number}")


def csv_reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _separated(path: Path, text: str, separator: str) -> Iterator[Row]:
    reader = csv_reader(text, separator)
    last, has_apostrophes = 0, "'" in text
    try:
        for cells in reader:
            # A cell may hold a line break, but not what looks like the table's next row.
            if reader.line_num > last + 1 and any(
                line.count(separator) >= max(len(cells) - 1, 1)
                for cell in cells
                for line in cell.splitlines()[1:]
            ):
                raise DataError(f"{path}, row {last + 1}: a quotation mark is never closed")
            cells = list(map(str.strip, cells))
            yield last + 1, list(map(as_written, cells)) if has_apostrophes else cells
            last = reader.line_num
    except csv.Error as error:
        raise DataError(f"{path}, row {last + 1}: {error}") from error


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    is_list = text.lstrip().startswith("[")
    lines = [] if is_list else enumerate(text.split("\n"), 1)
    items = (
        list(enumerate(parse_json(path, text), 1))
        if is_list
        else [(n, parse_json(f"{path}, row {n}", line)) for n, line in lines if line.strip()]
    )
    if odd := [number for number, item in items if not isinstance(item, dict)]:
        raise DataError(f"{path}, row {odd[0]}: expected an object with a path and a label")
    if text.count("{") + text.count("[") > len(items) + is_list:
        items = [(number, dict(_flattened(item))) for number, item in items]
    counts = Counter(key for _, item in items for key in item)
    header = list(counts)
    if len(header) > FEW_KEYS:
        common = {key for key, _ in counts.most_common(FEW_KEYS)}
        header = [key for key in header if key in common or has_meaning(key)]
        if len(header) > 2 * FEW_KEYS:
            raise DataError(f"{path}: over {FEW_KEYS} of its keys may be paths, labels or times")
        rare = next((key for key in counts if key not in header), "")
        log.info("%s: passed over %d rare keys, such as %s", path, len(counts) - len(header), rare)
    yield 0, header
    for number, item in items:
        yield number, [_text(item.get(key)) for key in header]


def _flattened(item: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    """Give nested values names such as `meta.start`, and split a pair such as `segment` in two."""
    for key, value in item.items():
        if isinstance(value, dict) and above.count(".") < DEEPEST_KEYS:
            yield from _flattened(value, f"{above}{key[:100]}.")
        elif isinstance(value, list) and len(value) == 2 and SPAN_KEY.fullmatch(key):
            yield from zip((f"{above}{key}.start", f"{above}{key}.end"), value, strict=True)
        else:
            yield above + key, value


def parse_json(name: object, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name}: not JSON that can be read: {error}") from error


def _sheets(path: Path) -> Iterator[tuple[str, list[Row]]]:
    import openpyxl  # with defusedxml installed, it expands no entities

    cells_left = MOST_SHEET_CELLS

    def rows(sheet: Any) -> Iterator[Row]:
        nonlocal cells_left
        sheet.reset_dimensions()  # some writers state them wrongly
        for number, cells in enumerate(sheet.iter_rows(), 1):
            if number > MOST_SHEET_ROWS:
                raise ValueError(f"sheet {sheet.title} has a cell past row {MOST_SHEET_ROWS:,}")
            if (cells_left := cells_left - max(len(cells), 16)) < 0:
                raise ValueError(f"it spans over {MOST_SHEET_CELLS:,} cells, with the empty ones")
            # Formatting alone can stretch a row to the last column.
            values = list(map(attrgetter("value"), cells))
            if not (filled := len(values) - values.count(None)):
                continue
            width = 0
            while filled and width < MOST_COLUMNS:
                filled, width = filled - (values[width] is not None), width + 1
            if filled:
                raise ValueError(f"row {number} has a value past column {MOST_COLUMNS:,}")
            yield number, list(map(_sheet_text, cells[:width]))

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > 2 * MAX_TEXT_BYTES:
                raise ValueError(f"unpacked, it is over the limit of {MAX_TEXT_BYTES // 2**19} MB")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                yield sheet.title, list(rows(sheet))
    except Exception as error:  # a damaged workbook fails in many ways
        raise DataError(f"{path}: not a workbook that can be read: {error}") from error


def _sheet_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if not isinstance(value, datetime.timedelta):
        return _text(value)
    minutes, seconds = divmod(value.total_seconds(), 60)
    if minutes and "s" not in cell.number_format.lower():  # Excel takes a typed 1:23 for hours
        return f"{minutes // 60:.0f}h{minutes % 60:02.0f} (hours? Format the cell as mm:ss.0)"
    return f"{minutes:.0f}:{seconds:06.3f}"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return SEVERAL.join(str(item).strip() for item in value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()
