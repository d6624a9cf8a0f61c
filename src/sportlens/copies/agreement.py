"""Whether a copy and a reference change in the same way over time.

Two frames of one rink look alike whatever the play. So each frame is compared with the most
similar other frame of the copy, which cancels the scenery, and it is the differences that must
agree with the reference's. Stills and black frames have none. Screenshots of a stream are far
apart, so they get a blend of several others instead.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO

import cv2
import numpy as np
from PIL import Image

from sportlens.copies.references import Reference
from sportlens.copies.scenery import distances_between, less_blend, less_nearest, scenery_of
from sportlens.copies.signatures import GRID, RATE, WORK, shrunk
from sportlens.core.arrays import Bools, Floats, Pixels, unit

FINE = (64, 36)
LEAST_ALIGNMENT = 0.55
NOISE = 0.08  # A change below this share of a frame's contrast is ignored.
LEAST_CHANGE = 0.004
AGREES = 0.5
MISS = 2.0  # A frame that disagrees cancels this many that agree.
LEAST_MOMENTS, MOMENT_GAP_S = 5, 0.7
REACH_S = 900
LEAST_SCORE = 0.68
# Screenshots that are this far apart are sparse. Each is also checked alone, so a miss counts less.
SPARSE_S, SPARSE_MISS, LEAST_SHARE = 0.45, 0.4, 0.4
AROUND = (-8, -4, -2, 2, 4, 8)  # The reference's frames at these ticks show a moment's scenery.
SAME_FRAME_S = 0.06  # A query this near to one of the reference's frames is compared with it alone.


@dataclass(frozen=True)
class QueryFrame:
    """A frame of the video or stream that may be a copy."""

    time_s: float
    picture: Pixels
    jpeg: bytes = b""


def spaced_apart(queries: Sequence[QueryFrame], gap_s: float) -> list[QueryFrame]:
    kept: list[QueryFrame] = []
    for query in queries:
        if not kept or query.time_s - kept[-1].time_s >= gap_s:
            kept.append(query)
    return kept


@dataclass(frozen=True)
class Alignment:
    reference: Reference
    offset_s: float
    """A moment's time in the reference minus its time in the copy."""
    warp: Floats

    def tick(self, query: QueryFrame) -> int:
        return round((query.time_s + self.offset_s) * RATE)

    def error_s(self, query: QueryFrame) -> float:
        return abs(self.tick(query) / RATE - query.time_s - self.offset_s)

    def ticks_around(self, query: QueryFrame) -> list[int]:
        """A query that falls between two frames may look like either, as when a cut is there."""
        if self.error_s(query) <= SAME_FRAME_S:
            return [self.tick(query)]
        before = math.floor((query.time_s + self.offset_s) * RATE)
        return [before, before + 1]

    def nearest(self, queries: Sequence[QueryFrame]) -> list[QueryFrame]:
        """Keep, for each of the reference's frames, the query that is nearest to it in time."""
        best = {
            self.tick(query): query for query in sorted(queries, key=self.error_s, reverse=True)
        }
        return [best[tick] for tick in sorted(best)]


@dataclass(frozen=True)
class Agreement:
    queries: list[QueryFrame]
    """The queries that agree with the reference, within the best stretch of time."""
    ticks: list[int]
    """The reference's frame that each of them shows."""
    score: float

    @property
    def moments(self) -> int:
        return len(spaced_apart(self.queries, MOMENT_GAP_S))

    @property
    def weight(self) -> float:
        return len(self.queries) * self.score**2

    @property
    def is_match(self) -> bool:
        return self.moments >= LEAST_MOMENTS and self.score >= LEAST_SCORE


def _to_pixels(size: tuple[int, int]) -> Floats:
    return np.array([[size[0], 0, -0.5], [0, size[1], -0.5], [0, 0, 1]])


def _homogeneous(warp: Floats) -> Floats:
    return np.vstack([warp, [0, 0, 1]])


def _source_size(warp: Floats, size: tuple[int, int]) -> tuple[int, int]:
    """Return the size at which the copy's pixels are as large as the reference's at `size`."""
    scales = np.linalg.norm(warp[:, :2], axis=1).clip(0.1, 4)
    return round(size[0] / scales[0]), round(size[1] / scales[1])


