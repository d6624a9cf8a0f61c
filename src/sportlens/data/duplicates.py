"""Finds copies and near-duplicates from 16 x 16 sketches of the pictures."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from sportlens.core.arrays import Floats, Ints, Pixels, unit
from sportlens.data.sketches import SIDE

# A copy is resized, re-encoded or mirrored: the same pattern, and no patch that differs by much.
COPY_CORRELATION = 0.99
COPY_DIFFERENCE = 24  # of 255
# A near-duplicate may also be brightened, trimmed a little or the next frame of a video.
NEAR_CORRELATION = 0.88
# Where a match drops an image, and does not merely group it, a false one costs more.
SURE_CORRELATION = 0.96
NEIGHBOURS = 8
FEW_POINTS, CHECKS = 4000, 48  # above that many points, a query makes only so many checks
# Clips from one camera share a background, so a copy must also move in the same way.
MOVEMENT_CORRELATION = 0.93
STILL_SPREAD = 12  # of 255


def similar_pairs(
    sketches: Pixels, near_correlation: float = NEAR_CORRELATION
) -> tuple[Ints, Ints]:
    """Return index pairs of the copies, and of the near-duplicates, which include the copies."""
    patterns = _patterns(sketches)
    # Low frequencies index the search. They are a projection, so they never overstate a distance.
    nearest = _neighbour_search(
        _low_frequencies(patterns), radius=(2 - 2 * near_correlation) ** 0.5
    )
    copies, near = [equal_pairs([row.tobytes() for row in sketches])], []
    for direction in (1, -1):  # as they are, and mirrored
        view, pictures = patterns[:, :, ::direction], sketches[:, :, ::direction]
        for column in nearest(_low_frequencies(view)).T:
            rows = np.flatnonzero((column < len(sketches)) & (column != np.arange(len(column))))
            pairs = np.stack([rows, column[rows]], axis=1)
            correlation = np.einsum("nhwc,nhwc->n", view[rows], patterns[pairs[:, 1]])
            near.append(pairs[correlation >= near_correlation])
            close = pairs[correlation >= COPY_CORRELATION]
            difference = np.abs(pictures[close[:, 0]].astype(np.int16) - sketches[close[:, 1]])
            copies.append(close[difference.max(axis=(1, 2, 3)) <= COPY_DIFFERENCE])
    return np.concatenate(copies), np.concatenate(copies + near)


def _neighbour_search(points: Floats, radius: float) -> Callable[[Floats], Ints]:
    """Make a function that finds neighbours within `radius`, and pads with `len(points)`.

    An exact search in this many dimensions is quadratic. Near-duplicates differ mostly in fine
    detail, so they lie well inside the radius, where an approximate one is sure too.
    """
    if len(points) <= FEW_POINTS:
        from scipy.spatial import KDTree

        tree = KDTree(points)
        return lambda rows: tree.query(rows, NEIGHBOURS, eps=2, distance_upper_bound=radius)[1]
    from sportlens.core.neighbours import KdForest

    forest = KdForest(points)

    def nearest(rows: Floats) -> Ints:
        found, squares = forest.nearest(rows, NEIGHBOURS, CHECKS)
        return np.where(squares <= radius**2, found, len(points))

    return nearest


def copied_clips(backgrounds: Pixels, movements: Pixels) -> Ints:
    """Return index pairs of copied clips.

    A mirrored clip is no copy, as it may be another stroke.
    """
    both = [a.tobytes() + b.tobytes() for a, b in zip(backgrounds, movements, strict=True)]
    pairs = np.concatenate([similar_pairs(part)[1] for part in (backgrounds, movements)])
    same = []
    for part, least in ((backgrounds, COPY_CORRELATION), (movements, MOVEMENT_CORRELATION)):
        patterns = _patterns(part)
        same.append(np.einsum("nhwc,nhwc->n", *patterns[pairs.T]) >= least)
    differences = np.abs(np.subtract(*backgrounds[pairs.T].astype(np.int16))).max(axis=(1, 2, 3))
    is_still = (movements.std(axis=(1, 2, 3)) < STILL_SPREAD) & (np.ptp(movements, (1, 2, 3)) < 127)
    same_scene = (same[0] & (differences <= COPY_DIFFERENCE)) | (differences <= 3)
    copies = pairs[same_scene & (same[1] | is_still[pairs].all(axis=1))]
    return np.concatenate([equal_pairs(both), copies])


class Distinct:
    """Tells whether each new picture differs from all that came before it."""

    def __init__(self) -> None:
        self._patterns = np.empty((64, SIDE * SIDE * 3), np.float32)
        self._count = 0

    def add(self, picture: Pixels) -> bool:
        """Remember the picture and return True, unless it is a near-duplicate of an earlier one."""
        pattern = _patterns(picture[None]).ravel()
        if (
            np.einsum("nd,d->n", self._patterns[: self._count], pattern).max(initial=0)
            >= SURE_CORRELATION
        ):
            return False
        if self._count == len(self._patterns):
            self._patterns = np.concatenate([self._patterns, self._patterns])
        self._patterns[self._count] = pattern
        self._count += 1
        return True


def _patterns(sketches: Pixels) -> Floats:
    """Remove each sketch's mean colour and contrast, so that a dot product is a correlation."""
    centred = sketches - sketches.mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    return unit(centred.reshape(len(sketches), -1)).reshape(sketches.shape)


def _low_frequencies(patterns: Floats) -> Floats:
    from scipy.fft import dctn

    grey = patterns.sum(axis=3) / 3**0.5
    spectrum: Floats = dctn(grey, axes=(1, 2), norm="ortho")
    return spectrum[:, :5, :5].reshape(len(patterns), -1)[:, 1:]


def equal_pairs(keys: Sequence[Hashable]) -> Ints:
    """Return pairs that link each item to the first with the same key. `None` equals nothing."""
    first: dict[Hashable, int] = {}
    pairs = [(first.setdefault(key, i), i) for i, key in enumerate(keys) if key is not None]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def clusters(count: int, *pairs: Ints) -> Ints:
    """Number the connected components of `count` items that the pairs link."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    left, right = np.concatenate(pairs).T
    links = coo_array((np.ones(len(left)), (left, right)), shape=(count, count))
    numbers: Ints = connected_components(links, directed=False)[1]
    return numbers
