"""From an image or a clip to a network's input. Training and predicting share it."""

from typing import Literal

import numpy as np
from PIL import Image
from pydantic import Field

from sportlens.arrays import Pixels
from sportlens.errors import UnreadableError
from sportlens.media.clips import Source, Span, open_clip
from sportlens.media.images import read_image
from sportlens.models.settings import Settings

Triple = tuple[float, float, float]
Place = tuple[float, float]
"""Of a crop, from 0 to 1: across, and down."""
CENTRE: Place = (0.5, 0.5)


class Preprocessing(Settings):
    """The whole frame is squashed to this size: sport happens at the edges too."""

    width: int = Field(gt=0, le=4096)
    height: int = Field(gt=0, le=4096)
    resample: Literal["bilinear", "bicubic"]
    mean: Triple
    std: Triple
    crop: float = Field(default=1, ge=0.25, le=1)
    """Under one, the frame is squashed to a larger size, and this share of each side is cut out."""
    frames: int | None = Field(default=None, ge=1, le=256)
    """For clips: how many evenly spaced frames the network sees."""
    athletes: Literal[1] | None = None
    """For clips, in place of `frames`: the version of `inference.athletes` that reads them."""

    @property
    def takes_clips(self) -> bool:
        return bool(self.frames or self.athletes)

    def pixels(self, source: Source, place: Place = CENTRE) -> Pixels:
        """(Frames x) height x width x 3. The network applies `mean` and `std`."""
        resample = Image.Resampling[self.resample.upper()]
        size = round(self.width / self.crop), round(self.height / self.crop)
        if self.frames:
            with open_clip(source, 2 * max(size)) as clip:
                whole = np.array([f.resize(size, resample) for f in clip.frames(self.frames)])
        elif isinstance(source, Span):
            raise UnreadableError(str(source), "it is a clip, where an image is needed")
        else:
            whole = np.asarray(read_image(source, size, resample))
        left = round(place[0] * (size[0] - self.width))
        top = round(place[1] * (size[1] - self.height))
        return whole[..., top : top + self.height, left : left + self.width, :]
