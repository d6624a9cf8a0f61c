"""Describing frames so that a copy can be found after it is cropped, mirrored or padded.

A descriptor holds the low frequencies of the middle of a frame. A warp is a 2 x 3 matrix from a
place in the reference to the same place in the copy, with both running from 0 to 1.
"""

from collections.abc import Sequence
from itertools import combinations, product

import cv2
import numpy as np
from PIL import Image

from sportlens.core.arrays import Floats, Pixels, unit

RATE = 4  # A reference keeps this many frames a second. Stored ones depend on this and on GRID.
GRID = (24, 14)
WORK = (192, 108)  # Copies are compared at this size.
LEAST_STRETCH, MOST_STRETCH = 1.5, 4  # `WORK` is stretched this much for other shapes of frame.
MIDDLE = (0.2, 0.8)  # Logos, banners and crops mostly leave this part of a frame alone.
WAVES = (8, 6)
LEAST_CONTRAST = 1.0
EDGE, LEAST_EDGE_SHARE = 10, 0.55
LEAST_BOX = 0.25  # An inset must fill this share of each side of `WORK`.
# A smaller inset is accepted if `LEAST_PADDING` of the frame is one tone.
LEAST_PADDED_BOX, LEAST_PADDING = 0.15, 0.75

Interval = tuple[float, float]
Box = tuple[Interval, Interval]
WHOLE: Box = ((0, 1), (0, 1))


def grey(image: Image.Image, size: tuple[int, int] | None = None) -> Pixels:
    """Shrink a frame to `size`, or else to the size at which copies are compared."""
    return np.asarray(image.convert("L").resize(size or _work_size(image), Image.Resampling.BOX))


def _work_size(image: Image.Image) -> tuple[int, int]:
    """Give a tall or wide frame more rows or columns, as its picture may fill only some of them."""
    tallness = image.height / image.width * WORK[0] / WORK[1]
    across, down = (
        min(ratio, MOST_STRETCH) if ratio > LEAST_STRETCH else 1
        for ratio in (1 / tallness, tallness)
    )
    return round(WORK[0] * across), round(WORK[1] * down)


def grid_of(image: Image.Image) -> Pixels:
    """Shrink a frame to a tiny grey grid, or return zeros if it is a test card.

    A test card's clock may run the same on two unrelated channels, which would look like a copy.
    """
    small = np.asarray(image.resize((32, 18), Image.Resampling.NEAREST), np.int16).reshape(-1, 3)
    is_pure = ((small < 45) | (small > 160)).all(axis=1) & (np.ptp(small, axis=1) > 140)
    bars = np.bincount((small[is_pure] > 160) @ [1, 2, 4], minlength=8) / len(small)
    is_card = (bars > 0.04).sum() >= 5 and bars.sum() > 0.45
    return np.zeros(GRID[::-1], np.uint8) if is_card else grey(image, GRID)


def shrunk(picture: Pixels | Floats, size: tuple[int, int]) -> Floats:
    return np.asarray(cv2.resize(picture.astype(np.float32), size, interpolation=cv2.INTER_AREA))


def _cosine_basis(count: int, cells: int, shown: Interval, place: Interval) -> Floats:
    """Return `count` cosines over the reference's middle, sampled along one axis of a copy.

    The axis has `cells` pixels, and the part `shown` of the reference lies at `place` on it.
    """
    edges = np.linspace(0, 1, cells + 1)
    own = shown[0] + (edges - place[0]) / (place[1] - place[0]) * (shown[1] - shown[0])
    phase = ((own - MIDDLE[0]) / (MIDDLE[1] - MIDDLE[0])).clip(0, 1)
    phase[[0, -1]] = 0, 1  # The part that is cropped away is taken to look like the edge.
    order = np.arange(count)[:, None]
    integrals = phase * np.sinc(order * phase)
    return np.asarray(np.diff(integrals, axis=1), np.float32)


def _descriptors(spectra: Floats) -> Floats:
    """Turn spectra into unit vectors. A blank picture gives zeros.

    Higher frequencies get more weight, since they are weaker but tell frames apart better.
    """
    down, across = np.indices(WAVES[::-1])
    rows = (spectra * np.hypot(down, across) ** 0.8).reshape(-1, down.size)[:, 1:]
    has_detail = np.linalg.norm(rows, axis=1, keepdims=True) > LEAST_CONTRAST
    return np.asarray(unit(rows) * has_detail, np.float32)


def describe(grids: Pixels) -> Floats:
    """Return a descriptor for each of a reference's frames."""
    across, down = (
        _cosine_basis(n, cells, (0, 1), (0, 1)) for n, cells in zip(WAVES, GRID, strict=True)
    )
    return _descriptors(down @ grids.astype(np.float32) @ across.T)


