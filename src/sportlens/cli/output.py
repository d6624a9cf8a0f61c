"""Writing results and messages so that a user's text stays text."""

import csv
import json
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from sportlens.urls import without_secrets

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: while a progress bar shows, it stands in for standard error.
        print(printable(without_secrets(record.getMessage())), file=sys.stderr, flush=True)


def write_json(row: dict[str, Any]) -> None:
    print(json.dumps(row, ensure_ascii=False, allow_nan=False), flush=True)


def write_csv(cells: Iterable[object]) -> None:
    """A spreadsheet would run a cell that starts as a formula does, so it gets an apostrophe."""
    risky = ("=", "+", "-", "@", "\t", "\r")
    safe = [f"'{c}" if isinstance(c, str) and c.startswith(risky) else c for c in cells]
    safe = [round(cell, 4) if isinstance(cell, float) else cell for cell in safe]
    csv.writer(sys.stdout, lineterminator="\n").writerow(safe)
    sys.stdout.flush()


def write_table(rows: Sequence[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are set left, and the others right."""
    from rich.cells import cell_len

    texts = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = (row[i] + gap if i < left else gap + row[i] for i, gap in enumerate(gaps))
        print("  ".join(cells).rstrip())
