"""Following one possible copy: search, align, verify, and then keep up with it."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sportlens.copies.agreement import (
    Agreement,
    Alignment,
    Look,
    agreement,
    align,
    likely_offsets,
    spaced,
)
from sportlens.copies.index import Hit, Index
from sportlens.copies.signatures import RATE, Guesses, find_boxes

HISTORY_S, RECENT_S, LEAST_LOOKS = 30, 8, 8
TRIED_HITS, TRIED_REFERENCES, TRIED_OFFSETS = 6, 3, 2
SAME_OFFSET_S = 0.6


@dataclass
class Found:
    alignment: Alignment
    start_s: float
    end_s: float
    score: float
    looks: list[Look]
    """Those that showed it."""

    def is_continued_by(self, other: "Found", most_gap_s: float, most_drift_s: float) -> bool:
        return (
            other.alignment.reference.name == self.alignment.reference.name
            and abs(other.alignment.offset_s - self.alignment.offset_s) <= most_drift_s
            and other.start_s - self.end_s <= most_gap_s
        )


class Matcher:
    def __init__(self) -> None:
        self._looks: deque[Look] = deque()
        self._current: Found | None = None
        self._searched_s = -np.inf

    def add(self, look: Look) -> None:
        if self._looks and look.time_s <= self._looks[-1].time_s:  # its clock was set back
            self._looks.clear()
            self._current, self._searched_s = None, -np.inf
        self._looks.append(look)
        while (
            len(self._looks) > LEAST_LOOKS + 4 and self._looks[0].time_s < look.time_s - HISTORY_S
        ):
            self._looks.popleft()

    def update(self, indexes: Sequence[Index]) -> Found | None:
        """A new match, if there is one. Later calls move its end on, for as long as it lasts."""
        looks = list(self._looks)
        if current := self._current:
            recent = _recent(looks)
            is_over = recent[0].time_s > current.end_s + RECENT_S
            if not is_over and (result := agreement(recent, current.alignment)).moments >= 3:
                current.end_s = max(current.end_s, result.looks[-1].time_s)
            looks = [look for look in looks if look.time_s > current.end_s]
        recent = spaced(_recent(looks), 0.7)
        if len(recent) < 4:
            return None
        probes = [look for look in recent if look.time_s > self._searched_s][-4:]
        self._searched_s = recent[-1].time_s
        for start in _starts(recent, probes, indexes):
            if found := _verified(looks, start):
                self._current = found
                return found
        return None


def _recent(looks: list[Look]) -> list[Look]:
    count = sum(look.time_s > looks[-1].time_s - RECENT_S for look in looks)
    return looks[-max(count, LEAST_LOOKS) :]


def _starts(
    recent: list[Look], probes: list[Look], indexes: Sequence[Index]
) -> Iterator[Alignment]:
    """References that one of the probes can be laid on, with the time of that frame."""
    guesses = Guesses(find_boxes([look.picture for look in recent]))
    hits: dict[tuple[str, float], tuple[Hit, Look]] = {}
    for look in probes:
        descriptors = guesses.describe(look.picture)
        for hit in (hit for index in indexes for hit in index.search(descriptors)):
            hits.setdefault((hit.reference.name, look.time_s), (hit, look))
    tried = 0
    for hit, look in sorted(hits.values(), key=lambda pair: -pair[0].similarity)[:TRIED_HITS]:
        warp = align(look.picture, hit.reference, hit.tick, guesses.warps[hit.guess])
        if warp is not None and (tried := tried + 1) <= TRIED_REFERENCES:
            yield Alignment(hit.reference, hit.tick / RATE - look.time_s, warp)


def _verified(looks: list[Look], start: Alignment) -> Found | None:
    recent = _recent(looks)
    offsets = [start.offset_s, *likely_offsets(spaced(recent, 0.45), start, TRIED_OFFSETS)]
    result, best = _best(recent, [replace(start, offset_s=offset_s) for offset_s in offsets])
    if result.moments < 2:
        return None
    for step_s in (0.17, 0.08):
        # One frame's warp has the camera's pan in it. The median of several does not.
        some = spaced(result.looks, (result.looks[-1].time_s - result.looks[0].time_s) / 4.5)
        warps = [align(look.picture, best.reference, best.tick(look), best.warp) for look in some]
        warp = np.median([w for w in warps if w is not None] or [best.warp], axis=0)
        near = [Alignment(best.reference, best.offset_s + k * step_s, warp) for k in (-1, 0, 1)]
        result, best = _best(recent, [best, *near])
    if not (result := agreement(looks, best)).is_match:
        return None
    return Found(best, result.looks[0].time_s, result.looks[-1].time_s, result.score, result.looks)


def _best(looks: list[Look], alignments: list[Alignment]) -> tuple[Agreement, Alignment]:
    results = ((agreement(looks, alignment), alignment) for alignment in alignments)
    return max(results, key=lambda pair: len(pair[0].looks) * pair[0].score ** 2)