def _crops(*, thorough: bool) -> list[Box]:
    """List the parts of the reference that a cropped copy may show."""

    def parts(width: float, reach: int) -> list[Interval]:
        starts = (1 - width) / 2 + 0.05 * np.arange(-reach, reach + 1)
        return [(start, start + width) for start in starts.tolist()]

    reaches = {1: 0, 0.9: 1, 0.8: 2, 0.7: 2}
    crops = [(parts(x, 0)[0], parts(y, 0)[0]) for x, y in product(reaches, reaches)]
    for width, reach in reaches.items() if thorough else ():
        crops += product([(0, 1), *parts(width, reach)], parts(width, reach))
    return list(dict.fromkeys(crops))


class CandidateWarps:
    """The likely warps of a copy whose picture fills one of `boxes`."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        tried = [(crop, box) for box in boxes for crop in _crops(thorough=box == WHOLE)]
        sides = [{(crop[axis], box[axis]) for crop, box in tried} for axis in (0, 1)]
        waves = [{s: _cosine_basis(WAVES[a], WORK[a] // 2, *s) for s in sides[a]} for a in (0, 1)]
        self._across, self._down = (
            np.stack([waves[axis][crop[axis], box[axis]] for crop, box in tried]) for axis in (0, 1)
        )
        crops, places = np.array(tried).transpose(1, 0, 2, 3)
        scales = np.diff(places)[..., 0] / np.diff(crops)[..., 0]
        warps = np.zeros((len(tried), 2, 3))
        warps[:, [0, 1], [0, 1]], warps[:, :, 2] = scales, places[..., 0] - scales * crops[..., 0]
        mirrored = warps @ np.array([[-1, 0, 1], [0, 1, 0], [0, 0, 1]])
        self.warps: Floats = np.concatenate([warps, mirrored])

    def describe(self, picture: Pixels) -> Floats:
        """Return one descriptor of the picture for each warp."""
        small = shrunk(picture, (WORK[0] // 2, WORK[1] // 2))
        spectra = self._down @ small @ self._across.transpose(0, 2, 1)
        return _descriptors(np.concatenate([spectra, spectra * (-1) ** np.arange(WAVES[0])]))


def find_boxes(pictures: Sequence[Pixels]) -> list[Box]:
    """Guess where the picture is: in the whole frame, or within straight edges that stay put."""
    height, width = pictures[-1].shape  # A stream may change its shape, so the last one is used.
    frames = np.array([shrunk(picture, (width, height)) for picture in pictures], np.int16)
    sums, lines = [], []
    for stack in (frames, frames.transpose(0, 2, 1)):  # Find vertical edges, then horizontal ones.
        edges = (np.abs(stack[..., 2:] - stack[..., :-2]) > EDGE).mean(axis=0)
        edges = np.pad(edges, ((0, 0), (1, 1)), constant_values=1)
        strength = np.square(edges).mean(axis=0)
        is_peak = (strength >= np.roll(strength, 1)) & (strength > np.roll(strength, -1))
        peaks = 2 + np.argsort(-(strength * is_peak)[2:-2])[:6]
        lines.append(sorted({0, len(strength) - 1, *peaks.tolist()}))
        sums.append(edges.cumsum(axis=0))
    is_padded = (np.abs(frames[-1] - np.median(frames[-1])) <= EDGE).mean() >= LEAST_PADDING
    least = LEAST_PADDED_BOX if is_padded else LEAST_BOX
    spans = [
        [(a, b) for a, b in combinations(own, 2) if b - a >= least * size]
        for own, size in zip(lines, WORK, strict=True)
    ]
    found = []
    for across, down in product(*spans):
        shares = [
            (total[along[1], line] - total[along[0], line]) / (along[1] - along[0])
            for total, own, along in ((sums[0], across, down), (sums[1], down, across))
            for line in own
        ]
        box = _share(across, width), _share(down, height)
        if box != WHOLE and min(shares) >= LEAST_EDGE_SHARE:
            area = (box[0][1] - box[0][0]) * (box[1][1] - box[1][0])
            activity = frames[:, down[0] : down[1] : 3, across[0] : across[1] : 3].std(axis=0)
            # The picture moves all over, where a border and a logo do not.
            found.append((min(shares) * np.sqrt(area) * (activity > 2).mean() ** 2, box))
    # A blurred surround has no clear edge, so a 16:9 picture in the middle is always tried.
    x, y = (1 - WORK[0] / width) / 2, (1 - WORK[1] / height) / 2
    middle = ((x, 1 - x), (y, 1 - y))
    return list(dict.fromkeys([WHOLE, middle, *(b for _, b in sorted(found, reverse=True)[:3])]))


def _share(span: tuple[int, int], size: int) -> Interval:
    return span[0] / size, (span[1] + (span[1] == size - 1)) / size
