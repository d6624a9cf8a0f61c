"""Finds the one frame rate that stands for a video, whose header may be vague or wrong."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from sportlens.media.video import Video

CAMERA_RATES = sorted(
    [Fraction(rate) for rate in (24, 25, 30, 48, 50, 60, 90, 100, 120, 200, 240)]
    + [Fraction(1000 * rate, 1001) for rate in (24, 30, 48, 60, 120, 240)]
)
MEASURED_FRAMES = 25
SLOWEST_CAMERA = 22.0
USUAL_RATE = Fraction(30)


def true_rate(video: Video, time_s: float) -> Fraction:
    """Give the stated rate, unless the frames from that time on come at another.

    Where frames are uneven, FFmpeg states a rate that fits all their times, such as 600 or 1,000.
    """
    stated = _tidied(video.rate)
    measured = _measured(video.times_from(min(time_s, video.duration_s - 1), MEASURED_FRAMES))
    if measured is None or abs(measured / stated - 1) < 0.1:
        return stated
    if measured < min(float(stated), SLOWEST_CAMERA):  # A screen recording rests, for example.
        return stated if stated <= 60 else USUAL_RATE
    return _camera_rate(measured, within=0.05) or Fraction(max(round(measured), 1))


def _tidied(rate: Fraction) -> Fraction:
    """Undo a header's rounding, as in 2997/100 or 19001/317."""
    if rate.denominator in (1, 1001):
        return rate
    return _camera_rate(float(rate), within=0.02) or rate.limit_denominator(100) or rate


def _camera_rate(rate: float, within: float) -> Fraction | None:
    nearest = min(CAMERA_RATES, key=lambda each: abs(each - rate))
    return nearest if abs(nearest / rate - 1) < within else None


def _measured(times_s: Sequence[float]) -> float | None:
    """Average the gaps between frames, leaving out those in which a frame was dropped."""
    gaps = np.diff(np.unique(times_s))
    if len(gaps) < 3:
        return None
    return 1 / float(gaps[gaps < 1.75 * np.quantile(gaps, 0.25)].mean())
