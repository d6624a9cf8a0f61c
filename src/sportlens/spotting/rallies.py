"""Groups a video's moments into rallies, and tells how much of their play was not seen."""

from collections.abc import Sequence

import numpy as np

from sportlens.athletes.steps import RATE
from sportlens.core.arrays import Bools, Floats, Ints
from sportlens.data.samples import name_key

PAUSE_GAPS = 3.5  # A pause of this many usual gaps between hits ends a rally.
PAUSE_S = (2.0, 8.0)
SERVE_GAPS = 1.5  # A serve starts a rally after this many. Sooner, it is another stroke.
AROUND_PLAY_S = 0.5
EDGE_S = 1.5  # A hit this near to the start or the end may belong to a rally that is cut off.
LONE_HEIGHT, LONE_SERVE_HEIGHT = 0.75, 0.55


def is_serve(label: str) -> bool:
    return "serv" in name_key(label)


def rally_numbers(times_s: Floats, serves: Sequence[bool]) -> Ints:
    """Number each moment's rally from 1. How long a pause is, is learnt from these moments."""
    gaps_s = np.diff(times_s, prepend=-np.inf)
    usual_s = float(np.median(gaps_s[gaps_s < PAUSE_S[1]])) if (gaps_s < PAUSE_S[1]).any() else 1
    is_pause = gaps_s > np.clip(PAUSE_GAPS * usual_s, *PAUSE_S)
    return np.cumsum(is_pause | (np.array(serves, bool) & (gaps_s > SERVE_GAPS * usual_s)))


def are_alone(times_s: Floats, serves: Sequence[bool]) -> Bools:
    rallies = rally_numbers(times_s, serves)
    return np.asarray(np.bincount(rallies)[rallies] == 1)


def are_in_play(
    times_s: Floats, serves: Sequence[bool], heights: Sequence[float], seen_s: tuple[float, float]
) -> Bools:
    """Tell the hits of play from a ball that is knocked back between points, which is alone.

    A lone hit counts if it is clear, and is a serve, or may be cut off, or is all that there is.
    """
    is_alone = are_alone(times_s, serves)
    is_at_edge = (times_s < seen_s[0] + EDGE_S) | (times_s > seen_s[1] - EDGE_S)
    has_cause = np.array(serves, bool) | is_at_edge | is_alone.all()
    is_clear = np.array(heights) >= np.where(serves, LONE_SERVE_HEIGHT, LONE_HEIGHT)
    is_one_clip = seen_s[1] - seen_s[0] <= 2 * EDGE_S
    return np.asarray(~is_alone | (has_cause & is_clear) | is_one_clip)


def steps_of_play(first_hit: float, last_hit: float) -> range:
    """Give the steps of a rally, from those of its first and its last hit."""
    margin = round(AROUND_PLAY_S * RATE)
    return range(max(round(first_hit) - margin, 0), round(last_hit) + margin + 1)


def lost_in_play(counts: Sequence[Ints], athletes: int = 0) -> tuple[list[int], int]:
    """Count each rally's steps at which an athlete was lost, and give the number of athletes.

    `counts` has, for each rally, the number who were followed at each of its steps. Without
    `athletes`, there are as many as were followed for the best 30% of the play.
    """
    athletes = athletes or int(np.quantile(np.concatenate(counts), 0.7, method="lower"))
    return [int((own < athletes).sum()) for own in counts], athletes
