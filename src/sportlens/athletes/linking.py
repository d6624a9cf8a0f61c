"""Gives each athlete one number, through losses, cuts and the parts of a long video."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from sportlens.athletes.people import OTHER_COLOURS
from sportlens.athletes.record import Record
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats

REMEMBERED = 12  # So many athletes can be known again.
PLACE_STEPS = 3 * RATE  # For this long, where someone was last seen says who they are.
MEMORY_STEPS = 60 * RATE  # An athlete's usual colours are those of about this long.


@dataclass
class _Known:
    last: Track
    colours: Floats
    steps: int


class Linker:
    """It takes the parts of one video in their order."""

    def __init__(self) -> None:
        self._known: dict[int, _Known] = {}
        self._count, self._cuts = 0, list[int]()

    def numbered(self, part: Record) -> Record:
        self._cuts, tracks = [*self._cuts[-1:], *part.cuts], []
        in_order = sorted(part.tracks, key=lambda t: (t.first, -np.median(t.feet[:, 1])))
        for _, starting in groupby(in_order, lambda track: track.first):
            new = list(starting)
            pairs = [
                (cost, row, number)
                for row, track in enumerate(new)
                for number, known in self._known.items()
                if known.last.end <= track.first and (cost := self._cost(known, track)) < 1
            ]
            numbers: dict[int, int] = {}
            for _, row, number in sorted(pairs):
                if number not in numbers.values():
                    numbers.setdefault(row, number)
            tracks += [self._note(track, numbers.get(row)) for row, track in enumerate(new)]
        return replace(part, tracks=tracks)

    def _cost(self, known: _Known, track: Track) -> float:
        """Under 1, the track may be that athlete's. Going on from their last place is surest."""
        last, gap = known.last, track.first - known.last.end
        unlike = float(abs(track.colours - known.colours).mean()) / OTHER_COLOURS
        way = float(
            np.linalg.norm(track.hips[0] - last.hips[-1]) / min(track.sides[0], last.sides[-1])
        )
        is_cut = any(last.end <= cut <= track.first for cut in self._cuts)
        if gap <= PLACE_STEPS and not is_cut and (share := way / (0.3 + 0.8 * gap / RATE)) < 1:
            return (share + unlike) / 4 - 0.5
        return unlike + 0.05 * min(way, 2)  # The place only settles a tie between equal kits.

    def _note(self, track: Track, number: int | None) -> Track:
        if number is None:
            number = self._count = self._count + 1
        known = self._known.pop(number, _Known(track, track.colours, 0))
        share = len(track) / (len(track) + min(known.steps, MEMORY_STEPS))
        colours = known.colours + share * (track.colours - known.colours)
        self._known[number] = _Known(track, colours, known.steps + len(track))
        if len(self._known) > REMEMBERED:
            del self._known[min(self._known, key=lambda each: self._known[each].steps)]
        return replace(track, athlete=number)
