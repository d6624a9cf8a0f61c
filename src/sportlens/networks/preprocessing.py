"""Turns an image or a clip into a network's input. Training and predicting share it."""

from typing import Literal

import numpy as np
from PIL import Image
from pydantic import Field

from sportlens.core.arrays import Pixels
from sportlens.core.errors import UnreadableError
from sportlens.core.settings import Settings
from sportlens.media.clips import Source, Span, open_clip
from sportlens.media.images import read_image, squashed

Triple = tuple[float, float, float]
Place = tuple[float, float]
"""This says where a crop lies, from 0 to 1 across and down."""
CENTRE: Place = (0.5, 0.5)
ViewName = Literal[
    "scene",
    "scene in time",
    "athletes",
    "athletes in time",
    "moving parts",
    "athletes' flow",
    "scene's flow",
    "course",
    "speed",
    "swing",
    "everyone's swings",
    "poses",
]
"""The views of a clip, in the order in which they stand in its features."""


class Preprocessing(Settings):
    """The whole frame is squashed to this size: sport happens at the edges too."""

    width: int = Field(gt=0, le=4096)
    height: int = Field(gt=0, le=4096)
    resample: Literal["bilinear", "bicubic"]
    mean: Triple
    std: Triple
    crop: float = Field(default=1, ge=0.25, le=1)
    """A value under one squashes the frame to a larger size, and cuts out this share of it."""
    frames: int | None = Field(default=None, ge=1, le=256)
    """The network sees this many evenly spaced frames of a clip."""
    close_up: bool = False
    """Those frames are first cut down to a square that follows the main athlete."""
    athletes: Literal[1, 2] | None = None
    """A clip is read as views of its athletes, and not as plain frames. Version 2 adds poses."""
    views: tuple[ViewName, ...] | None = Field(default=None, min_length=1)
    """The only views that are computed. None means all of that version's."""

    @property
    def takes_clips(self) -> bool:
        return bool(self.frames or self.athletes)

    @property
    def uncropped(self) -> tuple[int, int]:
        """The width and the height that the whole frame is squashed to."""
        return round(self.width / self.crop), round(self.height / self.crop)

    @property
    def filter(self) -> Image.Resampling:
        return Image.Resampling[self.resample.upper()]

    @property
    def longest_side(self) -> int:
        """The decoder first shrinks a clip's frames to this."""
        return 2 * max(self.uncropped)

    def corner(self, place: Place = CENTRE) -> tuple[int, int]:
        """The left and the top of the crop."""
        width, height = self.uncropped
        return round(place[0] * (width - self.width)), round(place[1] * (height - self.height))

    def clip_frames(self, source: Source) -> list[Image.Image]:
        with open_clip(source, self.longest_side) as clip:
            return list(clip.frames(self.frames or 1))

    def pixels(self, source: Source, place: Place = CENTRE) -> Pixels:
        """Give (frames x) height x width x 3. The network applies `mean` and `std`."""
        return self.cropped(self.whole(source), place)

    def whole(self, source: Source) -> Pixels:
        """Give the pixels at the `uncropped` size."""
        size, resample = self.uncropped, self.filter
        if self.frames:
            return np.array([squashed(f, size, resample) for f in self.clip_frames(source)])
        if isinstance(source, Span):
            raise UnreadableError(str(source), "it is a clip, where an image is needed")
        return np.asarray(read_image(source, size, resample))

    def cropped(self, whole: Pixels, place: Place = CENTRE) -> Pixels:
        left, top = self.corner(place)
        return whole[..., top : top + self.height, left : left + self.width, :]
