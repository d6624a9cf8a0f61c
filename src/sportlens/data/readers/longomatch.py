"""Reads LongoMatch's CSV, which has a block of events under each heading `CATEGORY: label`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sportlens.data.readers.cells import SpanRow, Table
from sportlens.data.readers.columns import column_key
from sportlens.data.readers.label_file import LabelFile

COLUMNS = ["name", "time", "start", "stop"]
HEADING = re.compile(r"category\s*:(.*)", re.IGNORECASE)


def fits(header: Sequence[str]) -> bool:
    return list(map(column_key, header[:4])) == COLUMNS


def as_table(file: LabelFile, table: Table) -> Table:
    labels = list(filter(None, map(_heading, table.title)))
    if not labels:  # a user's own table may have these columns too
        return table
    if labels[1:]:
        raise file.error("", f"the block {labels[0]} lacks its header, Name;Time;Start;Stop")
    if file.options.label_columns:
        raise file.error("", "its labels are the headings of its blocks: drop --label-column")
    return replace(Table.of_spans(_spans(file, table, labels[0])), has_markers=True)


def _heading(row: list[str]) -> str | None:
    found = None if any(row[2:4]) else HEADING.fullmatch(";".join(filter(None, row)))
    return found[1].strip(" ,") if found else None


def _spans(file: LabelFile, table: Table, label: str) -> Iterator[SpanRow]:
    for place, row in table.rows:
        if (heading := _heading(row)) is not None:
            label = heading
        elif len(row) < len(COLUMNS) or not row[2]:
            raise file.error(place, "expected an event with its start and stop, or a CATEGORY")
        elif not fits(row):
            yield SpanRow(place, "", row[2], row[3], [label])
