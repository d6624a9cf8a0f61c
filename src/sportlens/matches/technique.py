"""Measures how each player plays each stroke: the mean of the angles, and what is typical."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from sportlens.athletes.angles import ANGLE_NAMES
from sportlens.core.arrays import Floats
from sportlens.matches.figures import NOBODY, Indices, MatchFigures
from sportlens.matches.observations import Observations
from sportlens.outputs.motions import CONTACT, OFFSETS, Motion
from sportlens.spotting.built_in import strokes
from sportlens.spotting.curves import run_networks

ANGLES = ("elbow", "shoulder", "trunk", "knee")
SWING = abs(OFFSETS) <= 5  # The steps by which a stroke is judged typical.
LEAST_RANKED = 3  # Of fewer strokes, none is more typical than another.
LEAST_SPREAD = 5.0  # degrees; an angle that hardly varies must not decide what is typical
JUDGED = 15  # So many of a player's strokes tell their playing arm.
UNSEEN_MISS = 2.0

_built_in_model = cache(strokes)


@dataclass(frozen=True, eq=False)
class Technique:
    """One player's strokes of one kind. The arrays are `OFFSETS` x `ANGLES`, in degrees."""

    player: str
    label: str
    arm: str
    """The elbow, the shoulder and the knee are those of this side."""
    strokes: Indices
    """Those that were measured, from the most typical to the least."""
    mean: Floats
    spread: Floats
    """The standard deviation. Both are NaN where under half of the strokes show the angle."""

    @property
    def is_ranked(self) -> bool:
        return len(self.strokes) >= LEAST_RANKED

    def at_contact(self) -> list[str]:
        return [
            "not seen"
            if np.isnan(mean)
            else f"{mean:.0f}°" + f" ± {spread:.0f}" * bool(self.strokes[1:])
            for mean, spread in zip(self.mean[CONTACT], self.spread[CONTACT], strict=True)
        ]


def playing_arm(motions: Iterable[Motion]) -> str:
    """The built-in model judges the swings around some strokes, and most of those decide."""
    tracks, model = [motion.track for motion in motions], _built_in_model()
    votes = [
        run_networks(model.networks, [track], model.settings)[track].is_left_handed
        for track in tracks[:: len(tracks) // JUDGED + 1]
    ]
    return "left" if 2 * sum(votes) > len(votes) else "right"


def angles_on(arm: str, motion: Motion) -> Floats:
    names = (name if name in ANGLE_NAMES else f"{arm}_{name}" for name in ANGLES)
    return motion.angles[:, list(map(ANGLE_NAMES.index, names))]


def techniques(match: MatchFigures, observations: Observations) -> list[Technique]:
    """Where a table names no players, the athletes are kept apart by their sides."""
    groups: dict[str, dict[str, dict[int, Motion]]] = {player: {} for player in match.players}
    for index, motion in enumerate(observations.motions):
        if motion:
            who = match.who[index]
            who = (observations.strokes[index].side or who) if match.players == [NOBODY] else who
            groups.setdefault(who, {}).setdefault(match.label_of(index), {})[index] = motion
    found = []
    for player, labels in groups.items():
        motions = (motion for own in labels.values() for motion in own.values())
        # A swing with phases often takes both hands, so everyone is measured on one side.
        arm = playing_arm(filter(None, observations.motions) if match.phases else motions)
        for label in filter(labels.__contains__, match.labels):
            angles = np.array([angles_on(arm, motion) for motion in labels[label].values()])
            found.append(_technique(player, label, arm, list(labels[label]), angles))
    return found


def _technique(player: str, label: str, arm: str, own: Sequence[int], angles: Floats) -> Technique:
    is_known = 2 * np.isfinite(angles).sum(axis=0) >= len(angles)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All may be NaN.
        mean = np.where(is_known, np.nanmean(angles, axis=0), np.nan)
        spread = np.where(is_known, np.nan_to_num(np.nanstd(angles, axis=0, ddof=1)), np.nan)
    misses = np.square((angles - mean) / np.maximum(spread, LEAST_SPREAD))[:, SWING]
    # An angle that was not seen counts as a clear miss, so that the most typical stroke shows it.
    distances = np.nan_to_num(misses, nan=UNSEEN_MISS).mean(axis=(1, 2))
    ranked = [own[row] for row in np.argsort(distances, kind="stable")]
    return Technique(player, label, arm, ranked, mean, spread)
