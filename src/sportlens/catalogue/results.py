"""Makes ranked spans out of the shots that fit."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field

import numpy as np

from sportlens.catalogue.archive import Archive
from sportlens.catalogue.entries import Entry, Problem
from sportlens.catalogue.folders import folder_of
from sportlens.catalogue.queries import Query
from sportlens.core.arrays import Bools, Floats
from sportlens.outputs.footage_facts import PHOTO_S
from sportlens.segments.segment import Segment

NEAR_S = 5.0  # Spans of one video that are closer than this are one result.
WITHIN_SPREADS = 2  # A result reaches as far as its shots fit nearly as well as its best.
LOOKED_AT = 200  # shots for each wanted result, the best first


@dataclass(frozen=True)
class Hit:
    """One result of `search`.

    Attributes:
        path: The video or the photo.
        start_s: The start in seconds, or None for a photo.
        end_s: The end in seconds, or None for a photo.
        score: How well it fits, from 0.5 to 1. With no words and no picture, the label's score.
        label: The sport that the index has for it, or None.
        time_s: The moment that fits best, or None for a photo.
        problem: None if the file is as it was indexed. It is `missing` or `changed` only if the
            index knows of no copy that is.

    Example:
        for hit in sportlens.search("a diving catch"):
            print(hit.path, hit.start_s, hit.end_s)
    """

    path: str
    start_s: float | None
    end_s: float | None
    score: float
    label: str | None
    time_s: float | None
    place: tuple[int, int] = field(default=(0, 0), repr=False, compare=False)
    """The numbers of its file in the index, and of its best shot within that."""
    problem: Problem | None = field(default=None, compare=False)
    entry: Entry | None = field(default=None, repr=False, compare=False)
    """What the index knows of its file and of that file's copies."""

    def as_segment(self, name: str | None = None) -> Segment:
        """Make the segment that `write_reel` and `write_edit` take. A photo is shown for 3 s.

        It raises a `DataError` if the file is missing or has changed, and there is no copy of it.
        """
        path = self.entry.checked_path(self.path) if self.entry else self.path
        span = self.start_s or 0, PHOTO_S if self.end_s is None else self.end_s
        return Segment(path, *span, name or self.label or "unknown", self.score)


def ranked(
    archive: Archive,
    query: Query,
    cosines: Floats,
    allowed: Bools,
    limit: int,
    folders: Container[str],
) -> list[Hit]:
    """Give the best spans. One video has at most a quarter of them, while others fit too."""
    cosines = np.where(allowed & (cosines >= query.least), cosines, -np.inf)
    if not (fitting := np.flatnonzero(cosines > -np.inf)).size:
        return []
    bonuses = np.array([query.bonuses.get(label, 0) for label in [*archive.labels, ""]], np.float32)
    cosines[fitting] += bonuses[archive.shots["label"][fitting]] * archive.shots["score"][fitting]
    if len(fitting) > (most := LOOKED_AT * limit):
        fitting = fitting[np.argpartition(-cosines[fitting], most)[:most]]
        # Each file's best shot is looked at too, as one long video may have all the others.
        bests = np.maximum.reduceat(cosines, archive.firsts[:-1])
        for owner in np.argsort(-bests)[:limit].tolist():
            first, end = archive.firsts[owner : owner + 2]
            fitting = np.append(fitting, first + cosines[first:end].argmax())
    taken, counts, share = np.zeros(len(cosines), bool), Counter[int](), max(limit // 4, 1)
    chosen: list[Hit] = []
    spare: list[Hit] = []
    for best in fitting[np.argsort(-cosines[fitting], kind="stable")].tolist():
        owner = int(archive.owners[best])
        is_spare = counts[owner] >= share
        if taken[best] or cosines[best] == -np.inf or (is_spare and len(spare) >= limit):
            continue
        first, end = archive.firsts[owner : owner + 2]
        floor = cosines[best] - WITHIN_SPREADS * query.spread
        start, stop = _span(archive, (cosines[first:end] >= floor) & ~taken[first:end], first, best)
        shots = archive.shots[first:end]
        reach = shots["start_s"][start - first] - NEAR_S, shots["end_s"][stop - first] + NEAR_S
        taken[first:end] |= (shots["end_s"] > reach[0]) & (shots["start_s"] < reach[1])
        hit = _hit(archive, start, stop, best, query.score(cosines[best]), folders)
        (spare if is_spare else chosen).append(hit)
        counts[owner] += 1
        if len(chosen) == limit:
            break
    return sorted([*chosen, *spare][:limit], key=lambda hit: -hit.score)


def labelled(
    archive: Archive, allowed: Bools, limit: int | None, folders: Container[str]
) -> list[Hit]:
    """Give the stretches of one label, by file and time. With a limit, give the surest."""
    shots = archive.shots
    is_new = np.diff(shots["label"], prepend=-2).astype(bool) | np.diff(
        archive.owners, prepend=-1
    ).astype(bool)
    starts = np.flatnonzero(is_new)
    if not allowed.any():
        return []
    stops, lengths_s = (
        np.append(starts[1:], len(shots)) - 1,
        shots["end_s"] - shots["start_s"] + 1e-3,
    )
    scores = np.add.reduceat(shots["score"] * lengths_s, starts) / np.add.reduceat(
        lengths_s, starts
    )
    rows = np.flatnonzero(allowed[starts])
    rows = rows if limit is None else rows[np.argsort(-scores[rows], kind="stable")[:limit]]
    hits = [
        _hit(archive, starts[n], stops[n], (starts[n] + stops[n]) // 2, float(scores[n]), folders)
        for n in rows
    ]
    return sorted(hits, key=lambda hit: hit.path) if limit is None else hits


def _span(archive: Archive, fits: Bools, first: int, best: int) -> tuple[int, int]:
    """Give the first and the last of the fitting shots about `best`, across short gaps."""
    rows = first + np.flatnonzero(fits)
    gaps = archive.shots["start_s"][rows[1:]] - archive.shots["end_s"][rows[:-1]]
    groups = np.cumsum([0, *(gaps >= NEAR_S)])
    own = rows[groups == groups[rows.searchsorted(best)]]
    return int(own[0]), int(own[-1])


def _hit(
    archive: Archive, start: int, stop: int, best: int, score: float, folders: Container[str]
) -> Hit:
    """Of the copies of a file, one in `folders` is named, unless only others are still there."""
    owner, shots = archive.owners[best], archive.shots
    entry, label = archive.entries[owner], shots["label"][best]
    file, problem = entry.locate(lambda path: folder_of(path) in folders)
    found = (shots["start_s"][start], shots["end_s"][stop], shots["time_s"][best])
    start_s, end_s, time_s = (None if entry.is_photo else round(float(s), 3) for s in found)
    name, place = (
        archive.labels[label] if label >= 0 else None,
        (file.number, int(best - archive.firsts[owner])),
    )
    return Hit(file.path, start_s, end_s, score, name, time_s, place, problem, entry)
