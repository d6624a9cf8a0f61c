"""A CSV, TSV, xlsx or JSON Lines file, as numbered rows of text under a header."""

import csv
import datetime
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from sportlens.data.text import MAX_TEXT_BYTES, read_text
from sportlens.errors import DataError
from sportlens.messages import log
from sportlens.spreadsheet import as_written

Row = tuple[int, list[str]]
Table = tuple[list[str], Iterator[tuple[str, list[str]]]]
IsHeader = Callable[[Sequence[str]], bool]

TITLE_ROWS = 50
SEPARATORS = ",;\t|"
SEVERAL = "\x1f"  # joins the items of a JSON list in one cell


def read_tables(path: Path, is_header: IsHeader) -> Iterator[Table]:
    """The first row that `is_header`, and the rows below: of each sheet, or by any separator."""
    sheets: Iterable[tuple[str, Iterator[Row]]]
    if is_workbook := path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = _sheets(path)
    elif (text := read_text(path)).lstrip().startswith(("{", "[")):
        sheets = [("", _json_rows(path, text))]
    else:
        sheets = (("", _separated(path, text, separator)) for separator in SEPARATORS)
    for sheet, rows in sheets:
        filled = (row for row in rows if any(row[1]))
        if header := next(
            (cells for _, cells in islice(filled, TITLE_ROWS) if is_header(cells)), None
        ):
            yield header, ((f"{sheet}row {n}", cells) for n, cells in filled if cells != header)
            if not is_workbook:
                return
        elif is_workbook:
            log.warning("%s, %spassed over, as it has no header for labels", path, sheet)


def column_key(name: str) -> str:
    """`Start (s)`, `start_s` and `StartS` are one column."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _separated(path: Path, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    last = 0
    try:
        for cells in reader:
            # A cell may hold a line break, but not what looks like the table's next row.
            inner = (line for cell in cells for line in cell.splitlines()[1:])
            if reader.line_num > last + 1 and any(
                line.count(separator) >= max(len(cells) - 1, 1) for line in inner
            ):
                raise DataError(f"{path}, row {last + 1}: a quotation mark is never closed")
            yield last + 1, [as_written(cell.strip()) for cell in cells]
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
    header = list(dict.fromkeys(key for _, item in items for key in item))
    yield 0, header
    for number, item in items:
        yield number, [_text(item.get(key)) for key in header]


def parse_json(name: object, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name}: not JSON that can be read: {error}") from error


def _sheets(path: Path) -> Iterator[tuple[str, Iterator[Row]]]:
    import openpyxl  # with defusedxml installed, it expands no entities

    def rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some writers state them wrongly
        for number, cells in enumerate(sheet.iter_rows(), 1):
            yield number, [_sheet_text(cell) for cell in cells]

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > 2 * MAX_TEXT_BYTES:
                raise ValueError(f"unpacked, it is over the limit of {MAX_TEXT_BYTES // 2**19} MB")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                yield f"sheet {sheet.title}, ", iter(list(rows(sheet)))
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
