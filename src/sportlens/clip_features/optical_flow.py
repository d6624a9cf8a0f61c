"""Optical flow, summarised by direction, place and time."""

import cv2
import numpy as np

from sportlens.core.arrays import Floats, Pixels, unit

FLOW_SIDE = 112
DIRECTIONS = 4  # right, down, left and up
SLICES = 4


def flow(first: Pixels, second: Pixels) -> Floats:
    """Measure how many pixels each point moves in each direction, as H x W x `DIRECTIONS`."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(0)  # a racket is a few pixels wide
    finder.setPatchStride(4)
    finder.setVariationalRefinementIterations(2)
    grey = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (first, second))
    vectors = finder.calc(*grey, None)  # type: ignore[call-overload]
    squares = np.square(vectors)
    along = vectors * squares / (squares[..., :1] + squares[..., 1:] + 1e-6)
    return np.concatenate([along, -along], axis=2).clip(min=0)


def cells(maps: Floats, count: int) -> Floats:
    """Average ... x H x W x `DIRECTIONS` over `count` x `count` cells."""
    flat = maps.reshape(-1, *maps.shape[-3:])
    small = [cv2.resize(one, (count, count), interpolation=cv2.INTER_AREA) for one in flat]
    return np.reshape(small, (*maps.shape[:-3], count * count, DIRECTIONS))


def cell_weights(side: int, count: int) -> Floats:
    """Give the `count` x `side` matrix that does along one axis what `cells` does."""
    rows = cv2.resize(np.eye(side, dtype=np.float32), (side, count), interpolation=cv2.INTER_AREA)
    return np.asarray(rows, np.float32)


def slices(values: Floats, count: int = SLICES) -> Floats:
    """Average athletes x moments x ... over `count` slices of time."""
    result: Floats = np.einsum("st,mt...->ms...", slice_weights(values.shape[1], count), values)
    return result


def slice_weights(moments: int, count: int) -> Floats:
    """The slices overlap, so a stroke that comes a little early or late looks much the same."""
    times, middles = ((np.arange(each) + 0.5) / each for each in (moments, count))
    weights = np.exp(-0.5 * ((times - middles[:, None]) * count / 0.55) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def by_place(flows: Floats, count: int) -> Floats:
    """Sum up which way things move in each cell and slice. Weak movement counts nearly as much."""
    amounts = slices(cells(flows, count))
    totals = amounts.sum(axis=-1, keepdims=True)
    result: Floats = np.sqrt(amounts / (totals + 0.3 * totals.mean() + 1e-4))
    return result


def course(flows: Floats) -> Floats:
    """Sum up the direction in each slice, and which direction follows which, at any place."""
    amounts = flows.mean(axis=(2, 3))
    directions = np.sqrt(amounts / (amounts.sum(axis=2, keepdims=True) + 1e-4))
    turns = [
        np.einsum("mta,mtb->mab", directions[:, :-gap], directions[:, gap:]) / directions.shape[1]
        for gap in (1, 3)
    ]
    parts = [
        slices(directions),
        unit(np.sqrt(slices(amounts)).reshape(len(flows), -1)),
        *(2 * (turn - turn.transpose(0, 2, 1)) for turn in turns),
    ]
    return np.concatenate([part.ravel() for part in parts])