def unwarp(pictures: Sequence[Pixels], warp: Floats, size: tuple[int, int]) -> tuple[Floats, Bools]:
    """Map a copy's pictures onto the reference's frame, and give a mask of what they cover."""
    own = _source_size(warp, size)
    matrix = (_to_pixels(own) @ _homogeneous(warp) @ np.linalg.inv(_to_pixels(size)))[:2]
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    whole = [np.ones(WORK[::-1], np.uint8), *pictures]
    results = np.array(
        [cv2.warpAffine(shrunk(p, own), matrix, size, flags=flags) for p in whole], np.float32
    )
    return results[1:], results[0] > 0.99


def reference_picture(reference: Reference, tick: int) -> Floats | None:
    jpeg = reference.jpeg(tick)
    return _decoded(jpeg) if jpeg else None


@lru_cache(maxsize=512)
def _decoded(jpeg: bytes) -> Floats:
    return shrunk(np.asarray(Image.open(BytesIO(jpeg)).convert("L")), FINE)


def align(picture: Pixels, reference: Reference, tick: int, warp: Floats) -> Floats | None:
    """Refine `warp` until it lays the picture on a reference's frame, or return None."""
    if (target := reference_picture(reference, tick)) is None:
        return None
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
    start, correlation, size = warp, 0.0, FINE
    for blur in (2.0, 0.8):
        [own], shown = unwarp([picture], warp, size)
        first, second = (_band_pass(p[None], shown, blur)[0] for p in (target, own))
        try:
            correlation, change = cv2.findTransformECC(
                first, second, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, criteria,
                shown.astype(np.uint8), 1,
            )  # fmt: skip
        except cv2.error:  # The alignment did not converge.
            return None
        warp = (
            warp
            @ np.linalg.inv(_to_pixels(size))
            @ _homogeneous(np.asarray(change))
            @ _to_pixels(size)
        )
        if np.abs(warp - start).max() > 0.35:
            return None
    return warp if correlation >= LEAST_ALIGNMENT else None


def _band_pass(frames: Floats, shown: Bools, blur: float) -> Floats:
    """Remove the overall light, normalise the contrast, and soften hard edges such as a logo's."""
    mask = shown.astype(np.float32)
    weights = [np.maximum(cv2.GaussianBlur(mask, (0, 0), s), 1e-3) for s in (blur, 5)]
    bands = np.array(
        [
            cv2.GaussianBlur(f * mask, (0, 0), blur) / weights[0]
            - cv2.GaussianBlur(f * mask, (0, 0), 5) / weights[1]
            for f in frames
        ]
    )
    bands *= mask
    contrast = np.abs(bands).sum(axis=(1, 2), keepdims=True) / max(mask.sum(), 1)
    result: Floats = (3 * np.tanh(bands / (4 * contrast.clip(min=1.5)))).astype(np.float32)
    return result


def likely_offsets(queries: Sequence[QueryFrame], alignment: Alignment, count: int) -> list[float]:
    """Return the `count` offsets near `alignment` at which the two videos change most alike.

    A fixed camera's frames all look similar, so the frame that the index finds has the right view
    but may have any time. The copy's changes are therefore slid along the reference.
    """
    own, shown = unwarp([query.picture for query in queries], alignment.warp, GRID)
    ticks = np.array([round(query.time_s * RATE) for query in queries])
    places, rows = ticks - ticks[0], own[:, shown]
    first_tick, span = alignment.reference.first_tick, int(places[-1])
    skipped = max(alignment.tick(queries[0]) - first_tick - REACH_S * RATE, 0)
    grids = alignment.reference.grids()[skipped : skipped + 2 * REACH_S * RATE]
    frames = np.zeros((len(grids) + 2 * span, rows.shape[1]), np.float32)
    frames[span : span + len(grids)] = grids[:, shown]
    is_there, total = np.asarray(frames.any(axis=1)), np.zeros(len(grids) + span)
    frames -= frames.mean(axis=1, keepdims=True)
    lengths = np.einsum("nd,nd->n", frames, frames)
    partners = distances_between(rows, ticks / RATE).argmin(axis=1)
    pairs = sorted({(min(pair), max(pair)) for pair in enumerate(partners.tolist())})
    # `einsum` avoids BLAS, whose idle threads would take processor time from the model.
    products = np.einsum("nd,pd->np", frames, unit(np.array([rows[a] - rows[b] for a, b in pairs])))
    for column, pair in enumerate(pairs):
        a, b = (slice(places[row], places[row] + len(total)) for row in pair)
        change = lengths[a] + lengths[b] - 2 * np.einsum("nd,nd->n", frames[a], frames[b])
        correlation = (products[a, column] - products[b, column]) / np.sqrt(change.clip(min=0) + 25)
        total += np.square(correlation.clip(min=0)) * (is_there[a] & is_there[b])
    offsets = []
    for _ in range(count if len(total) else 0):
        best = int(total.argmax())
        offsets.append((best - span + first_tick + skipped - ticks[0]) / RATE)
        total[max(best - 2, 0) : best + 3] = -1
    return offsets


