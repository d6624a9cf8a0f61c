"""An athlete's poses over time, and their form in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from sportlens.athletes.bodies import HIPS, MIRRORED
from sportlens.core.arrays import Floats

BOX_MARGIN = 0.08  # of the side of the athlete's square: the joints lie within the body


@dataclass(frozen=True, eq=False)
class Track:
    """It has a pose for each of T steps within one shot. Short gaps are filled in.

    Places in the picture are measured from its middle, as shares of its height.
    """

    first: int
    """The number of the first step."""
    joints: Floats  # T x joints x 2
    metres: Floats  # T x joints x 3, about the hips
    sides: Floats  # T: the side of the square around the body
    camera: Floats  # T x 2: how far the background has moved since the shot began
    movement: Floats  # T: how much the picture changed about the body, from 0 to 1
    shirt: Floats  # 3

    def __len__(self) -> int:
        return len(self.joints)

    @property
    def end(self) -> int:
        """The number of the step after the last."""
        return self.first + len(self)

    @property
    def hips(self) -> Floats:
        return np.asarray(self.joints[:, HIPS].mean(axis=1))

    def between(self, first: int, end: int) -> "Track":
        """Give the part that lies in those steps, which may be empty."""
        own = slice(max(first - self.first, 0), max(end - self.first, 0))
        over_time: dict[str, Any] = {name: getattr(self, name)[own] for name in OVER_TIME}
        return replace(self, first=max(first, self.first), **over_time)

    def mirrored(self) -> "Track":
        """Give the track as a mirror shows it, in which a right-hander is a left-hander."""
        flip = np.array([-1, 1, 1], np.float32)
        return replace(
            self,
            joints=self.joints[:, MIRRORED] * flip[:2],
            metres=self.metres[:, MIRRORED] * flip,
            camera=self.camera * flip[:2],
        )

    def box(self, row: int) -> Floats:
        """Give the top left and the bottom right corner of the athlete at one of its steps."""
        joints, margin = self.joints[row], BOX_MARGIN * self.sides[row]
        return np.array([joints.min(axis=0) - margin, joints.max(axis=0) + margin])

    def activity(self) -> float:
        return float(self.movement.mean())


OVER_TIME = ("joints", "metres", "sides", "camera", "movement")


def tracks_between(tracks: Sequence[Track], first: int, end: int) -> list[Track]:
    return [
        track.between(first, end) for track in tracks if track.first < end and first < track.end
    ]


def packed(tracks: Sequence[Track]) -> bytes:
    return save(
        {
            f"{number} {name}": np.ascontiguousarray(value)
            for number, track in enumerate(tracks)
            for name, value in vars(track).items()
        }
    )


def unpacked(content: bytes) -> list[Track]:
    tensors, names = load(content), [field.name for field in fields(Track)]
    return [
        Track(tensors[f"{number} first"].item(), *(tensors[f"{number} {n}"] for n in names[1:]))
        for number in range(len(tensors) // len(names))
    ]
