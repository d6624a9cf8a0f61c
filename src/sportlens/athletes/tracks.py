"""An athlete's poses over time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from sportlens.athletes.joints import ANKLES, HIPS, MIRRORED
from sportlens.core.arrays import Floats

BOX_MARGIN = 0.08  # of the side of the athlete's square: the joints lie within the body
OVER_TIME = ("joints", "metres", "confidence", "sides", "camera", "movement")


@dataclass(frozen=True, eq=False)
class Track:
    """It has a pose for each of T steps within one shot.

    Places in the picture are measured from its middle, as shares of its height. Short gaps are
    filled in, and have a confidence of zero.
    """

    first: int
    """The number of the first step."""
    joints: Floats  # T x joints x 2
    metres: Floats  # T x joints x 3, about the hips
    confidence: Floats  # T x joints
    sides: Floats  # T: the side of the square around the body
    camera: Floats  # T x 2: how far the background has moved
    movement: Floats  # T: how much the picture changed about the body, from 0 to 1
    colours: Floats  # 2 x 3: the trunk's and the thighs'
    athlete: int = 0
    """All tracks of one person have one number, from 1."""

    def __len__(self) -> int:
        return len(self.joints)

    @property
    def end(self) -> int:
        """The number of the step after the last."""
        return self.first + len(self)

    @property
    def hips(self) -> Floats:
        return np.asarray(self.joints[:, HIPS].mean(axis=1))

    @property
    def feet(self) -> Floats:
        return np.asarray(self.joints[:, ANKLES].mean(axis=1))

    @property
    def boxes(self) -> Floats:
        """The top left and the bottom right corner at each step, as T x 2 x 2."""
        margin = BOX_MARGIN * self.sides[:, None]
        return np.stack([self.joints.min(axis=1) - margin, self.joints.max(axis=1) + margin], 1)

    def between(self, first: int, end: int) -> "Track":
        """Give the part that lies in those steps, which may be empty."""
        own = slice(max(first - self.first, 0), max(end - self.first, 0))
        over_time: dict[str, Any] = {name: getattr(self, name)[own] for name in OVER_TIME}
        return replace(self, first=max(first, self.first), **over_time)

    def at(self, steps: Floats) -> "Track":
        """Give the poses at any steps, whole or not, as a track that starts at 0."""
        rows = (steps - self.first).clip(0, len(self) - 1)
        over_time: dict[str, Any] = {n: interpolated(getattr(self, n), rows) for n in OVER_TIME}
        return replace(self, first=0, **over_time)

    def mirrored(self) -> "Track":
        """Give the track as a mirror shows it, in which a right-hander is a left-hander."""
        flip = np.array([-1, 1, 1], np.float32)
        return replace(
            self,
            joints=self.joints[:, MIRRORED] * flip[:2],
            metres=self.metres[:, MIRRORED] * flip,
            confidence=self.confidence[:, MIRRORED],
            camera=self.camera * flip[:2],
        )

    def activity(self) -> float:
        return float(self.movement.mean())


def interpolated(values: Floats, rows: Floats) -> Floats:
    """Read an array at rows that need not be whole."""
    below = rows.astype(int)
    share = (rows - below).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    above = values[np.minimum(below + 1, len(values) - 1)]
    return np.asarray((1 - share) * values[below] + share * above, np.float32)


def tracks_between(tracks: Iterable[Track], first: int, end: int) -> list[Track]:
    return [
        track.between(first, end) for track in tracks if track.first < end and first < track.end
    ]


def joined(pieces: Sequence[Track]) -> Track:
    """Make one track of one athlete's pieces, which are in order and do not overlap."""
    if not pieces[1:]:
        return pieces[0]
    steps = np.concatenate([np.arange(piece.first, piece.end) for piece in pieces])
    values = {name: np.concatenate([getattr(p, name) for p in pieces]) for name in OVER_TIME}
    # Each piece may count the camera's way from a start of its own.
    jumps = np.cumsum([[0, 0], *(a.camera[-1] - b.camera[0] for a, b in pairwise(pieces))], axis=0)
    values["camera"] = values["camera"] + np.repeat(jumps, list(map(len, pieces)), axis=0)
    rows = np.interp(np.arange(steps[0], steps[-1] + 1), steps, np.arange(len(steps)))
    over_time: dict[str, Any] = {name: interpolated(own, rows) for name, own in values.items()}
    over_time["confidence"][rows % 1 > 0] = 0
    colours = np.average([piece.colours for piece in pieces], 0, list(map(len, pieces)))
    return replace(pieces[0], colours=colours.astype(np.float32), **over_time)
