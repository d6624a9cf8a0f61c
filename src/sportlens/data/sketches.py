"""Shrinks pictures to 16 x 16 sketches, which are enough to find copies and tell scenes apart."""

import numpy as np
from PIL import Image

from sportlens.core.arrays import Floats, Pixels
from sportlens.media.clips import Source, open_clip
from sportlens.media.images import ImageSource, read_image

SIDE = 16
SKETCH_SHAPE = (SIDE, SIDE, 3)
CLIP_FRAMES = 12
LEVELS = 4  # of red, of green and of blue
LEAST_MOVEMENT = 3  # of 255: less than this is the noise of compression, and is not magnified


def sketch(source: ImageSource) -> Pixels:
    return np.asarray(read_image(source, (SIDE, SIDE), Image.Resampling.BILINEAR))


def colours(image: Image.Image) -> Floats:
    """Describe the colours in each quarter of a picture. They tell a ground, and ignore players."""
    pixels = np.asarray(image.resize((32, 18), Image.Resampling.NEAREST), np.float32)
    quarters = pixels.reshape(2, 9, 2, 16, 3).transpose(0, 2, 1, 3, 4).reshape(4, -1, 3)
    # Each value is shared between its two nearest levels, so that noise moves little.
    near = (1 - np.abs(quarters[..., None] * (LEVELS - 1) / 255 - np.arange(LEVELS))).clip(min=0)
    counts = np.einsum("qpr,qpg,qpb->qrgb", *near.transpose(2, 0, 1, 3))
    return np.asarray(counts.ravel() / counts.sum(), np.float32)


def colour_distance(first: Floats, second: Floats) -> float:
    """Give the share of colour that differs. Photos of two sports are hardly ever under 0.2."""
    return float(np.abs(first - second).sum() / 2)


def clip_sketches(source: Source) -> Pixels:
    """Sketch a clip's background, and how its brightness changes from quarter to quarter."""
    with open_clip(source, 8 * SIDE, warn=True) as clip:
        frames = np.stack([sketch(frame) for frame in clip.frames(CLIP_FRAMES)])
    quarters = frames.reshape(4, -1, *SKETCH_SHAPE).mean(axis=(1, 4))
    changes = np.moveaxis(np.diff(quarters, axis=0), 0, -1)
    movement = 128 + 127 * changes / max(np.abs(changes).max(), LEAST_MOVEMENT)
    return np.stack([np.median(frames, axis=0), movement]).round().astype(np.uint8)
