"""Reads Roboflow's `_classes.csv`, which has a column of 0 and 1 for each class."""

import re
from collections.abc import Iterator

from sportlens.core.messages import listed, log
from sportlens.data.readers.cells import read_tables
from sportlens.data.readers.columns import column_key
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.samples import Sample, original_of

MARKS = {"0": False, "1": True, "0.0": False, "1.0": True}
NOT_CLASSES = re.compile(r"id|index|no|row|unnamed\d+")


def read_roboflow(file: LabelFile) -> Iterator[Sample]:
    table = next(read_tables(file.path, lambda cells: "filename" in map(column_key, cells)), None)
    if not table:
        raise file.error("", "its header must have a column named filename")
    header, keys = table.header, list(map(column_key, table.header))
    rows = [(place, row + [""] * (len(header) - len(row))) for place, row in table.rows]

    def is_class(index: int) -> bool:
        cells = [row[index] for _, row in rows if row[index]]
        is_named = header[index] and not NOT_CLASSES.fullmatch(keys[index])
        return bool(is_named) and 2 * sum(cell in MARKS for cell in cells) >= max(len(cells), 1)

    classes = list(filter(is_class, range(len(header))))
    roles = {key: keys.index(key) for key in ("filename", "split") if key in keys}
    classes = [index for index in classes if index not in roles.values()]
    if unused := [n for i, n in enumerate(header) if n and i not in (*classes, *roles.values())]:
        log.warning("%s: these columns are not classes: %s", file.path, listed(unused, 30))
    for place, row in rows:
        if odd := [header[index] for index in classes if row[index] not in MARKS]:
            raise file.error(place, f"expected a 0 or a 1 for each class, such as {odd[0]}")
        labels = [header[i] for i in classes if MARKS[row[i]] and header[i] != "Unlabeled"]
        path = file.media.find(place, row[roles["filename"]])
        split = row[roles["split"]] if "split" in roles else ""
        yield from file.samples(place, path, labels, split, original_of(path))
