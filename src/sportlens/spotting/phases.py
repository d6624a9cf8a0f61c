"""Finds classes that follow each other in a fixed order, as the phases of a swing do."""

import numpy as np
from scipy.interpolate import CubicSpline

from sportlens.athletes.record import Record
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats, Ints
from sportlens.spotting.features import smoothed
from sportlens.spotting.places import Moment
from sportlens.spotting.settings import SpotterSettings

LEAST_TYPICAL = 0.07  # A run of phases counts if their typical probability is at least this.
FLOOR = 1e-3
SMOOTHING_STEPS = 0.9  # The middle of a broad, uneven peak is right more often than its top.
CUT_OFF = 0.03  # A phase that is less likely, at a track's start or end, is not in the video.
MOST_FRAMES_A_STEP = 8


def phases_in(
    track: Track, curves: Floats, record: Record, settings: SpotterSettings
) -> list[tuple[Moment, float]]:
    """Give each phase of each run through the order, at a frame of the video, with its height."""
    per_step = record.frame_rate / record.rate
    per_step /= np.ceil(per_step / MOST_FRAMES_A_STEP)
    steps = np.arange(np.ceil(track.first * per_step), (track.end - 1) * per_step + 1e-6) / per_step
    logs = np.log(smoothed(curves[:, settings.order], SMOOTHING_STEPS) + FLOOR)
    scores = CubicSpline(np.arange(track.first, track.end), logs)(steps).T
    reaches = [max(round(gap_s * RATE * per_step), 1) for gap_s in settings.longest_gaps_s]
    found, stretches = [], [(0, len(steps))]
    while stretches:
        first, end = stretches.pop()
        if end - first < len(scores):
            continue
        frames = first + _best_run(scores[:, first:end], reaches)
        heights = np.exp(scores[np.arange(len(scores)), frames]).clip(max=1)
        is_inside = np.minimum(frames, len(steps) - 1 - frames) >= len(scores)
        seen = is_inside | (heights >= CUT_OFF)
        if 2 * seen.sum() < len(seen) or np.log(heights[seen]).mean() < np.log(LEAST_TYPICAL):
            continue
        found += [
            (Moment(float(steps[frames[n]]), track, settings.order[n]), float(heights[n]))
            for n in np.flatnonzero(seen)
        ]
        stretches += [(first, frames[0]), (frames[-1] + 1, end)]
    return found


def _best_run(scores: Floats, reaches: list[int]) -> Ints:
    """Give the frame of each phase, such that they rise and their scores' sum is the highest."""
    totals, ways, count = scores[0], [], scores.shape[1]
    for own, reach in zip(scores[1:], reaches, strict=True):
        reach = min(reach, count)
        padded = np.pad(totals, (reach, 0), constant_values=-np.inf)[:-1]
        earlier = np.lib.stride_tricks.sliding_window_view(padded, reach)
        ways.append(np.arange(count) - reach + earlier.argmax(axis=1))
        totals = own + earlier.max(axis=1)
    frames = [int(totals.argmax())]
    for way in reversed(ways):
        frames.append(int(way[frames[-1]]))
    return np.array(frames[::-1])
