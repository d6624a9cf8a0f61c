"""Reads from the labels how long actions last, how they follow each other, and whose turn it is."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sportlens.athletes.steps import RATE
from sportlens.data.samples import AROUND_MOMENT_S, class_indices
from sportlens.spotting.learning.excerpts import Excerpt, TaggedAction
from sportlens.spotting.places import RALLY_GAP_S, side_of
from sportlens.spotting.rallies import are_alone, is_serve
from sportlens.spotting.settings import SpotterSettings

MOST_REPEAT_COST = 2.5
# The fewer labels the networks had, the lower their peaks are on other videos.
THRESHOLDS = (50, 120), (0.25, 0.35)  # numbers of labels, and the threshold at each
IN_ORDER = 0.9  # So many pairs of tags must keep to an order, for it to count as fixed.
LEAST_RUNS = 3
LONE_SHARE = 0.03
CLOSE_SHARE = 0.2  # of the rarer class's tags must lie close to the other's


def timing_of(excerpts: Sequence[Excerpt], classes: list[str]) -> SpotterSettings:
    acted = [[tag for tag in excerpt.tags if tag.actor] for excerpt in excerpts]
    tags = [tag for own in acted for tag in own]
    label = dict(zip(tags, class_indices((t.sample for t in tags), classes).tolist(), strict=True))
    lengths_s = np.array([(t.sample.end_s or 0) - (t.sample.start_s or 0) for t in tags])
    reaches_s, labels = (
        np.where(lengths_s, lengths_s / 2, AROUND_MOMENT_S),
        np.array([*label.values()]),
    )
    reach_s = [float(np.median(reaches_s[labels == number])) for number in range(len(classes))]
    sides = {t: side_of(t.actor, each.tracks) for each in excerpts for t in each.tags if t.actor}
    pairs = [pair for own in acted for pair in pairwise(own)]
    answers = [(a, b) for a, b in pairs if _gap_s(a, b) <= RALLY_GAP_S]
    repeats = [sides[a] == sides[b] for a, b in answers if sides[b]]
    cost = np.log((len(repeats) - sum(repeats) + 1) / (sum(repeats) + 1))
    gaps_s = [_gap_s(a, b) for a, b in answers]
    peak_steps = max(
        SpotterSettings().peak_steps, round(min(reach_s) * RATE) * bool(lengths_s.any())
    )
    counts = Counter(len(tag.candidates) for tag in tags).most_common(1)[0]
    timing = _order(pairs, label, len(classes)) or {"close_pairs": _close(pairs, label, peak_steps)}
    return SpotterSettings(
        reach_s=reach_s,
        repeat_cost=float(np.clip(cost, 0, MOST_REPEAT_COST)),
        least_gap_s=0.75 * float(np.quantile(gaps_s, 0.03)) if len(gaps_s) >= 10 else 0,
        threshold=float(np.interp(len(tags), *THRESHOLDS)),
        peak_steps=peak_steps,
        listens=not (lengths_s.any() or any(timing.values())),
        athletes=counts[0] * (counts[1] >= 0.7 * len(tags)),
        **timing,
    )


def has_lone_moments(excerpts: Sequence[Excerpt]) -> bool:
    """Tell whether more than a few tags are no serve, and have no other in their rally."""
    marks = []
    for excerpt in excerpts:
        serves = np.array([is_serve(tag.sample.label) for tag in excerpt.tags])
        times_s = np.array([tag.step for tag in excerpt.tags]) / RATE
        marks += (are_alone(times_s, serves.tolist()) & ~serves).tolist()
    return bool(np.mean(marks) > LONE_SHARE)


def _gap_s(before: TaggedAction, after: TaggedAction) -> float:
    return (after.step - before.step) / RATE


def _is_one_athlete(before: TaggedAction, after: TaggedAction) -> bool:
    return bool(
        before.actor and after.actor and before.actor.track.athlete == after.actor.track.athlete
    )


def _order(
    pairs: list[tuple[TaggedAction, TaggedAction]], label: dict[TaggedAction, int], count: int
) -> dict[str, Any]:
    """Find an order that nearly all tags keep to, with a pause before each new run through it."""
    gaps_s = defaultdict(list)
    for before, after in pairs:
        gaps_s[label[before], label[after]].append(_gap_s(before, after))
    heirs = dict(sorted(gaps_s, key=lambda pair: len(gaps_s[pair])))  # The commonest comes last.
    for first in range(count if count > 1 else 0):
        order = [first]
        while len(order) < count and heirs.get(order[-1], first) not in order:
            order.append(heirs[order[-1]])
        inner, again = (
            [gaps_s[pair] for pair in pairwise(order)],
            gaps_s.get((order[-1], first), []),
        )
        if len(order) < count or min(map(len, inner)) < LEAST_RUNS:
            continue
        is_kept = sum(map(len, inner)) + len(again) >= IN_ORDER * len(pairs)
        has_pauses = not again or np.median(again) > 1.5 * max(map(np.median, inner))
        within = [_is_one_athlete(a, b) for a, b in pairs if label[b] != first]
        if is_kept and has_pauses and np.mean(within) >= 0.7:
            return {"order": order, "longest_gaps_s": [2 * max(own) + 0.1 for own in inner]}
    return {}


def _close(
    pairs: list[tuple[TaggedAction, TaggedAction]], label: dict[TaggedAction, int], steps: int
) -> list[tuple[int, int]]:
    near = (
        pair for pair in pairs if pair[1].step - pair[0].step <= steps and _is_one_athlete(*pair)
    )
    close = Counter((min(label[a], label[b]), max(label[a], label[b])) for a, b in near)
    sizes = Counter(label.values())
    return [
        (a, b)
        for (a, b), count in sorted(close.items())
        if a != b and count >= max(LEAST_RUNS, CLOSE_SHARE * min(sizes[a], sizes[b]))
    ]
