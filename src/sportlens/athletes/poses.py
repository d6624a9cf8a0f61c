"""The record of a video's athletes as users get it: plain arrays, in seconds and pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from sportlens.athletes.angles import ANGLE_NAMES, angles_of
from sportlens.athletes.joints import JOINT_NAMES
from sportlens.athletes.record import RECORD_VERSION, Record
from sportlens.core.arrays import Bools, Floats, Ints
from sportlens.core.errors import UsageError

_ROW_SHAPES = {
    "time_s": (),
    "athlete": (),
    "box": (4,),
    "joints": (len(JOINT_NAMES), 2),
    "confidence": (len(JOINT_NAMES),),
    "metres": (len(JOINT_NAMES), 3),
}


@dataclass(frozen=True, eq=False)
class Poses:
    """The athletes of one video. Each array has N rows: one for each athlete and step, by time.

    Attributes:
        path: The video file, or None for frames in memory.
        size: The width and the height of the upright picture, in pixels.
        step_s: The time from one step to the next.
        time_s: N times on the video's clock.
        athlete: N numbers, from 1. An athlete keeps theirs through crossings and short losses.
        box: N x 4: the left, top, right and bottom, in pixels.
        joints: N x 21 x 2: x and y of each of `joint_names`, in pixels. It may lie off the picture.
        confidence: N x 21: how likely each joint is to be in view. It is 0 in a filled gap.
        metres: N x 21 x 3: the joints about the hips, to the right, down and away from the camera.
        cuts_s: The times at which a new shot starts.
        onsets_s: The times of the clicks in the sound.

    Example:
        first = sportlens.poses("match.mp4").of(1)
        print(first.time_s, first.joint("right_wrist"), first.angle("right_elbow"))
    """

    path: str | None
    size: tuple[int, int]
    step_s: float
    time_s: Floats
    athlete: Ints
    box: Floats
    joints: Floats
    confidence: Floats
    metres: Floats
    cuts_s: Floats
    onsets_s: Floats

    version: ClassVar[int] = RECORD_VERSION
    joint_names: ClassVar[tuple[str, ...]] = JOINT_NAMES
    angle_names: ClassVar[tuple[str, ...]] = ANGLE_NAMES

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def angles(self) -> Floats:
        """N x 9: each of `angle_names` in degrees, or NaN where one of its joints was not seen."""
        return angles_of(self.metres, self.confidence)

    def joint(self, name: str) -> Floats:
        """Give one joint's N x 2 pixels.

        Args:
            name: One of `joint_names`.

        Example:
            x, y = seen.joint("nose").T
        """
        return self.joints[:, _place(name, JOINT_NAMES)]

    def angle(self, name: str) -> Floats:
        """Give one angle's N degrees.

        Args:
            name: One of `angle_names`.

        Example:
            print(numpy.nanmin(seen.angle("left_knee")))
        """
        return self.angles[:, _place(name, ANGLE_NAMES)]

    def of(self, athlete: int) -> "Poses":
        """Give the rows of one athlete.

        Args:
            athlete: The athlete's number.

        Example:
            print(len(seen.of(1)))
        """
        return self._taken(self.athlete == athlete)

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield each row as `sportlens poses --format jsonl` prints it.

        Example:
            table = pandas.json_normalize(seen.rows())
        """
        arrays = (self.time_s, self.box, self.joints, self.confidence, self.angles)
        columns = [a.astype(float).round(n) for a, n in zip(arrays, (3, 1, 1, 2, 1), strict=True)]
        for athlete, *row in zip(self.athlete.tolist(), *columns, strict=True):
            time_s, box, joints, confidence, angles = (each.tolist() for each in row)
            known = (None if math.isnan(angle) else angle for angle in angles)
            yield {
                "path": self.path,
                "time_s": time_s,
                "athlete": athlete,
                "box": box,
                "joints": dict(zip(JOINT_NAMES, joints, strict=True)),
                "confidence": dict(zip(JOINT_NAMES, confidence, strict=True)),
                "angles": dict(zip(ANGLE_NAMES, known, strict=True)),
            }

    def _taken(self, rows: Bools | Ints) -> "Poses":
        arrays: dict[str, Any] = {name: getattr(self, name)[rows] for name in _ROW_SHAPES}
        return replace(self, **arrays)


def _place(name: str, names: tuple[str, ...]) -> int:
    if name not in names:
        raise UsageError(f"{name!r} is none of {', '.join(names)}")
    return names.index(name)


def poses_in(record: Record, path: str | None) -> Poses:
    own = [
        {
            "time_s": np.arange(track.first, track.end) / record.rate,
            "athlete": np.full(len(track), track.athlete),
            "box": record.in_pixels(track.boxes).clip(0, record.size).reshape(-1, 4),
            "joints": record.in_pixels(track.joints).astype(np.float32),
            "confidence": track.confidence,
            "metres": track.metres,
        }
        for track in record.tracks
    ]
    arrays: dict[str, Any] = {
        name: np.concatenate([each[name] for each in own] or [np.zeros((0, *shape))])
        for name, shape in _ROW_SHAPES.items()
    }
    arrays["athlete"] = arrays["athlete"].astype(int)
    arrays |= {"cuts_s": np.divide(record.cuts, record.rate), "onsets_s": record.onsets[:, 0]}
    found = Poses(path, record.size, 1 / record.rate, **arrays)
    return found._taken(np.lexsort((found.athlete, found.time_s)))


def joined_poses(parts: Sequence[Poses]) -> Poses:
    names = (*_ROW_SHAPES, "cuts_s", "onsets_s")
    arrays: dict[str, Any] = {n: np.concatenate([getattr(p, n) for p in parts]) for n in names}
    return replace(parts[0], **arrays)
