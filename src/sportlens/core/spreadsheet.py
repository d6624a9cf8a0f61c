"""Writes CSV cells that a spreadsheet shows as text, and never runs as formulas."""

import csv
import io
from collections.abc import Iterable

RISKY = ("=", "+", "-", "@", "\t", "\r", "'")


def as_text(cells: Iterable[object]) -> list[object]:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    return [f"'{c}" if isinstance(c, str) and c.startswith(RISKY) else c for c in cells]


def csv_row(cells: Iterable[object]) -> str:
    """Give one row of CSV, without its line ending."""
    # The csv module quotes only those line breaks that are in its terminator, so it must have both.
    cells = (round(cell, 4) if isinstance(cell, float) else cell for cell in cells)
    csv.writer(row := io.StringIO(), lineterminator="\r\n").writerow(as_text(cells))
    return row.getvalue().removesuffix("\r\n")


def as_written(cell: str) -> str:
    """Remove the apostrophe that `as_text` added."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(RISKY) else cell
