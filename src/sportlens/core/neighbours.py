"""Approximate nearest-neighbour search, with FLANN's randomised k-d trees."""

import cv2
import numpy as np

from sportlens.core.arrays import Floats, Ints


class KdForest:
    """An index of points. It is seeded, so the same points always give the same answers."""

    def __init__(self, points: Floats) -> None:
        cv2.setRNGSeed(0)
        self._points = np.ascontiguousarray(points, np.float32)
        self._trees = cv2.flann.Index(self._points, {"algorithm": 1, "trees": 4})

    def nearest(self, queries: Floats, count: int, checks: int) -> tuple[Ints, Floats]:
        """Return each query's neighbours and squared distances, from trying `checks` leaves."""
        rows = np.ascontiguousarray(queries, np.float32)
        found, squares = self._trees.knnSearch(rows, count, params={"checks": checks})
        return np.asarray(found, np.int64), np.asarray(squares, np.float32)
