"""Reads ShuttleSet's sheets, which are tables of moments with two columns of flags."""

from collections.abc import Iterator, Sequence

from sportlens.data.readers.cells import Table
from sportlens.data.readers.columns import column_key
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.readers.times import parse_seconds
from sportlens.data.samples import name_key

FLAGS = ("backhand", "aroundhead")
ANSWERS = {"": "no", "0": "no", "0.0": "no", "1": "yes", "1.0": "yes"}
UNKNOWN = {"未知球種", "未知球种", "unknown"}  # as the sheets have it, and as it is translated


def fits(header: Sequence[str]) -> bool:
    return {"ballround", "framenum", "type"} <= set(map(column_key, header))


def as_table(file: LabelFile, table: Table) -> Table:
    """Spell out the flags, since an empty one means no and is not a missing answer.

    An unknown type marks a stroke that was not seen, and so is no class. Such a row may repeat
    the frame of a real stroke, also under the other player's name, and is then no stroke at all.
    """
    keys = list(map(column_key, table.header))
    flags = {index for index, key in enumerate(keys) if key in FLAGS}
    kind, frame = keys.index("type"), keys.index("framenum")
    unknown = UNKNOWN - file.options.only_labels
    every = [(place, row + [""] * (len(keys) - len(row))) for place, row in table.rows]
    real = {parse_seconds(row[frame]) for _, row in every if name_key(row[kind]) not in unknown}

    def rows() -> Iterator[tuple[str, list[str]]]:
        for place, row in every:
            if name_key(row[kind]) in unknown:
                file.options.picks(row[kind])  # It may still be named in --skip-labels.
                if parse_seconds(row[frame]) in real:
                    continue
                row[kind] = ""
            for index in flags if any(row[1:]) else ():  # A heading or a comment has no flags.
                row[index] = ANSWERS.get(row[index], row[index])
            yield place, row

    return Table(table.header, rows())
