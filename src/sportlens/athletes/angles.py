"""Measures the angles of a body's joints, from its pose in three dimensions."""

import numpy as np

from sportlens.athletes.joints import ANKLES, ELBOWS, HIPS, KNEES, SHOULDERS, WRISTS
from sportlens.core.arrays import Floats, unit

# Each angle lies at the second joint, between the bones to the first and to the third.
_CORNERS = {
    f"{side_name}_{name}": [pair[side] for pair in pairs]
    for name, pairs in {
        "elbow": (SHOULDERS, ELBOWS, WRISTS),
        "shoulder": (HIPS, SHOULDERS, ELBOWS),
        "hip": (SHOULDERS, HIPS, KNEES),
        "knee": (HIPS, KNEES, ANKLES),
    }.items()
    for side, side_name in enumerate(("left", "right"))
}
ANGLE_NAMES = (*_CORNERS, "trunk")
"""A straight elbow, hip or knee has 180 degrees, an arm that hangs has 0 at the shoulder, and an
upright trunk has 0."""
LEAST_CONFIDENCE = 0.2
UP = np.array([0, -1, 0], np.float32)


def angles_of(metres: Floats, confidence: Floats) -> Floats:
    """Give T x `ANGLE_NAMES` in degrees. An angle is NaN if one of its joints was not seen."""
    corners = np.array(list(_CORNERS.values()))
    bones = metres[:, corners[:, [0, 2]]] - metres[:, corners[:, [1]]]
    spine = metres[:, SHOULDERS].mean(axis=1) - metres[:, HIPS].mean(axis=1)
    cosines = np.column_stack([unit(bones).prod(axis=2).sum(axis=-1), unit(spine) @ UP])
    least = np.column_stack(
        [confidence[:, corners].min(axis=2), confidence[:, [*SHOULDERS, *HIPS]].min(axis=1)]
    )
    degrees = np.degrees(np.arccos(cosines.clip(-1, 1)))
    return np.where(least >= LEAST_CONFIDENCE, degrees, np.nan).astype(np.float32)
