"""Tells whether one file goes on where another ends, as the chapters of a long recording do."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sportlens.core.arrays import Pixels
from sportlens.media.video import open_video

SIDE = 96
GLANCE_S = 0.25  # A camera may lose about this much between two chapters.
CHANGED = 24  # of 255
LEAST_DETAIL = 8  # Two recordings that fade to black are not one.


@dataclass(frozen=True)
class Ends:
    """The first picture of a video, and its last two glances."""

    first: Pixels
    before_last: Pixels
    last: Pixels
    length_s: float

    @classmethod
    def of(cls, path: Path) -> "Ends":
        with open_video(path, SIDE) as video:
            frames = video.frames_at([0, max(video.duration_s - GLANCE_S, 0), video.duration_s])
            first, before_last, last = (np.asarray(frame.image) for frame in frames)
            return cls(first, before_last, last, video.duration_s)

    def goes_on_from(self, earlier: "Ends") -> bool:
        """It does if the picture changes no more between the files than just before."""
        if self.first.shape != earlier.last.shape or self.first.std() < LEAST_DETAIL:
            return False
        usual = _changed(earlier.before_last, earlier.last)
        return _changed(earlier.last, self.first) <= min(1.2 * usual + 0.001, 0.1)


def _changed(one: Pixels, other: Pixels) -> float:
    return float((abs(one.astype(int) - other).max(axis=2) > CHANGED).mean())
