"""Works out which athlete each tag is about.

The first guess is the athlete whose hand moves fastest. It is right more often than not, and that
is enough to learn from: how an actor looks beside a bystander, whether athletes take turns, and
where each named player stands. Each round's excerpts improve the next round's guesses.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats, Ints, log_softmax, softmax
from sportlens.data.samples import PLAYER, name_key
from sportlens.spotting.curves import run_networks
from sportlens.spotting.features import pose_sequence, swing
from sportlens.spotting.learning.excerpts import Excerpt, TaggedAction
from sportlens.spotting.places import RALLY_GAP_S, Moment, identity_features, stance
from sportlens.spotting.spotter import Spotter

ROUNDS = 6
OFFSETS = np.array([-4, -2, 0, 2, 4])
PARTS = 5  # each tag is judged by what was learnt from the other parts
SWING_TRUST, LOOKS_TRUST, PLAYER_TRUST = 1.5, 2.0, 2.0


def choose_actors(excerpts: list[Excerpt], adviser: Spotter | None = None) -> None:
    """Set the `actor` of every tag that has a candidate. An `adviser` helps the first guess."""
    tags = [(tag, excerpt.tracks) for excerpt in excerpts for tag in excerpt.tags if tag.candidates]
    pairs = [(moment, tracks) for tag, tracks in tags for moment in tag.candidates]
    owners = np.repeat(np.arange(len(tags)), [len(tag.candidates) for tag, _ in tags])
    looks, swings = map(np.array, zip(*(_looks(*pair) for pair in pairs), strict=True))
    identities = np.array([identity_features(*pair) for pair in pairs])
    players = np.array([name_key(tag.sample.tags.get(PLAYER, "")) for tag, _ in tags])[owners]
    rows = np.split(np.arange(len(owners)), np.flatnonzero(np.diff(owners)) + 1)
    first_guess = SWING_TRUST * np.log(swings + 0.01)
    if adviser:
        first_guess += [p for excerpt in excerpts for p in _advice(excerpt, adviser)]
    evidence = first_guess
    repeat = 0.5
    for _ in range(ROUNDS):
        shares, repeat = _with_turns(
            [tag for tag, _ in tags], [evidence[own] for own in rows], repeat
        )
        targets = np.concatenate([each - each.mean() for each in shares])
        evidence = first_guess / 2 + LOOKS_TRUST * _held_out_fit(looks, targets, owners)
        for player in set(players.tolist()) - {""}:
            own = players == player
            evidence[own] += PLAYER_TRUST * _held_out_fit(
                identities[own], targets[own], owners[own]
            )
    for (tag, _), each in zip(tags, shares, strict=True):
        tag.actor = tag.candidates[int(each.argmax())]


def left_handed_tags(excerpts: Sequence[Excerpt], judge: Spotter) -> set[TaggedAction]:
    found = set()
    for excerpt in excerpts:
        curves = run_networks(judge.networks, excerpt.tracks, judge.settings)
        found |= {t for t in excerpt.tags if t.actor and curves[t.actor.track].is_left_handed}
    return found


def _advice(excerpt: Excerpt, adviser: Spotter) -> list[float]:
    """Give the log probability that a model sees an action, at each candidate."""
    curves = run_networks(adviser.networks[:1], excerpt.tracks, adviser.settings)
    return [
        float(np.log(curves[m.track].probabilities[max(m.row - 2, 0) : m.row + 3].max() + 0.05))
        for tag in excerpt.tags
        for m in tag.candidates
    ]


def _looks(moment: Moment, tracks: list[Track]) -> tuple[Floats, float]:
    """Describe the pose about a moment, alike for either hand, and give the hand's top speed."""
    step = moment.track.first + moment.row
    part = moment.track.between(step - 2 * RATE, step + 2 * RATE)
    rows = np.clip(step - part.first + OFFSETS, 0, len(part) - 1)
    own, mirrored = (pose_sequence(each, 1)[rows].ravel() for each in (part, part.mirrored()))
    fastest = float(swing(part)[rows[1] : rows[-2] + 1].max())
    return np.concatenate(
        [own + mirrored, abs(own - mirrored), 6 * stance(moment, tracks)]
    ), fastest


def _held_out_fit(features: Floats, targets: Floats, owners: Ints) -> Floats:
    """Predict the targets by ridge regression, from how each candidate differs from the others."""
    _, numbers, counts = np.unique(owners, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), features.shape[1]))
    np.add.at(means, numbers, features / counts[numbers, None])
    rows = features - means[numbers]
    rows /= max(float(np.square(rows).sum(axis=1).mean()) ** 0.5, 1e-6)
    predicted = np.zeros(len(rows))
    for part in range(PARTS):
        fit = np.flatnonzero(numbers % PARTS != part)[:2000]
        square = rows[fit] @ rows[fit].T + 2 * np.eye(len(fit))
        held_out = numbers % PARTS == part
        predicted[held_out] = rows[held_out] @ (rows[fit].T @ np.linalg.solve(square, targets[fit]))
    return 3 * predicted


def _with_turns(
    tags: list[TaggedAction], evidence: list[Floats], repeat: float
) -> tuple[list[Floats], float]:
    """Give each candidate's probability, when one athlete acts twice in a row with odds `repeat`.

    This is the forward-backward algorithm. It also gives those odds as they now appear.
    """
    sames, links = [], []
    for before, after in pairwise(tags):
        same = np.array([[a.track is b.track for b in after.candidates] for a in before.candidates])
        is_linked = before.sample.path == after.sample.path and bool(same.any())
        is_linked &= abs(after.step - before.step) <= RALLY_GAP_S * RATE
        sames.append(same if is_linked and same.size > 1 else None)
        links.append(np.where(same, repeat, 1 - repeat) if is_linked else np.ones(same.shape))
    own = [np.exp(log_softmax(each)) for each in evidence]
    forward = [own[0]]
    backward: list[Floats] = [np.ones(len(own[-1]))]
    for link, each in zip(links, own[1:], strict=True):
        forward.append(softmax(np.log(forward[-1] @ link * each + 1e-30)))
    for link, each in zip(links[::-1], own[:0:-1], strict=True):
        backward.insert(0, softmax(np.log(link @ (each * backward[0]) + 1e-30)))
    joints = [
        forward[n][:, None] * links[n] * own[n + 1] * backward[n + 1] for n in range(len(links))
    ]
    repeats = [j[s].sum() / j.sum() for j, s in zip(joints, sames, strict=True) if s is not None]
    shares: list[Floats] = [a * b / (a @ b) for a, b in zip(forward, backward, strict=True)]
    return shares, float((sum(repeats) + 1) / (len(repeats) + 2))