def agreement(
    queries: Sequence[QueryFrame], alignment: Alignment, *, is_final: bool = False
) -> Agreement:
    """Find the stretch of queries that best changes as the reference does, and score it.

    In the final test before a match, each sparse screenshot must also pass on its own.
    """
    reference = alignment.reference
    found = [
        (query, pictures)
        for query in alignment.nearest(queries)
        if (pictures := _pictures_at(reference, alignment.ticks_around(query)))
    ]
    if len(found) < 3:
        return Agreement([], [], 0)
    warped, shown = unwarp([query.picture for query, _ in found], alignment.warp, FINE)
    if shown.mean() < 0.3:
        return Agreement([], [], 0)
    own = _detail(warped, shown)
    ticks, theirs = _closest(own, [pictures for _, pictures in found], shown)
    times = np.array([query.time_s for query, _ in found])
    is_sparse = np.median(np.diff(times)) >= SPARSE_S
    changes = (less_blend if is_sparse else less_nearest)(own, theirs, times)
    moves = [_moves(change) for change in changes]
    scores = np.einsum("nd,nd->n", *(unit(_less_noise(change)) for change in changes))
    agrees = moves[0] & moves[1] & (scores >= AGREES)
    is_strict = is_final and is_sparse and agrees.sum() >= LEAST_MOMENTS
    if is_strict:
        for row in np.flatnonzero(agrees):
            agrees[row] = _share_of_moment(own[row], reference, ticks[row], shown) >= LEAST_SHARE
    # Noise changes a poor copy even in a still scene, so a miss counts only if the reference moves.
    misses = (SPARSE_MISS if is_sparse else MISS) * moves[1]
    totals = np.concatenate([[0], np.where(agrees, 1, -misses).cumsum()])
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    start = int(totals[: end + 1].argmin())
    rows = start + np.flatnonzero(agrees[start:end])
    if is_strict and len(rows) >= LEAST_MOMENTS:  # An end beyond a miss may be a chance likeness.
        rows = rows[int(rows[1] - rows[0] > 1) : len(rows) - int(rows[-1] - rows[-2] > 1)]
    score = float(scores[rows].mean()) if len(rows) else 0
    return Agreement([found[row][0] for row in rows], [ticks[row] for row in rows], score)


def _less_noise(changes: Floats) -> Floats:
    return np.asarray(changes - changes.clip(-NOISE, NOISE))


def _moves(changes: Floats) -> Bools:
    return np.asarray(np.sqrt(np.square(_less_noise(changes)).mean(axis=-1)) > LEAST_CHANGE)


def _pictures_at(reference: Reference, ticks: Iterable[int]) -> dict[int, Floats]:
    pictures = ((tick, reference_picture(reference, tick)) for tick in ticks)
    return {tick: picture for tick, picture in pictures if picture is not None}


def _detail(frames: Floats, shown: Bools) -> Floats:
    return _band_pass(frames, shown, 1.0)[:, shown]


def _closest(
    own: Floats, choices: list[dict[int, Floats]], shown: Bools
) -> tuple[list[int], Floats]:
    """Choose for each of a copy's frames the most similar of its pictures, and give their ticks."""
    pictures = {tick: picture for each in choices for tick, picture in each.items()}
    rows = dict(zip(pictures, _detail(np.array(list(pictures.values())), shown), strict=True))
    ticks = [
        min((float(np.square(rows[tick] - row).sum()), tick) for tick in each)[1]
        for row, each in zip(own, choices, strict=True)
    ]
    return ticks, np.array([rows[tick] for tick in ticks])


def _share_of_moment(own: Floats, reference: Reference, tick: int, shown: Bools) -> float:
    """Say how much a frame has of what sets this moment of the reference apart from those around.

    It is near one for a copy of that moment, and near zero for other play on the same rink. Where
    nothing moves, as between the moves of chess, there is nothing to lack, so it is one.
    """
    pictures = _pictures_at(reference, (tick + step for step in (0, *AROUND)))
    if len(pictures) < 2:
        return 0
    rows = _detail(np.array(list(pictures.values())), shown)
    [scenery] = scenery_of(rows[:1], rows[None, 1:])
    moment = rows[0] - scenery
    return (
        float(((own - scenery) * moment).sum() / np.square(moment).sum()) if _moves(moment) else 1
    )
