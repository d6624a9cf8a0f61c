"""Runs a spotter's networks over tracks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats
from sportlens.spotting import network
from sportlens.spotting.features import pose_sequence, side_by_side
from sportlens.spotting.settings import SpotterSettings

RIGHT_HANDED = 2.0  # the log odds before any swing is seen
SWING_TRUST = 0.2
_BLAS = ThreadpoolController()


@dataclass(frozen=True)
class Curves:
    """What the networks say for each of one track's T steps."""

    probabilities: Floats
    """T x curves: the probability of an action, or of each class where each has a curve."""
    logits: Floats
    """The logits of the label's and then the tags' values, if there is an action."""
    is_left_handed: bool = False


def run_networks(
    networks: Sequence[network.Weights], tracks: Sequence[Track], settings: SpotterSettings
) -> dict[Track, Curves]:
    """Average the networks over the tracks and their mirror images, which name no sided value."""
    if not tracks:
        return {}
    firsts, count = [track.first for track in tracks], settings.curves
    steps = np.arange(min(firsts), max(track.end for track in tracks), dtype=float)
    both = []
    for own in (tracks, [track.mirrored() for track in tracks]):
        sequences = [pose_sequence(track, settings.features_version) for track in own]
        both.append(side_by_side(firsts, sequences, steps))
    rows = _shared_rows(tracks)
    inputs, present = (
        np.einsum("la,ba...->bl...", rows, np.stack(each)) for each in zip(*both, strict=True)
    )
    with _BLAS.limit(limits=1):  # These matrices are too small to gain from threads.
        outputs = np.concatenate([network.forward(w, inputs, present).outputs for w in networks])
    outputs[..., :count] = expit(outputs[..., :count])
    if settings.is_sided:
        own_side = 1 if count == 1 else 0
        outputs[1::2, ..., own_side:] = outputs[::2, ..., own_side:]
    means, found = outputs.reshape(-1, 2, *outputs.shape[1:]).mean(axis=0), {}
    for track, row in zip(tracks, rows.argmax(axis=0), strict=True):
        plain, mirrored = means[:, row, track.first - min(firsts) : track.end - min(firsts)]
        probabilities = (plain + mirrored)[:, :count] / 2
        right = _right_handed(probabilities, plain, mirrored) if settings.knows_hands else 0.5
        logits = (right * plain + (1 - right) * mirrored)[:, count:]
        found[track] = Curves(
            probabilities, logits[:, : -2 if settings.knows_hands else None], right < 0.5
        )
    return found


def _right_handed(probabilities: Floats, plain: Floats, mirrored: Floats) -> float:
    """Give the probability that an athlete plays with the right hand, from all their swings."""
    log_odds = (plain[:, -2] - plain[:, -1] - mirrored[:, -2] + mirrored[:, -1]).clip(-4, 4)
    return float(expit(RIGHT_HANDED + SWING_TRUST * np.square(probabilities[:, 0]) @ log_odds))


def _shared_rows(tracks: Sequence[Track]) -> Floats:
    """Let tracks that lie far apart in time share a row, as a matrix of rows x tracks."""
    ends: list[int] = []
    rows = np.zeros((len(tracks), len(tracks)), np.float32)
    for number in np.argsort([track.first for track in tracks]):
        free = (
            n for n, end in enumerate(ends) if end + sum(network.DILATIONS) < tracks[number].first
        )
        if (row := next(free, len(ends))) == len(ends):
            ends.append(0)
        ends[row], rows[row, number] = tracks[number].end, 1
    return rows[: len(ends)]
