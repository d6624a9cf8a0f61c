"""Reads ShuttleSet's sheets, which are tables of moments with two columns of flags."""

from collections.abc import Iterator, Sequence

from sportlens.data.readers.cells import Table
from sportlens.data.readers.columns import column_key
from sportlens.data.readers.label_file import LabelFile

FLAGS = ("backhand", "aroundhead")
ANSWERS = {"": "no", "0": "no", "0.0": "no", "1": "yes", "1.0": "yes"}


def fits(header: Sequence[str]) -> bool:
    return {"ballround", "framenum", "type"} <= set(map(column_key, header))


def as_table(file: LabelFile, table: Table) -> Table:
    """Spell out the flags, since an empty one means no and is not a missing answer."""
    flags = {index for index, name in enumerate(table.header) if column_key(name) in FLAGS}

    def rows() -> Iterator[tuple[str, list[str]]]:
        for place, row in table.rows:
            yield place, [ANSWERS.get(c, c) if i in flags else c for i, c in enumerate(row)]

    return Table(table.header, rows())
