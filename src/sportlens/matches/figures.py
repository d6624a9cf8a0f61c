"""Counts a match. The report and the review page's summary both take their figures from here.

Every figure keeps the indices of the strokes behind it, so that a page can show them.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from sportlens.data.samples import name_key
from sportlens.media.clips import Span
from sportlens.segments.segment import MomentSegment
from sportlens.spotting.built_in import CLASSES
from sportlens.spotting.rallies import is_serve, rally_numbers

NOBODY = "unnamed"
MOST_BARS = 12
LEAST_GAPS = 3  # A bar of the tempo averages at least so many times from one stroke to the next.
MOST_NAMED_VIDEOS, MOST_PHASES = 4, 20

Indices = list[int]


@dataclass(frozen=True)
class Rally:
    """One rally of a `Report`, or one swing if the labels are a swing's phases.

    Attributes:
        path: The video in which it starts.
        rally: Its number in the recording, from 1.
        start_s: The time of its first hit.
        end_s: The time of its last hit. In a later chapter, the clock of `path` runs on.
        hits: The number of its strokes.
        served_by: Who served. It is None if the first hit is no serve, or has no player or side.
        first_hit_by: Who hit first, or None.
        last_hit_by: Who hit last, or None.
        strokes: The places of its strokes in the report's `strokes`.

    Example:
        longest = max(sportlens.report("match.mp4").rallies, key=lambda rally: rally.hits)
    """

    path: str
    rally: int
    start_s: float
    end_s: float
    hits: int
    served_by: str | None
    first_hit_by: str | None
    last_hit_by: str | None
    strokes: Indices = field(repr=False, hash=False)

    def row(self) -> dict[str, Any]:
        """Give it as `sportlens report --format jsonl` prints it.

        Example:
            table = pandas.DataFrame(rally.row() for rally in found.rallies)
        """
        return {name: value for name, value in vars(self).items() if name != "strokes"}


@dataclass(frozen=True)
class CountsRow:
    name: str
    cells: list[Indices]
    """The strokes of each player, and last those of all."""
    parts: list["CountsRow"] = field(default_factory=list)
    """A tag's value is divided by the strokes' labels."""


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    strokes: Indices


class MatchFigures:
    def __init__(
        self, strokes: Iterable[MomentSegment], parts: Sequence[Span], slowed: float = 1
    ) -> None:
        """`parts` has the span of each video that was looked through, with its end."""
        self.parts, self.slowed = list(parts), slowed
        paths = [os.fspath(part.path) for part in parts]
        lengths_s = [(part.end_s or 0) - part.start_s for part in parts]
        starts_s = accumulate(lengths_s, initial=0.0)
        shifts_s = {p: s - part.start_s for p, s, part in zip(paths, starts_s, parts, strict=False)}
        places = {path: place for place, path in enumerate(paths)}
        given = list(strokes)
        self.order = sorted(
            range(len(given)), key=lambda n: (places[given[n].path], given[n].time_s)
        )
        """The place of each stroke among those that were given."""
        self.strokes = _spelt_alike([given[n] for n in self.order])
        self.length_s = sum(lengths_s) / slowed
        self.times_s = [(shifts_s[s.path] + s.time_s) / slowed for s in self.strokes]
        """Each stroke's time in real seconds, with the videos laid end to end."""
        self.phases = _phases(self.strokes)
        """The labels in their order, if they are the phases of a swing."""
        self.who = _names_of_players(self.strokes)
        self.rallies = list(self._rallies())

    @property
    def everything(self) -> Indices:
        return list(range(len(self.strokes)))

    @cached_property
    def players(self) -> list[str]:
        return sorted(set(self.who), key=lambda name: (name == NOBODY, name_key(name)))

    @cached_property
    def labels(self) -> list[str]:
        """The built-in strokes come in their usual order, and others by their number."""
        counts, usual = Counter(self.label_of(n) for n in self.everything), [*CLASSES]
        keys = {
            label: (usual.index(key) if (key := name_key(label)) in usual else len(usual), -count)
            for label, count in counts.items()
        }
        return self.phases or sorted(counts, key=keys.__getitem__)

    @property
    def tags(self) -> list[str]:
        return list(dict.fromkeys(name for stroke in self.strokes for name in stroke.tags))

    @property
    def has_opponents(self) -> bool:
        return any(len({self.who[n] for n in rally.strokes}) > 1 for rally in self.rallies)

    @property
    def play_s(self) -> float:
        return sum(map(self.duration_s, self.rallies))

    @property
    def longest_rallies(self) -> list[Rally]:
        return sorted(self.rallies, key=lambda rally: (-rally.hits, -self.duration_s(rally)))

    def duration_s(self, rally: Rally) -> float:
        return self.times_s[rally.strokes[-1]] - self.times_s[rally.strokes[0]]

    def label_of(self, index: int) -> str:
        return self.strokes[index].label or ""

    def row(self, name: str, strokes: Indices) -> CountsRow:
        groups = _grouped(strokes, self.who.__getitem__)
        return CountsRow(name, [*(groups.get(player, []) for player in self.players), strokes])

    def by_label(self, strokes: Indices) -> list[CountsRow]:
        groups = _grouped(strokes, self.label_of)
        return [self.row(label, groups[label]) for label in self.labels if label in groups]

    def by_tag(self, tag: str) -> list[CountsRow]:
        groups = _grouped(self.everything, lambda index: self.strokes[index].tags.get(tag, ""))
        return [
            replace(self.row(value, own), parts=self.by_label(own) if self.labels[1:] else [])
            for value, own in sorted(groups.items(), key=lambda pair: -len(pair[1]))
            if value
        ]

    def last_hits(self) -> list[CountsRow]:
        is_telling = self.rallies[1:] and not self.phases and self.has_opponents
        return self.by_label([rally.strokes[-1] for rally in self.rallies]) if is_telling else []

    def rally_lengths(self) -> list[Bar]:
        """Count the rallies by their hits. If there are too many lengths, a bar has several."""
        if not (hits := [rally.hits for rally in self.rallies]):
            return []
        # A few very long rallies share the last bar, so that they do not crowd the others together.
        fewest, usual = min(hits), max(hits)
        if usual - fewest >= MOST_BARS:
            usual = int(np.quantile(hits, 0.95, method="higher"))
        width = (usual - fewest) // (MOST_BARS - (usual < max(hits))) + 1
        lows = range(fewest, usual + 1, width)
        edges = [(low, low + width - 1) for low in lows]
        if edges[-1][1] < max(hits):
            edges.append((edges[-1][1] + 1, max(hits)))
        bars = []
        for low, high in edges:
            own = [rally for rally in self.rallies if low <= rally.hits <= high]
            name = f"{low}\u2013{high}" if low < high else str(low)
            bars.append(Bar(name, len(own), [n for rally in own for n in rally.strokes]))
        return bars

    def tempo(self) -> list[Bar]:
        """Give the strokes a minute within rallies, in stretches with equally many strokes.

        A bar's strokes are those that answer an earlier one. Its name is when it starts.
        """
        answers = [index for rally in self.rallies for index in rally.strokes[1:]]
        count, bars = min(len(answers) // LEAST_GAPS, MOST_BARS), []
        for rows in np.array_split(answers, count) if count else ():
            own: Indices = rows.tolist()
            if taken_s := sum(self.times_s[n] - self.times_s[n - 1] for n in own):
                bars.append(Bar(self.clock_at(own[0] - 1), 60 * len(own) / taken_s, own))
        return bars

    def phase_times(self) -> list[Bar]:
        """Give the mean time in seconds from each phase of a swing to the next."""
        steps = [pair for rally in self.rallies for pair in pairwise(rally.strokes)]
        bars = []
        for names in pairwise(self.phases):
            if own := [pair for pair in steps if tuple(map(self.label_of, pair)) == names]:
                mean_s = sum(self.times_s[b] - self.times_s[a] for a, b in own) / len(own)
                bars.append(Bar(" to ".join(names), mean_s, [b for _, b in own]))
        return bars

    def clock_at(self, index: int) -> str:
        """One video has its own clock. Several are laid end to end."""
        return clock(self.times_s[index] if self.parts[1:] else self.strokes[index].time_s)

    def _rallies(self) -> Iterable[Rally]:
        numbers: list[tuple[str, int]] = []
        for path, rows in groupby(self.everything, lambda index: self.strokes[index].path):
            own = list(rows)
            given = [self.strokes[index].rally for index in own]
            if None in given or self.phases:
                numbers += [(path, number) for number in self._rally_numbers(own)]
            else:
                numbers += [(self.strokes[own[0]].recording or path, n or 0) for n in given]
        for (_, number), rows in groupby(self.everything, numbers.__getitem__):
            own = list(rows)
            for index in own:
                self.strokes[index] = replace(self.strokes[index], rally=number)
            first, last = self.strokes[own[0]], self.strokes[own[-1]]
            end_s = first.time_s + (self.times_s[own[-1]] - self.times_s[own[0]]) * self.slowed
            opener, closer = first.player or first.side, last.player or last.side
            server = opener if _is_serve(first) else None
            yield Rally(
                first.path,
                number,
                first.time_s,
                round(end_s, 3),
                len(own),
                server,
                opener,
                closer,
                own,
            )

    def _rally_numbers(self, own: Indices) -> list[int]:
        if self.phases:
            places = [self.phases.index(self.label_of(index)) for index in own]
            return list(accumulate(int(b <= a) for a, b in pairwise([len(self.phases), *places])))
        times_s = np.array([self.times_s[index] for index in own])
        return list(rally_numbers(times_s, [_is_serve(self.strokes[n]) for n in own]).tolist())


def _is_serve(stroke: MomentSegment) -> bool:
    names = (stroke.label or "", *(v for tag, v in stroke.tags.items() if "stroke" in tag.lower()))
    return any(map(is_serve, names))


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def _grouped(strokes: Indices, key: Callable[[int], str]) -> dict[str, Indices]:
    groups: dict[str, Indices] = {}
    for index in strokes:
        groups.setdefault(key(index), []).append(index)
    return groups


def _spelt_alike(strokes: list[MomentSegment]) -> list[MomentSegment]:
    """`Forehand` and `forehand` are one stroke, and get the spelling that comes first."""
    first: dict[tuple[str, str], str] = {}

    def spelt(column: str, name: str) -> str:
        return first.setdefault((column, name_key(name)), name)

    return [
        replace(
            s,
            label=s.label and spelt("", s.label),
            player=s.player and spelt("player", s.player),
            tags={tag: spelt(tag, value) for tag, value in s.tags.items() if value},
        )
        for s in strokes
    ]


def _names_of_players(strokes: list[MomentSegment]) -> list[str]:
    """Go by the player, or by the side in a recording that names no player.

    Of a few videos that name nobody, each may show someone else, as a pupil's and a professional's
    do. Those people are called after their videos.
    """
    recordings = [s.recording or s.path for s in strokes]
    named = {own for own, s in zip(recordings, strokes, strict=True) if s.player}
    placed = {own for own, s in zip(recordings, strokes, strict=True) if s.side}
    nameless = set(recordings) - named - placed
    if len(set(recordings)) == 1 or len(nameless) > MOST_NAMED_VIDEOS:
        nameless = set()
    return [
        Path(own).stem if own in nameless else (s.player if own in named else s.side) or NOBODY
        for own, s in zip(recordings, strokes, strict=True)
    ]


def _phases(strokes: list[MomentSegment]) -> list[str]:
    """Find an order that three or more labels nearly always follow, within one athlete's swing."""
    labels = [stroke.label or "" for stroke in strokes]
    count = len(set(labels))
    if not 3 <= count <= MOST_PHASES or not set(CLASSES).isdisjoint(map(name_key, labels)):
        return []
    pauses_s = [
        np.inf,
        *(b.time_s - a.time_s if a.path == b.path else np.inf for a, b in pairwise(strokes)),
    ]
    runs = Counter(
        tuple(labels[first : first + count])
        for first in range(len(labels) - count + 1)
        if len(set(labels[first : first + count])) == count
        and len({(s.path, s.player) for s in strokes[first : first + count]}) == 1
        and pauses_s[first] >= max(pauses_s[first : first + count])
    )
    if not runs:
        return []
    order, times = runs.most_common(1)[0]
    return list(order) if times * count >= 0.6 * len(labels) and times * count > 3 else []
