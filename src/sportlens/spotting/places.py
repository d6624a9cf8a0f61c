"""Describes a moment by the acting athlete's pose and place, and by the moments next to it.

What a stroke is called often depends less on the swing than on where it was played from, how long
the answer took, and where that was played from. No court is known: places are measured from where
an athlete usually stands, towards the other athletes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sportlens.athletes.joints import NOSE, WRISTS
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track, tracks_between
from sportlens.core.arrays import Floats
from sportlens.data.samples import SIDES

USUAL_STEPS = 8 * RATE  # an athlete's usual place is the mean over this long to each side
RALLY_GAP_S = 3.0  # moments further apart do not answer each other
SIDE_ON = 0.38
PLACE_OFFSETS = (-8, 0, 6)
STANCE_COUNT = 2 * len(PLACE_OFFSETS) + 2
RALLY_COUNT, IDENTITY_COUNT = 3 * STANCE_COUNT + 4, 9
NO_MOMENT_BEFORE = 2 * STANCE_COUNT + 2  # This feature is 2 after a pause, and else 0.
FEATURE_COUNT = RALLY_COUNT + IDENTITY_COUNT


@dataclass(frozen=True, eq=False)
class Moment:
    step: float
    track: Track
    curve: int = 0
    """Which of the networks' curves has its peak here."""

    @property
    def row(self) -> int:
        """The place of the moment's step within its track."""
        return min(max(round(self.step) - self.track.first, 0), len(self.track) - 1)


def _ground(track: Track) -> Floats:
    return np.asarray((track.feet + track.hips) / 2 - track.camera)


def others_about(moment: Moment, tracks: Sequence[Track], reach: int) -> list[Track]:
    step = moment.track.first + moment.row
    present = [t for t in tracks if t is not moment.track and t.first - RATE <= step < t.end + RATE]
    return tracks_between(present, step - reach, step + reach + 1)


def side_of(moment: Moment, tracks: Sequence[Track]) -> str | None:
    """Say where the athlete stands beside the others: near, far, left or right. Alone, nowhere."""
    step = moment.track.first + moment.row
    if not (others := [each for each in tracks if others_about(moment, [each], RATE)]):
        return None
    everyone = [t.between(step - USUAL_STEPS, step + USUAL_STEPS) for t in (moment.track, *others)]
    places = np.array([[*t.feet.mean(axis=0), np.log(t.sides.mean())] for t in everyone])
    across, down, size = np.ptp(places, axis=0)
    # From the side of the court, the players are about equally large and stand at one height.
    is_side_on = down + 0.5 * size < SIDE_ON * across
    along = places[:, 0] if is_side_on else places[:, 1] + 0.5 * places[:, 2]
    order = np.sort(along)
    widest = len(order) // 2 - 1 if len(order) % 2 == 0 else int(np.diff(order).argmax())
    return SIDES[2 * int(is_side_on) + int(along[0] > order[widest])]


def stance(moment: Moment, tracks: Sequence[Track]) -> Floats:
    """Say how far forward and sideways the athlete is about the moment, and how high the hands."""
    track, row = moment.track, moment.row
    own = track.between(track.first + row - USUAL_STEPS, track.first + row + USUAL_STEPS)
    usual, side = _ground(own).mean(axis=0), float(np.median(own.sides))
    near = np.clip(track.first + row - own.first + np.array(PLACE_OFFSETS), 0, len(own) - 1)
    moves = _ground(own)[near] - usual
    forward, aside = np.zeros(len(near)), np.linalg.norm(moves, axis=1) / side
    if others := others_about(moment, tracks, USUAL_STEPS):
        way = np.mean([_ground(other).mean(axis=0) for other in others], axis=0) - usual
        length = max(float(np.linalg.norm(way)), side)
        # A far athlete's steps towards the camera shrink with the square of their size.
        shrinking = (1 + np.mean([np.median(other.sides) for other in others]) / side) / 2
        forward = 6 * shrinking**2 * moves @ way / length**2
        aside = np.abs(moves @ [way[1], -way[0]]) / length / side
    about = track.joints[max(row - 2, 0) : row + 2, :, 1]
    hands = (about[:, [NOSE]] - about[:, WRISTS]).max(axis=1) / side
    return np.array([*forward, *(2 * aside), 8 * hands.max(), 8 * hands.mean()]).clip(-3, 3)


def rally_features(moments: Sequence[Moment], tracks: Sequence[Track]) -> Floats:
    """Describe each of one video's moments, which are in the order of time."""
    stances = [stance(moment, tracks) for moment in moments]

    def neighbour(number: int, other: int) -> list[float]:
        inside = 0 <= other < len(moments)
        gap_s = abs(moments[other].step - moments[number].step) / RATE if inside else np.inf
        if gap_s > RALLY_GAP_S:
            return [2.0, *np.zeros(1 + len(stances[number]))]
        return [0, 3 * np.log(max(gap_s, 0.2) / 0.9), *stances[other]]

    rows = [[*own, *neighbour(n, n + 1), *neighbour(n, n - 1)] for n, own in enumerate(stances)]
    return np.array(rows, np.float32)


def identity_features(moment: Moment, tracks: Sequence[Track]) -> Floats:
    """Say where the athlete stands beside the others, and what they wear, to tell who it is."""
    step = moment.track.first + moment.row
    own, beside = moment.track.between(step - RATE, step + RATE), np.zeros(3)
    place = np.array([*own.hips.mean(axis=0), np.log(np.median(own.sides))])
    if others := others_about(moment, tracks, RATE):
        theirs = [[*t.hips.mean(axis=0), np.log(np.median(t.sides))] for t in others]
        beside = np.tanh((place - np.mean(theirs, axis=0)) * [2, 8, 3])
    return np.array([*(2 * beside), *(place * [1, 3, 1]), *(3 * own.colours[0])], np.float32)
