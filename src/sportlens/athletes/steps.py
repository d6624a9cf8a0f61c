"""A video as steps at a steady rate, each with what moved in it and how the camera did."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from sportlens.athletes.movement import STILL, change_between, shrunk
from sportlens.core.arrays import Floats, Pixels
from sportlens.media.clips import Clip

RATE = 15  # steps a second, whatever the video's own rate
WORKING_SIDE = 1280
SEARCH_SIDE = 320
CAMERA_SHARE = 0.3  # of the picture: change over more of it may be the camera's
CUT_SHARE = 0.3  # of the picture: change over more of it, whatever the camera did, is a cut
LEAST_BLOB = 4.0  # the sum of the change in a blob, in the small picture's pixels


@dataclass(frozen=True)
class Blob:
    """A patch that moved otherwise than the camera, in the frame's pixels."""

    middle: Floats
    size: Floats
    energy: float


@dataclass(frozen=True)
class Step:
    number: int
    """The step shows the time `number / RATE`."""
    frame: Pixels
    camera: Floats
    """This 2 x 3 map says where a point of the background went since the step before."""
    is_cut: bool
    change: Floats
    """This small map, from 0 to 1, shows what the camera's movement does not explain."""
    blobs: list[Blob]

    def change_about(self, points: Floats) -> float:
        """Give the mean change in the box around some points of the frame."""
        scale = len(self.change) / len(self.frame)
        left, top = (points.min(axis=0) * scale).clip(min=0).astype(int)
        right, bottom = (points.max(axis=0) * scale + 2).clip(min=0).astype(int)
        inside = self.change[top:bottom, left:right]
        return float(inside.mean()) if inside.size else 0.0


def read_steps(clip: Clip) -> Iterator[Step]:
    """The steps lie on the video's own clock, so a span has the same ones as the whole video."""
    before = None
    for number in range(round(clip.start_s * RATE), max(round(clip.end_s * RATE), 1)):
        frame = np.asarray(clip.frame_at(number / RATE + 1e-3).image)
        small, scale = shrunk(frame, SEARCH_SIDE)
        if before is None or before.shape != small.shape:
            yield Step(number, frame, STILL, True, np.zeros(small.shape[:2], np.float32), [])
        else:
            change, camera = change_between(before, small, CAMERA_SHARE)
            is_cut = bool((change > 0.5).mean() > CUT_SHARE)
            blobs = [] if is_cut else _blobs(change, scale)
            camera = camera / np.array([1, 1, scale], float)
            yield Step(number, frame, camera, is_cut, change * (not is_cut), blobs)
        before = small


def _blobs(change: Floats, scale: float) -> list[Blob]:
    """People are taller than wide, so patches above each other are joined sooner."""
    joined = cv2.dilate(np.asarray(change > 0.2, np.uint8), np.ones((9, 5), np.uint8))
    count, numbers, boxes, _ = cv2.connectedComponentsWithStats(joined)
    energies = np.bincount(np.ravel(numbers).astype(int), change.ravel(), count)
    strongest = [n for n in np.argsort(-energies)[:9] if n and energies[n] >= LEAST_BLOB]
    corners, sizes = boxes[:, :2] / scale, boxes[:, 2:4] / scale
    return [Blob(corners[n] + sizes[n] / 2, sizes[n], float(energies[n])) for n in strongest]
