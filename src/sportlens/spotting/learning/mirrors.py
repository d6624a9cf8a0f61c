"""Tells from the tagged moments whether a mirror turns one value of a label into another.

A forehand in a mirror is a left-hander's forehand, so mirrored poses teach it too. But a dive to
the left becomes a dive to the right, under whatever names those two have.
"""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
from scipy.spatial.distance import cdist

from sportlens.athletes.steps import RATE
from sportlens.core.arrays import Floats, Ints
from sportlens.spotting.features import pose_sequence
from sportlens.spotting.places import Moment

OFFSETS = np.array([-4, -2, 0, 2, 4])
MOST_EXAMPLES = 60  # of each value
SIGNALS, NOISES = (0.1, 0.5, 2), (0.05, 0.3, 0.8)
LEAST_LOG_ODDS = 2.0


def poses_and_mirrors(moments: Sequence[Moment]) -> tuple[Floats, Floats]:
    """Describe the pose about each moment, as it is and in a mirror."""
    rows = []
    for moment in moments:
        step = moment.track.first + moment.row
        part = moment.track.between(step - 2 * RATE, step + 2 * RATE)
        at = np.clip(step - part.first + OFFSETS, 0, len(part) - 1)
        rows.append([pose_sequence(each)[at].ravel() for each in (part, part.mirrored())])
    own, mirrored = np.moveaxis(np.array(rows), 1, 0)
    return own, mirrored


def has_mirror_twins(own: Floats, mirrored: Floats, labels: Ints) -> bool:
    """Tell whether a mirror swaps some two values. A label of -1 is not known.

    For each pair of values, two Gaussian processes compete: one for which a mirror keeps the
    value, and one for which it swaps the two.
    """
    groups = [np.flatnonzero(labels == value) for value in np.unique(labels[labels >= 0])]
    groups = [rows[:: len(rows) // MOST_EXAMPLES + 1] for rows in groups if len(rows) >= 2]
    pairs = list(combinations(groups, 2))
    for first, second in pairs:
        rows, targets = [*first, *second], np.repeat([1.0, -1.0], [len(first), len(second)])
        plain, across = (cdist(own[rows], each[rows], "sqeuclidean") for each in (own, mirrored))
        scale = max(float(np.median(np.maximum(plain, across))), 1e-9)
        plain, across = np.exp(-plain / scale), np.exp(-across / scale)
        log_odds = _evidence(plain - across, targets) - _evidence(plain + across, targets)
        if log_odds > LEAST_LOG_ODDS + np.log(len(pairs)):
            return True
    return False


def _evidence(kernel: Floats, targets: Floats) -> float:
    """Give the log marginal likelihood, at the best of a few levels of signal and noise."""
    covariances = (s * kernel + n * np.eye(len(kernel)) for s, n in product(SIGNALS, NOISES))
    return max(
        float(-targets @ np.linalg.solve(each, targets) - np.linalg.slogdet(each)[1]) / 2
        for each in covariances
    )
