"""How well moments were found, and film strips of those that were not."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageDraw

from sportlens.athletes.joints import BONES
from sportlens.athletes.steps import RATE, WORKING_SIDE
from sportlens.athletes.tracks import Track, tracks_between
from sportlens.media.clips import open_clip

STRIP_STEPS = (-4, -2, 0, 2, 4)
STRIP_SIDE = 220


@dataclass(frozen=True)
class Slip:
    """A tagged moment that was missed or got the wrong label, or a false one that was found.

    Attributes:
        kind: `missed`, `false` or `mislabelled`.
        path: The video.
        time_s: The moment's time.
        label: Its class.
    """

    kind: Literal["missed", "false", "mislabelled"]
    path: Path
    time_s: float
    label: str
    tracks: list[Track]

    def film_strip(self) -> Image.Image:
        """Show five frames about the moment, cut to the athletes, with their skeletons drawn on."""
        middle = round(self.time_s * RATE)
        tracks = tracks_between(self.tracks, middle + STRIP_STEPS[0], middle + STRIP_STEPS[-1] + 1)
        strip = Image.new("RGB", (len(STRIP_STEPS) * (STRIP_SIDE + 4) - 4, STRIP_SIDE), "white")
        with open_clip(self.path, WORKING_SIDE) as clip:
            for number, step in enumerate(middle + offset for offset in STRIP_STEPS):
                image = clip.frame_at(step / RATE + 1e-3).image
                centre, side = np.zeros(2), max(image.size) / image.height
                if tracks:
                    joints = np.concatenate([track.joints.reshape(-1, 2) for track in tracks])
                    centre = (joints.min(axis=0) + joints.max(axis=0)) / 2
                    side = 1.3 * float(np.ptp(joints, axis=0).max())
                corner = (centre - side / 2) * image.height + np.array(image.size) / 2
                box = (*corner.tolist(), *(corner + side * image.height).tolist())
                frame = image.crop((box[0], box[1], box[2], box[3])).resize(
                    (STRIP_SIDE, STRIP_SIDE)
                )
                for track in tracks_between(tracks, step, step + 1):
                    points = ((track.joints[0] - centre) / side + 0.5) * STRIP_SIDE
                    for bone in BONES:
                        ImageDraw.Draw(frame).line(points[bone].ravel().tolist(), "yellow", 2)
                strip.paste(frame, (number * (STRIP_SIDE + 4), 0))
        return strip


@dataclass(frozen=True)
class MomentScores:
    """A moment is found if it lies within the tolerance of a tag, and names the same player."""

    tolerance_s: float
    found: int
    slips: list[Slip]
    tags: dict[str, float]
    """Each tag's accuracy on the moments that were found. For `player`, on those found in time."""

    @property
    def missed(self) -> int:
        return sum(slip.kind == "missed" for slip in self.slips)

    @property
    def false(self) -> int:
        return sum(slip.kind == "false" for slip in self.slips)

    @property
    def mislabelled(self) -> int:
        return sum(slip.kind == "mislabelled" for slip in self.slips)

    @property
    def precision(self) -> float:
        return self.found / max(self.found + self.false, 1)

    @property
    def recall(self) -> float:
        return self.found / max(self.found + self.missed, 1)

    @property
    def f1(self) -> float:
        return 2 * self.found / max(2 * self.found + self.missed + self.false, 1)

    def row(self) -> dict[str, Any]:
        counts = ("tolerance_s", "found", "missed", "false", "mislabelled")
        return {n: getattr(self, n) for n in (*counts, "precision", "recall", "f1", "tags")}
