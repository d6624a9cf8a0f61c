"""Writing results and messages so that a user's text stays text."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import typer

from sportlens.core.errors import UnreadableError
from sportlens.core.messages import counted, log
from sportlens.core.spreadsheet import csv_row

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `sys.stderr` is looked up each time, since a progress bar replaces it while it shows.
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


class Failures:
    """Reports each input that fails at once, lets the rest go on, and sets the exit status."""

    def __init__(self) -> None:
        self._count = self._inputs = 0

    def expand(self, inputs: Iterable[Path]) -> list[Path]:
        from sportlens.media.files import expand

        paths, errors = expand(inputs)
        self._inputs += len(paths) + len(errors)
        for error in errors:
            self.add(error)
        if not paths:
            raise typer.Exit(1)
        return paths

    def add(self, error: UnreadableError) -> None:
        log.error("%s", error)
        self._count += 1

    def finish(self) -> None:
        if self._count:
            log.error("%d of %s failed", self._count, counted(self._inputs, "input"))
            raise typer.Exit(1)


def json_text(row: dict[str, Any]) -> str:
    return json.dumps(row, ensure_ascii=False, allow_nan=False)


def write_json(row: dict[str, Any]) -> None:
    print(json_text(row), flush=True)


def write_csv(cells: Iterable[object]) -> None:
    print(csv_row(cells), flush=True)


def write_rows(keys: list[str], rows: list[dict[str, Any]], form: str, left: int = 1) -> None:
    if form == "jsonl":
        for row in rows:
            write_json(row)
    elif form == "csv":
        for cells in (keys, *(row.values() for row in rows)):
            write_csv(cells)
    elif rows:
        texts = [[f"{c:.2f}" if isinstance(c, float) else c for c in row.values()] for row in rows]
        write_table([keys, *texts], left)


def write_table(rows: Sequence[Sequence[object]], left: int = 1) -> None:
    """Print a table whose first `left` columns are aligned left, and whose others are right."""
    from rich.cells import cell_len

    texts = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = (row[i] + gap if i < left else gap + row[i] for i, gap in enumerate(gaps))
        print("  ".join(cells).rstrip())
