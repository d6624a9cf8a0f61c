"""Matches Sports-1M's label lists to videos that the user already has."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sportlens.core.errors import DataError
from sportlens.core.messages import counted, log
from sportlens.core.text_files import read_text
from sportlens.data.samples import Sample

_ROW = re.compile(r"(?:\S*[=/])?([\w-]{11})(?:&\S*)?\s+(\d+(?:\s*,\s*\d+)*)", re.ASCII)
# The id is the whole name, or stands in "Title [id]", "Title-id" or "id_start_end".
_NAME_FORMS = (r"\[([\w-]{11})\]", r"([\w-]{11})$", r"^([\w-]{11})")


def read_sports1m(
    videos: Sequence[Path], lists: Sequence[Path], names: Path | None
) -> list[Sample]:
    """Return a sample for each label of each listed video, found by the YouTube id in its name."""
    names = names or _names_beside(lists[0])
    classes = [line.strip() for line in read_text(names).splitlines()]
    candidates = {video: _ids(video) for video in videos}
    wanted = {key for keys in candidates.values() for key in keys}
    labels: dict[str, set[int]] = defaultdict(set)
    for path in lists:
        for number, line in enumerate(map(str.strip, read_text(path).splitlines()), start=1):
            if not line:
                continue
            if not (row := _ROW.fullmatch(line)):
                raise DataError(f"{path}, line {number}: expected a YouTube URL and class numbers")
            indices = [int(text) for text in row[2].split(",")]
            if not all(index < len(classes) and classes[index] for index in indices):
                raise DataError(f"{path}, line {number}: {names} has no class {max(indices)}")
            if row[1] in wanted:
                labels[row[1]].update(indices)
    found = {
        v: next((labels[k] for k in keys if k in labels), None) for v, keys in candidates.items()
    }
    if unlisted := [video for video in videos if not found[video]]:
        count = counted(len(unlisted), "file")
        log.warning("Passed over %s that the list lacks, such as %s", count, unlisted[0])
    return [Sample(video, classes[i]) for video in videos for i in sorted(found[video] or ())]


def _ids(video: Path) -> list[str]:
    return [found[1] for form in _NAME_FORMS if (found := re.search(form, video.stem, re.ASCII))]


def _names_beside(partition: Path) -> Path:
    """Find labels.txt, which Sports-1M keeps one folder above its lists."""
    for folder in partition.resolve().parents[:2]:
        if (folder / "labels.txt").is_file():
            return folder / "labels.txt"
    raise DataError(
        f"{partition}: no labels.txt beside or above it. Name it with --sports1m-names."
    )
