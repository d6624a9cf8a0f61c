"""Reads Dartfish's events: a name, a position and a duration, then a column for each keyword."""

import re
from collections.abc import Sequence

from sportlens.data.readers.cells import Table
from sportlens.data.readers.columns import LABEL_NAMES, column_key, time_name
from sportlens.data.readers.label_file import LabelFile

NAMES = ("name", "nom", "nombre", "nome")
POSITIONS = ("position", "posición", "posizione", "posição")


def _columns(header: Sequence[str]) -> list[int]:
    """Return the indices of the name, the position and the duration, if the header has them."""
    keys = list(map(column_key, header))
    durations = [key for key in keys if time_name(key) == ("duration", None)]
    found = (next(filter(keys.__contains__, each), None) for each in (NAMES, POSITIONS, durations))
    return [keys.index(key) for key in found if key]


def fits(header: Sequence[str]) -> bool:
    has_start = any(n and n.role == "start" for n in map(time_name, map(column_key, header)))
    return len(_columns(header)) == 3 and not has_start


def as_table(file: LabelFile, table: Table) -> Table:
    header, rows = list(table.header), list(table.rows)
    name, position, duration = _columns(header)
    # Dartfish writes whole milliseconds, so a table with decimals was typed in seconds.
    times = (cell for _, row in rows for i in (position, duration) for cell in row[i : i + 1])
    has_decimals = any(re.fullmatch(r"\d*[.,](?!0+$)(\d\d?|\d{4,})", cell) for cell in times)
    unit = file.options.time_unit or ("s" if has_decimals else "ms")
    header[position], header[duration] = f"start {unit}", f"duration {unit}"
    others = [column for column in header if column_key(column) in LABEL_NAMES]
    if file.options.label_columns:
        fields = file.label_fields(header)
    else:
        fields = file.label_fields([header[name], *others], trust_names=False)
    for _, row in rows:  # events of one kind are numbered, as in "serve (12)"
        row[name : name + 1] = [re.sub(r" ?\(\d+\)$", "", cell) for cell in row[name : name + 1]]
    return Table(header, iter(rows), labels=list(map(header.index, fields)))
