"""Uses the clicks in the sound to confirm hits, and to time them.

The sound counts only as far as its clicks keep time with the swings, at one lag. So silence, music,
commentary and the next table change nothing.
"""

from collections.abc import Sequence

import numpy as np

from sportlens.core.arrays import Floats

LAGS_S = np.arange(-0.1, 0.3001, 0.01)
IN_STEP_SHARE, IN_STEP_S = 0.85, 0.04  # Most files have their sound in step with the picture.
SWING_ERROR_S = 0.08  # The deviation of a swing's time from that of its hit.
HEARD_SHARE = 0.9  # of the hits make a click
# For each decibel, a click is likelier to be a hit. A racket sounds higher than a bounce does.
RISE_TRUST, PITCH_TRUST = 0.1, 0.12
DENSITY_S = 3.0  # A click is weighed against those within this long to each side.
BEFORE_S, NEAR_CLICKS = 0.4, 20  # A swing is held against so many clicks, from so long before it.
LEAST_LOG_ODDS = 0.5
TRUST = 0.7  # The clicks' evidence is not as independent as it is taken to be.


def listen(times_s: Floats, heights: Sequence[float], onsets: Floats) -> tuple[Floats, Floats]:
    """Give each swing's time as heard, and the log odds that the sound adds to it."""
    unheard = times_s, np.zeros(len(times_s))
    if not (len(times_s) and len(onsets)):
        return unheard
    clicks_s, (_, rises, _, pitches, _) = onsets[:, 0], (onsets - np.median(onsets, axis=0)).T
    weights = np.exp((RISE_TRUST * rises + PITCH_TRUST * pitches).clip(-2, 2))
    sums = np.append(0, weights.cumsum())
    around_s = np.clip([times_s - DENSITY_S, times_s + DENSITY_S], clicks_s[0], clicks_s[-1] + 1e-6)
    first, end = np.searchsorted(clicks_s, around_s)
    density = (sums[end] - sums[first] + 1) / np.ptp(around_s, axis=0).clip(min=DENSITY_S)
    near = np.searchsorted(clicks_s, times_s - BEFORE_S)[:, None] + np.arange(NEAR_CLICKS)
    near_s, shares = (
        np.append(clicks_s, np.inf).take(near, mode="clip"),
        weights.take(near, mode="clip"),
    )
    # For each lag, swing and click: how much likelier that click is if the swing is a hit.
    errors_s = near_s - times_s[:, None] - LAGS_S[:, None, None]
    fits = _bell(errors_s, SWING_ERROR_S) * shares / density[:, None]
    ratios = 1 - HEARD_SHARE + HEARD_SHARE * fits.sum(axis=2)
    sure = np.array(heights).clip(max=0.9)
    prior = IN_STEP_SHARE * _bell(LAGS_S, IN_STEP_S) + (1 - IN_STEP_SHARE) / np.ptp(LAGS_S)
    scores = np.log(1 - sure + sure * ratios).sum(axis=1) + np.log(prior / prior.sum())
    if np.logaddexp.reduce(scores) < LEAST_LOG_ODDS:
        return unheard
    best = int(scores.argmax())
    is_heard = fits[best].max(axis=1) > 2 * (1 - HEARD_SHARE)
    heard_s = np.where(
        is_heard, times_s + errors_s[best, range(len(times_s)), fits[best].argmax(axis=1)], times_s
    )
    return heard_s, TRUST * np.log(ratios[best])


def _bell(values: Floats, deviation: float) -> Floats:
    return np.asarray(np.exp(-0.5 * (values / deviation) ** 2) / (deviation * np.sqrt(2 * np.pi)))
