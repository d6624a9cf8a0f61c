"""Finds what moves otherwise than the camera does, and squares that follow it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sportlens.core.arrays import Floats, Pixels

SEARCH_SIDE = 224
NOISE, PLAIN_CHANGE = 10, 40  # differences between two frames, of 255
BLOB_LEVEL = 0.12  # of the strongest movement
LEAST_SHARE = 0.08  # of the main athlete's movement, for a second one
MARGIN = 1.2
SIDES = (0.25, 1.25)  # the bounds of a crop, as shares of the frame's shorter side
STEADINESS = 0.2  # how much of the clip a crop's position is smoothed over
FILL = 128
STILL = np.array([[1.0, 0, 0], [0, 1, 0]])


@dataclass(frozen=True)
class Movement:
    """The movement in T pairs of frames. Positions are in the frames' own pixels."""

    changes: Floats
    """These T small maps, from 0 to 1, show what the camera's movement does not explain."""
    cameras: Floats
    """These T maps of 2 x 3 say where a point of the background goes within a pair."""
    tracks: list[Floats]
    """Each of one or two athletes has T x 3: the middle (x, y) and the side of a square.

    They go from left to right, or from far to near. A crowd counts as one athlete.
    """
    scale: float
    """This factor turns the frames' pixels into those of `changes`."""


def find_movement(pairs: Sequence[tuple[Pixels, Pixels]]) -> Movement:
    height, width = pairs[0][0].shape[:2]
    scale = SEARCH_SIDE / max(height, width)
    small = [[shrunk(frame, SEARCH_SIDE)[0] for frame in pair] for pair in pairs]
    changes, cameras = map(np.stack, zip(*(change_between(a, b) for a, b in small), strict=True))
    tracks = [_track(changes * region) / scale for region in _regions(changes)]
    whole = np.tile([width / 2, height / 2, max(width, height)], (len(pairs), 1))
    tracks = sorted(tracks, key=lambda track: float(track[:, :2].sum())) or [whole]
    return Movement(changes, cameras / [1, 1, scale], tracks, scale)


def shrunk(frame: Pixels, longest_side: int) -> tuple[Pixels, float]:
    """Give a small, smooth copy in which to look for movement, and its scale."""
    scale = longest_side / max(frame.shape[:2])
    size = [max(round(side * scale), 1) for side in frame.shape[1::-1]]
    resized = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(resized, (3, 3), 0), np.uint8), scale


def crop(frame: Pixels | Floats, box: Floats, side: int, camera: Floats = STILL) -> Pixels:
    """Cut out the square `box` at `side` pixels. With `camera`, follow the camera's movement."""
    x, y, length = box
    step = length / side
    corner = np.array([x, y]) - length / 2 + step / 2
    warp = camera @ np.array([[step, 0, corner[0]], [0, step, corner[1]], [0, 0, 1]])
    factor = int(np.ceil(step - 0.3)) or 1  # sample finely and average, or edges would alias
    warp[:, 2] -= warp[:, :2].sum(axis=1) * (factor - 1) / (2 * factor)
    warp[:, :2] /= factor
    fill = (FILL,) * 3 if frame.dtype == np.uint8 else (0,)
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    fine = cv2.warpAffine(frame, warp, (side * factor,) * 2, flags=flags, borderValue=fill)
    return np.asarray(cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA))


def _difference(first: Pixels, second: Pixels) -> Floats:
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return np.asarray(cv2.max(cv2.max(red, green), blue), np.float32)


def change_between(first: Pixels, second: Pixels, share: float = 0.5) -> tuple[Floats, Floats]:
    """Give the change that the camera's movement does not explain, and that movement."""
    difference, camera = _difference(first, second), STILL
    changed = cv2.resize((difference > NOISE + 2) * 1.0, (8, 6), interpolation=cv2.INTER_AREA)
    # Only change over a large share of the picture means a moving camera. A lone athlete on a
    # plain ground could be explained as one too.
    if (changed > 0.02).mean() > share:
        camera = _camera(first, second)
        flags, edge = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR, cv2.BORDER_REPLICATE
        steady = cv2.warpAffine(second, camera, first.shape[1::-1], flags=flags, borderMode=edge)
        # Logos and scoreboards stay where they are, whatever the camera does.
        difference = np.minimum(difference, _difference(first, np.asarray(steady, np.uint8)))
    return ((difference - NOISE) / (PLAIN_CHANGE - NOISE)).clip(0, 1), camera


def _camera(first: Pixels, second: Pixels) -> Floats:
    """Find the pan, zoom and roll that most corners in the picture agree on."""
    before, after = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (first, second))
    corners = cv2.goodFeaturesToTrack(before, 200, 0.01, 8)
    if corners is None:
        return STILL
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy())
    if (followed := found.ravel() > 0).sum() < 8:
        return STILL
    camera, _ = cv2.estimateAffinePartial2D(
        corners[followed], moved[followed], ransacReprojThreshold=1
    )
    return STILL if camera is None else np.asarray(camera, np.float64)


def _regions(changes: Floats) -> list[Floats]:
    """Mask the one or two places with the most movement. People are taller than wide."""
    total = cv2.GaussianBlur(changes.mean(axis=0), (0, 0), sigmaX=3, sigmaY=6)
    _, numbers = cv2.connectedComponents(np.asarray(total > BLOB_LEVEL * total.max(), np.uint8))
    amounts = np.bincount(numbers.ravel().astype(int), total.ravel())[1:]
    chosen = [n for n in np.argsort(-amounts)[:2] if amounts[n] >= LEAST_SHARE * amounts.max()]
    masks = [cv2.dilate(np.asarray(numbers == n + 1, np.float32), np.ones((9, 5))) for n in chosen]
    return [np.asarray(mask, np.float32) for mask in masks if (mask * changes).any()]


def _track(changes: Floats) -> Floats:
    """Follow the athlete sideways with a square of one size, so that jumps stay in view."""
    moments, rows, columns = np.nonzero(changes)
    weights, count = changes[moments, rows, columns], len(changes)
    places = np.arange(count) / count
    near = np.exp(-0.5 * ((places[:, None] - places) / STEADINESS) ** 2)
    amounts, sums = (np.bincount(moments, w, count) for w in (weights, weights * columns))
    middles = near @ sums / (near @ amounts)
    across, down = (
        np.quantile(values, [0.02, 0.98], weights=weights**0.5, method="inverted_cdf")
        for values in (columns - middles[moments], rows)
    )
    least, most = np.multiply(SIDES, max(min(changes.shape[1:]), 4))
    side = np.clip(MARGIN * max(np.ptp(across), np.ptp(down)), least, most)
    return np.stack(np.broadcast_arrays(middles + across.mean(), down.mean(), side), axis=1)
