"""Groups a video's moments into rallies, and tells how much of their play was not seen."""

from collections.abc import Sequence

import numpy as np

from sportlens.athletes.steps import RATE
from sportlens.core.arrays import Floats, Ints

PAUSE_GAPS = 3.0  # A pause of this many usual gaps between hits ends a rally.
PAUSE_S = (2.0, 8.0)
SERVE_GAPS = 1.5  # A serve starts a rally after this many. Sooner, it is another stroke.
AROUND_PLAY_S = 0.5


def rally_numbers(times_s: Floats, is_serve: Sequence[bool]) -> Ints:
    """Number each moment's rally from 1. How long a pause is, is learnt from these moments."""
    gaps_s = np.diff(times_s, prepend=-np.inf)
    usual_s = float(np.median(gaps_s[gaps_s < PAUSE_S[1]])) if (gaps_s < PAUSE_S[1]).any() else 1
    is_pause = gaps_s > np.clip(PAUSE_GAPS * usual_s, *PAUSE_S)
    return np.cumsum(is_pause | (np.array(is_serve, bool) & (gaps_s > SERVE_GAPS * usual_s)))


def lost_in_play(counts: Ints, steps: Floats, rallies: Ints, athletes: int) -> tuple[float, int]:
    """Give the share of the play in which an athlete was lost, and how many athletes there are.

    `counts` has the number who were followed at each step, and `steps` the moments. Without
    `athletes`, there are as many as were seen for a good part of the play.
    """
    is_play, margin = np.zeros(len(counts), bool), AROUND_PLAY_S * RATE
    for own in np.split(steps, np.flatnonzero(np.diff(rallies)) + 1):
        is_play[max(round(own[0] - margin), 0) : round(own[-1] + margin) + 1] = True
    athletes = athletes or int(np.quantile(counts[is_play], 0.7, method="lower"))
    return float((counts[is_play] < athletes).mean()), athletes
