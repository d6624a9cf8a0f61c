"""Writes samples as a table that `read_labels` reads back."""

import csv
from collections.abc import Sequence
from pathlib import Path

from sportlens.core.errors import OutputError
from sportlens.core.spreadsheet import as_text
from sportlens.core.storage import atomic, path_from
from sportlens.data.moments import holds_moments
from sportlens.data.readers.columns import column_key
from sportlens.data.samples import Sample


def write_samples(samples: Sequence[Sample], path: Path) -> None:
    """Write a CSV file with paths relative to it.

    A byte-order mark tells Excel that it is UTF-8.
    """
    place = path.resolve().parent
    folders = {f: path_from(place, f.resolve()) for f in {s.path.parent for s in samples}}
    fields = ["label", "split", "group", "start_s", "end_s"]
    fields += ["time_s"] if holds_moments(samples) else []
    tags = list(dict.fromkeys(tag for sample in samples for tag in sample.tags))
    taken = set(map(column_key, ["path", *fields]))
    tag_columns = [f"tags.{tag}" if column_key(tag) in taken else tag for tag in tags]
    with atomic(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(as_text(["path", *fields, *tag_columns]))
        for s in samples:
            name = Path(folders[s.path.parent], s.path.name).as_posix()
            cells = [getattr(s, field) for field in fields] + [s.tags.get(tag) for tag in tags]
            try:
                writer.writerow(as_text([name, *cells]))
            except UnicodeError:
                raise OutputError(
                    f"{path}: the name of {s.path} is not UTF-8. Rename it."
                ) from None
