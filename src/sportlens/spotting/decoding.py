"""Reads moments off the networks' curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.special import expit

from sportlens.athletes.record import Record
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats
from sportlens.spotting.curves import Curves
from sportlens.spotting.listening import listen
from sportlens.spotting.phases import phases_in
from sportlens.spotting.places import RALLY_GAP_S, Moment, side_of
from sportlens.spotting.settings import SpotterSettings

END_STEPS = 2  # a peak this near to a track's end is the rise to an action that is not seen
LEAST_PEAK = 0.03
TOO_SOON_COST = 3.0
WITHIN_RALLY = 0.15  # the threshold there


@dataclass(frozen=True)
class Peak:
    moment: Moment
    height: float
    side: str | None = None


def choose_moments(
    curves: dict[Track, Curves], record: Record, settings: SpotterSettings
) -> list[Peak]:
    """Give the peaks that are taken for moments, in the order of time."""
    tracks, peaks = list(curves), []
    for track, own in curves.items():
        if settings.order:
            found = phases_in(track, own.probabilities, record, settings)
        else:
            found = _peaks(track, own.probabilities, settings)
        peaks += [Peak(moment, height, side_of(moment, tracks)) for moment, height in found]
    if settings.listens:
        peaks = _heard(peaks, record)
    peaks.sort(key=lambda peak: peak.moment.step)
    if settings.order:
        return peaks
    if settings.close_pairs:
        return _with_close_pairs(peaks, settings)
    if not settings.has_rallies:
        return _in_turns(peaks, settings, settings.threshold)
    return _trimmed(_in_turns(peaks, settings, WITHIN_RALLY), settings.threshold)


def _peaks(track: Track, curves: Floats, settings: SpotterSettings) -> list[tuple[Moment, float]]:
    reach, found = settings.peak_steps, []
    for number, curve in enumerate(curves.T):
        padded = np.pad(curve, reach, constant_values=-1)
        highest = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1).argmax(axis=1)
        is_peak = (highest == reach) & (curve >= LEAST_PEAK)
        is_peak[-END_STEPS:] = False
        for row in np.flatnonzero(is_peak).tolist():
            about = np.arange(max(row - 2, 0), min(row + 3, len(curve)))
            step = track.first + float(np.average(about, weights=curve[about] ** 2))
            found.append((Moment(step, track, number), float(curve[row])))
    return found


def _heard(peaks: Sequence[Peak], record: Record) -> list[Peak]:
    times_s = np.array([peak.moment.step for peak in peaks]) / record.rate
    heard_s, gains = listen(times_s, [peak.height for peak in peaks], record.onsets)
    return [
        Peak(
            replace(peak.moment, step=time_s * record.rate),
            float(expit(log_odds(peak.height) + gain)),
            peak.side,
        )
        for peak, time_s, gain in zip(peaks, heard_s.tolist(), gains, strict=True)
    ]


def _in_turns(peaks: Sequence[Peak], settings: SpotterSettings, threshold: float) -> list[Peak]:
    """Choose the peaks that together are likeliest, given how the labelled athletes took turns."""
    totals: list[tuple[float, int]] = []  # the best sum that ends with each peak, and its way
    settled, best_settled = 0, (0.0, -1)  # peaks that are too early to bear on the next
    for number, peak in enumerate(peaks):
        while peaks[settled].moment.step < peak.moment.step - RALLY_GAP_S * RATE:
            best_settled, settled = max(best_settled, (totals[settled][0], settled)), settled + 1
        ways = [
            (totals[before][0] - _cost(peaks[before], peak, settings), before)
            for before in range(settled, number)
        ]
        total, before = max([best_settled, *ways])
        totals.append((total + log_odds(peak.height) - log_odds(threshold), before))
    _, number = max([(0.0, -1), *((total, number) for number, (total, _) in enumerate(totals))])
    chosen = []
    while number >= 0:
        chosen.append(peaks[number])
        number = totals[number][1]
    return chosen[::-1]


def _trimmed(peaks: Sequence[Peak], threshold: float) -> list[Peak]:
    """Keep a low peak only within a rally, where there are clear ones before and after it."""
    steps = np.array([peak.moment.step for peak in peaks])
    clear = np.array([-np.inf, *steps[[peak.height >= threshold for peak in peaks]], np.inf])
    before, after = (
        clear[np.searchsorted(clear, steps, "right") - 1],
        clear[np.searchsorted(clear, steps)],
    )
    return list(compress(peaks, np.maximum(steps - before, after - steps) <= RALLY_GAP_S * RATE))


def _cost(before: Peak, after: Peak, settings: SpotterSettings) -> float:
    """Someone who is alone in view has nobody to take turns with."""
    is_too_soon = (after.moment.step - before.moment.step) / RATE < settings.least_gap_s
    is_repeat = bool(after.side) and (
        before.side == after.side or before.moment.track is after.moment.track
    )
    return settings.repeat_cost * is_repeat + TOO_SOON_COST * is_too_soon


def _with_close_pairs(peaks: Sequence[Peak], settings: SpotterSettings) -> list[Peak]:
    """Keep each high peak, unless a higher one of a class that excludes it is near."""
    high = [peak for peak in peaks if peak.height >= settings.threshold]

    def excludes(other: Peak, peak: Peak) -> bool:
        one, two = other.moment, peak.moment
        is_near = one.track is two.track and abs(one.step - two.step) <= settings.peak_steps
        pair = min(one.curve, two.curve), max(one.curve, two.curve)
        return is_near and other.height > peak.height and pair not in settings.close_pairs

    return [peak for peak in high if not any(excludes(other, peak) for other in high)]


def log_odds(probability: float) -> float:
    return float(np.log(max(probability, 1e-4) / max(1 - probability, 1e-4)))
