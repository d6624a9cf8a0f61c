"""Estimating a frame's scenery from the frames that are most like it. A frame is a row here."""

import numpy as np

from sportlens.core.arrays import Floats

PARTNER_GAP_S = 0.45
PARTNERS = 4
EVENNESS = 0.05  # This keeps the weights steady when two partners are the same picture.


def distances_between(rows: Floats, times: Floats) -> Floats:
    """Give the squared distance of each two frames, or infinity if they are of one moment."""
    rows = np.ascontiguousarray(rows)
    lengths = np.square(rows).sum(axis=1)
    distances: Floats = lengths[:, None] + lengths - 2 * np.einsum("nd,md->nm", rows, rows)
    distances[np.abs(times[:, None] - times) < PARTNER_GAP_S] = np.inf
    return distances


def scenery_of(rows: Floats, partners: Floats) -> Floats:
    """Blend each frame's partners so that they come nearest to it.

    Partners from the same camera share the weight, so their players fade and their rink stays.
    """
    steps = partners - rows[:, None]
    products = np.einsum("nkd,nld->nkl", steps, steps).astype(float)
    products += np.eye(steps.shape[1]) * (EVENNESS * products + 1e-6)
    weights = np.linalg.solve(products, np.ones((*steps.shape[:2], 1)))[..., 0].clip(min=0)
    shares = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.asarray(np.einsum("nk,nkd->nd", shares, partners))


def less_nearest(own: Floats, theirs: Floats, times: Floats) -> list[Floats]:
    """Take the copy's most similar other moment off each frame, in the copy and the reference."""
    partners = distances_between(own, times).argmin(axis=1)
    return [rows - rows[partners] for rows in (own, theirs)]


def less_blend(own: Floats, theirs: Floats, times: Floats) -> list[Floats]:
    """Take a blend of the moments that are most similar on both sides off each frame.

    This is for sparse screenshots. A frame's nearest one may then be of other play, and a single
    partner would make up half of the difference, whether or not the frame is a copy.
    """
    both = np.hstack([own, theirs])
    distances = distances_between(both, times)
    partners = np.argsort(distances, axis=1)[:, :PARTNERS]
    is_apart = np.isfinite(np.take_along_axis(distances, partners, axis=1))
    partners = np.where(is_apart, partners, partners[:, :1])
    return np.hsplit(both - scenery_of(both, both[partners]), 2)
