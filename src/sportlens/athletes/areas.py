"""The part of the picture in which people count as players."""

import re

import cv2
import numpy as np

from sportlens.core.arrays import Floats
from sportlens.core.errors import UsageError
from sportlens.core.options import AreaSource

MOST_CORNERS = 100

Area = tuple[tuple[float, float], ...]
"""The corners of a polygon, as x and y."""


def checked_area(area: AreaSource) -> Area | None:
    if area is None:
        return None
    corners: Floats
    try:
        if isinstance(area, str):
            numbers = np.array(re.split(r"[\s,;()\[\]]+", area.strip("()[],; \t\r\n")), float)
            corners = numbers.reshape(-1, 2)
        else:
            corners = np.array(area, float)
    except (ValueError, TypeError):
        corners = np.zeros(0)
    if not (
        corners.shape[1:] == (2,)
        and 3 <= len(corners) <= MOST_CORNERS
        and (abs(corners) < 1e6).all()
    ):
        raise UsageError(
            '--area needs three or more corners in pixels, as in "100,700 1180,700 900,200 380,200"'
        )
    if abs(corners).max() <= 1:
        raise UsageError("--area: its corners are in pixels, and not in shares of the picture")
    hull = cv2.convexHull(corners.astype(np.float32))
    if cv2.contourArea(hull) < 1:
        raise UsageError("--area: its corners lie on one line")
    # Four corners that are given crosswise still mean the court between them.
    ordered = (
        cv2.convexHull(np.unique(hull, axis=0))[:, 0] if len(hull) == len(corners) else corners
    )
    return tuple((float(x), float(y)) for x, y in np.reshape(ordered, (-1, 2)))


def as_shares(area: Area, size: tuple[int, int], name: str) -> Area:
    """Turn an area in pixels into shares of the picture's width and height."""
    shares = np.divide(area, size)
    if (shares.max(axis=0) <= 0).any() or (shares.min(axis=0) >= 1).any():
        raise UsageError(f"{name}: --area lies outside its {size[0]} x {size[1]} pixels")
    return tuple((float(x), float(y)) for x, y in shares)


def is_in_area(area: Area, place: Floats) -> bool:
    """Both are in shares of the picture. Feet below its edge count as on that edge."""
    x, y = place.clip(0.005, 0.995).tolist()
    return cv2.pointPolygonTest(np.array(area, np.float32), (x, y), False) >= 0
