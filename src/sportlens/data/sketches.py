"""Shrinks pictures to 16 x 16 sketches, which are enough to find copies and tell scenes apart."""

import numpy as np
from PIL import Image

from sportlens.core.arrays import Pixels
from sportlens.media.clips import Source, open_clip
from sportlens.media.images import ImageSource, read_image

SIDE = 16
SKETCH_SHAPE = (SIDE, SIDE, 3)
CLIP_FRAMES = 12
LEAST_MOVEMENT = 3  # of 255: less than this is the noise of compression, and is not magnified


def sketch(source: ImageSource) -> Pixels:
    return np.asarray(read_image(source, (SIDE, SIDE), Image.Resampling.BILINEAR))


def clip_sketches(source: Source) -> Pixels:
    """Sketch a clip's background, and how its brightness changes from quarter to quarter."""
    with open_clip(source, 8 * SIDE, warn=True) as clip:
        frames = np.stack([sketch(frame) for frame in clip.frames(CLIP_FRAMES)])
    quarters = frames.reshape(4, -1, *SKETCH_SHAPE).mean(axis=(1, 4))
    changes = np.moveaxis(np.diff(quarters, axis=0), 0, -1)
    movement = 128 + 127 * changes / max(np.abs(changes).max(), LEAST_MOVEMENT)
    return np.stack([np.median(frames, axis=0), movement]).round().astype(np.uint8)
