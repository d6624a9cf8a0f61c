"""A video as steps at a steady rate, each with what moved in it and how the camera did."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from sportlens.athletes.movement import STILL, change_between
from sportlens.core.arrays import Floats, Pixels
from sportlens.media.clips import Clip

RATE = 15  # steps a second of real time, whatever the video's own rate
WORKING_SIDE = 1920
SEARCH_SIDE = 320
CAMERA_SHARE = 0.3  # of the picture: change over more of it may be the camera's
CUT_SHARE = 0.3  # of the picture: change over more of it, whatever the camera did, is a cut
BRIGHT, MOST_GAIN = 190, 5.0  # A picture whose highlights are darker is brightened up to there.
LEAST_FLICKER = 1.5  # of 255


@dataclass(frozen=True)
class Step:
    number: int
    shown: float
    """When its frame starts, in steps. That is the video's nearest frame to `number`."""
    pixels: Callable[[], Pixels]
    size: tuple[int, int]
    """The frame's width and height."""
    gain: float
    """The factor that makes a dark picture bright enough."""
    camera: Floats
    """This 2 x 3 map says where a point of the background went since the step before."""
    is_cut: bool
    change: Floats
    """This small map, from 0 to 1, shows what the camera's movement does not explain."""

    @property
    def scale(self) -> float:
        """The factor from the frame's pixels to those of `change`."""
        return len(self.change) / self.size[1]

    def change_about(self, points: Floats) -> float:
        """Give the mean change in the box around some points of the frame."""
        left, top = (points.min(axis=0) * self.scale).clip(min=0).astype(int)
        right, bottom = (points.max(axis=0) * self.scale + 2).clip(min=0).astype(int)
        inside = self.change[top:bottom, left:right]
        return float(inside.mean()) if inside.size else 0.0


def read_steps(clip: Clip, numbers: range, rate: float) -> Iterator[tuple[Step, Pixels]]:
    """Yield each step with its frame. Step `n` lies at `n / rate` on the video's own clock."""
    before, gain = None, 0.0
    # The step before the first shows what moved, and whether the first is a cut.
    for number in range(max(numbers.start - 1, 0), numbers.stop):
        time_s, pixels = clip.pixels_at(number / rate + 0.5 / clip.rate)
        frame = pixels()
        small, size = _shrunk(frame), (frame.shape[1], frame.shape[0])
        highlights = np.percentile(small[::6, ::6].max(axis=2), 98)
        wanted = float(np.clip(BRIGHT / max(highlights, 1), 1, MOST_GAIN))
        change, camera, is_cut = np.zeros(small.shape[:2], np.float32), STILL, before is not None
        if before is not None and before.shape == small.shape:
            pair = (brightened(each, gain) for each in (before, _without_flicker(small, before)))
            change, camera = change_between(next(pair), next(pair), CAMERA_SHARE)
            is_cut = bool(np.count_nonzero(change > 0.5) > CUT_SHARE * change.size)
        gain = wanted if before is None or is_cut else 0.8 * gain + 0.2 * wanted
        camera = camera * np.array([1, 1, len(frame) / len(small)])
        # A frame that is held, as over damage, still stands for its own step.
        shown = float(np.clip(time_s * rate, number - 0.45, number + 0.45))
        if number in numbers:
            yield (
                Step(number, shown, pixels, size, gain, camera, is_cut, change * (not is_cut)),
                frame,
            )
        before = small


def brightened(pixels: Pixels, gain: float) -> Pixels:
    return pixels if gain < 1.05 else np.asarray(cv2.convertScaleAbs(pixels, alpha=gain), np.uint8)


def _shrunk(frame: Pixels) -> Pixels:
    """Give a small, smooth copy. Halving is several times as quick as averaging in one go."""
    scale = SEARCH_SIDE / max(frame.shape[:2])
    size = [max(round(side * scale), 1) for side in frame.shape[1::-1]]
    small: cv2.typing.MatLike = frame
    while len(small) >= 2 * size[1] + 2:
        small = cv2.resize(small, (max(small.shape[1] // 2, 1), len(small) // 2))
    small = cv2.resize(small, size)
    return np.asarray(cv2.GaussianBlur(small, (3, 3), 0), np.uint8)


def _without_flicker(small: Pixels, before: Pixels) -> Pixels:
    """Give each row the brightness that it had before. Lamps flicker in bands on most cameras."""
    shifts = np.median(small[:, ::8, 1].astype(np.int16) - before[:, ::8, 1], axis=1)
    if np.abs(shifts).mean() < LEAST_FLICKER:
        return small
    bands = cv2.blur(shifts[:, None], (1, 15)).astype(np.int16)
    return np.asarray((small - bands[..., None]).clip(0, 255), np.uint8)
