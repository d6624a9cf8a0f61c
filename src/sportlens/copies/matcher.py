"""Matching one video or stream: search for a reference, align, verify, and extend the match."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from sportlens.copies.agreement import (
    Agreement,
    Alignment,
    QueryFrame,
    agreement,
    align,
    likely_offsets,
    spaced_apart,
)
from sportlens.copies.index import Index, SimilarFrame
from sportlens.copies.signatures import RATE, CandidateWarps, find_boxes

HISTORY_S, RECENT_S, LEAST_QUERIES, LEAST_BOX_QUERIES = 30, 8, 8, 4
TRIED_HITS, TRIED_REFERENCES, TRIED_OFFSETS = 6, 3, 2
SAME_OFFSET_S = 0.6


@dataclass
class OngoingMatch:
    alignment: Alignment
    start_s: float
    end_s: float
    score: float
    queries: list[QueryFrame]
    """The frames that showed the match."""
    ticks: list[int]
    """The reference's frame that each of them shows."""

    def is_continued_by(
        self, other: "OngoingMatch", most_gap_s: float, most_drift_s: float
    ) -> bool:
        return (
            other.alignment.reference.name == self.alignment.reference.name
            and abs(other.alignment.offset_s - self.alignment.offset_s) <= most_drift_s
            and other.start_s - self.end_s <= most_gap_s
        )


class Matcher:
    def __init__(self) -> None:
        self._queries: deque[QueryFrame] = deque()
        self.current: OngoingMatch | None = None
        """The latest match. It may be over."""
        self._searched_s = -np.inf
        self._suspect: Alignment | None = None
        """The latest search's best failure. The next frames may be all that it lacks."""

    def add(self, query: QueryFrame) -> None:
        if self._queries and query.time_s <= self._queries[-1].time_s:  # The clock went back.
            self._queries.clear()
            self.current, self._suspect, self._searched_s = None, None, -np.inf
        self._queries.append(query)
        while (
            len(self._queries) > LEAST_QUERIES + 4
            and self._queries[0].time_s < query.time_s - HISTORY_S
        ):
            self._queries.popleft()

    def update(self, indexes: Sequence[Index]) -> OngoingMatch | None:
        """Return a new match, if there is one. Later calls extend its `end_s` while it lasts."""
        queries = list(self._queries)
        if current := self.current:
            recent = _recent(queries)
            is_over = recent[0].time_s > current.end_s + RECENT_S
            if not is_over and (result := agreement(recent, current.alignment)).moments >= 3:
                current.end_s = max(current.end_s, result.queries[-1].time_s)
            queries = [query for query in queries if query.time_s > current.end_s]
        recent = spaced_apart(_recent(queries), 0.7)
        if len(recent) < 4:
            return None
        probes = [query for query in recent if query.time_s > self._searched_s][-4:]
        self._searched_s = recent[-1].time_s
        suspects, self._suspect, most = [self._suspect] if self._suspect else [], None, 0.0
        refined = (
            _refined(queries, each) for each in _candidate_alignments(recent, probes, indexes)
        )
        for best in filter(None, chain(suspects, refined)):
            result = agreement(queries, best, is_final=True)
            if result.is_match:
                span = result.queries[0].time_s, result.queries[-1].time_s
                self.current = OngoingMatch(best, *span, result.score, result.queries, result.ticks)
                self._suspect = None
                return self.current
            is_alive = result.moments >= 2 and result.queries[-1].time_s >= recent[-2].time_s
            if is_alive and result.weight > most:
                self._suspect, most = best, result.weight
        return None


def _recent(queries: list[QueryFrame], least: int = LEAST_QUERIES) -> list[QueryFrame]:
    count = sum(query.time_s > queries[-1].time_s - RECENT_S for query in queries)
    return queries[-max(count, least) :]


def _candidate_alignments(
    recent: list[QueryFrame], probes: list[QueryFrame], indexes: Sequence[Index]
) -> Iterator[Alignment]:
    """Yield a first alignment for each reference frame that a probe can be warped onto."""
    latest = _recent(recent, LEAST_BOX_QUERIES)  # Earlier play may have had no border.
    guesses = CandidateWarps(find_boxes([query.picture for query in latest]))
    hits: dict[tuple[str, float], tuple[SimilarFrame, QueryFrame]] = {}
    for query in probes:
        descriptors = guesses.describe(query.picture)
        for hit in (hit for index in indexes for hit in index.search(descriptors)):
            hits.setdefault((hit.reference.name, query.time_s), (hit, query))
    tried = 0
    for hit, query in sorted(hits.values(), key=lambda pair: -pair[0].similarity)[:TRIED_HITS]:
        warp = align(query.picture, hit.reference, hit.tick, guesses.warps[hit.guess])
        if warp is not None and (tried := tried + 1) <= TRIED_REFERENCES:
            yield Alignment(hit.reference, hit.tick / RATE - query.time_s, warp)


def _refined(queries: list[QueryFrame], start: Alignment) -> Alignment | None:
    recent = _recent(queries)
    offsets = [start.offset_s, *likely_offsets(spaced_apart(recent, 0.45), start, TRIED_OFFSETS)]
    result, best = _best(recent, [replace(start, offset_s=offset_s) for offset_s in offsets])
    if result.moments < 2:
        return None
    for step_s in (0.17, 0.08):
        # One frame's warp includes the camera's pan, which the median of several cancels.
        some = spaced_apart(
            result.queries, (result.queries[-1].time_s - result.queries[0].time_s) / 4.5
        )
        warps = [
            align(query.picture, best.reference, best.tick(query), best.warp) for query in some
        ]
        warp = np.median([w for w in warps if w is not None] or [best.warp], axis=0)
        near = [Alignment(best.reference, best.offset_s + k * step_s, warp) for k in (-1, 0, 1)]
        result, best = _best(recent, [best, *near])
    return best


def _best(queries: list[QueryFrame], alignments: list[Alignment]) -> tuple[Agreement, Alignment]:
    results = ((agreement(queries, alignment), alignment) for alignment in alignments)
    return max(results, key=lambda pair: pair[0].weight)
