"""Finds the short videos that phones save beside their photos, which are no further footage."""

import re
from collections.abc import Callable, Mapping, Sequence

from sportlens.catalogue.entries import Entry
from sportlens.catalogue.folders import one_spelling
from sportlens.catalogue.shots import Records, unpacked
from sportlens.core.parallel import batched

LONGEST_S = 5.0
ALIKE = 0.8  # Frames a second or two apart have this cosine, and those of other videos seldom do.
# Beside IMG_1.HEIC, the video is IMG_1.MOV. Some exporters write IMG_1_HEVC.MOV or IMG_1.HEIC.MOV.
_ENDING = re.compile(r"(_hevc|\.hei[cf]|\.jpe?g)?\.\w+$")


def without_live_videos(
    entries: Sequence[Entry],
    lengths_s: Mapping[int, float],
    read_vectors: Callable[[list[int]], dict[int, Records]],
) -> list[Entry]:
    """Leave out each short video that has a photo's name and folder, and looks like that photo."""
    short = [e for e in entries if not e.is_photo and lengths_s[e.content] <= LONGEST_S]
    if not short:
        return list(entries)
    photos = {
        _name(file.path): entry.content
        for entry in entries
        if entry.is_photo
        for file in entry.files
        if not file.is_gone
    }
    pairs = (
        (entry.content, file, photo)
        for entry in short
        for file in entry.files
        if (photo := photos.get(_name(file.path)))
    )
    live = set()
    for batch in batched(pairs, 1000):
        vectors = read_vectors([content for video, _, photo in batch for content in (video, photo)])
        for video, file, photo in batch:
            if video in vectors and photo in vectors:
                cosines = unpacked(vectors[video]) @ unpacked(vectors[photo])[0]
                if cosines.max() >= ALIKE:
                    live.add(file)
    # A copy of the video that has no photo beside it stays.
    rest = {e.content: e._replace(files=[f for f in e.files if f not in live]) for e in short}
    kept = (rest.get(entry.content, entry) for entry in entries)
    return [entry for entry in kept if entry.files and not entry.files[0].is_gone]


def _name(path: str) -> str:
    return _ENDING.sub("", one_spelling(path).lower())
