"""Fits a spotter's networks and heads, and tries them on moments that were held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from sportlens.core.options import Balance
from sportlens.core.parallel import map_threads
from sportlens.core.progress import progress
from sportlens.data.samples import PLAYER
from sportlens.spotting.curves import run_networks
from sportlens.spotting.decoding import choose_moments
from sportlens.spotting.describing import LABEL, Heads, Spotted, described, moment_features
from sportlens.spotting.learning.actors import choose_actors, left_handed_tags
from sportlens.spotting.learning.columns import carried_over, columns_of, targets_of
from sportlens.spotting.learning.excerpts import Excerpt, in_folds
from sportlens.spotting.learning.networks import NetworkFitter
from sportlens.spotting.learning.players import players_in
from sportlens.spotting.learning.tag_heads import fit_tag_head
from sportlens.spotting.learning.timing import has_lone_moments, timing_of
from sportlens.spotting.network import Weights
from sportlens.spotting.settings import SpotterSettings
from sportlens.spotting.spotter import Spotter

# What the built-in model knows of other footage is worth more than a few held-out tags can show.
CLEARLY_BETTER = 1.05


@dataclass(frozen=True)
class Fitted:
    classes: list[str]
    settings: SpotterSettings
    networks: list[Weights]
    heads: Heads
    held_out: list[dict[Excerpt, list[Spotted]]]
    """For each fold, what was found in its excerpts by a network that did not learn from them."""
    held_out_kind: str
    """What the folds are made of. It is empty if there was too little for two."""


def fit_spotter(
    excerpts: list[Excerpt], balance: Balance, seed: int, start: Spotter | None
) -> Fitted:
    """The networks go on from those of `start`, if that does better on held-out tags."""
    (folds, kind), idle = in_folds(excerpts), [excerpt for excerpt in excerpts if not excerpt.tags]
    excerpts = [excerpt for fold in folds for excerpt in fold]
    with threadpool_limits(1):
        choose_actors(excerpts, start)
        tags = [tag for excerpt in excerpts for tag in excerpt.tags if tag.actor]
        columns, labels = columns_of(tags, {})
        learnt = {
            "tags": {name: column.values for name, column in columns.items() if name != LABEL},
            "is_sided": any(column.is_sided for column in columns.values()),
        }
        if PLAYER in columns:
            learnt |= players_in(excerpts, columns[PLAYER].values)
        settings = timing_of(excerpts, columns[LABEL].values).model_copy(update=learnt)
        if start and start.settings.knows_hands and settings.curves == 1 and not settings.is_sided:
            settings = settings.model_copy(update={"knows_hands": True})
        left_handed = left_handed_tags(excerpts, start) if start else ()
        targets = targets_of(tags, columns, labels, settings, left_handed)
        if any(len(excerpt.tracks) == 1 for excerpt in idle):  # A swing alone is no stroke here.
            targets = replace(targets, alone_share=0)
        fitter = NetworkFitter(excerpts + idle, targets)
        # One network learns without each fold, and one from all. Each learns the idle excerpts.
        sets = [[each for each in excerpts if each not in fold] for fold in folds if folds[1:]]
        starts = carried_over(start, columns, settings) if start else []
        networks, is_tuned = _fit_networks(
            fitter, [own + idle for own in (*sets, excerpts)], folds[0], starts, seed
        )
        if start and is_tuned:  # It has seen quicker exchanges than a few tags show.
            inherited = {
                "has_rallies": start.settings.has_rallies and not has_lone_moments(excerpts),
                "least_gap_s": min(settings.least_gap_s, start.settings.least_gap_s),
            }
            settings = settings.model_copy(update=inherited)

        # With one fold, the one network has seen everything, and nothing counts as held out.
        numbers = {excerpt: number for number, fold in enumerate(folds) for excerpt in fold}
        curves = {
            each: run_networks([networks[n]], each.tracks, settings) for each, n in numbers.items()
        }
        actors = {excerpt: [tag.actor for tag in excerpt.tags if tag.actor] for excerpt in excerpts}
        features = np.array(
            [row for each in excerpts for row in moment_features(actors[each], curves[each])]
        )
        fold_of = np.array([numbers[excerpt] for excerpt in excerpts for _ in actors[excerpt]])
        heads = {
            name: fit_tag_head(column, features, labels[name], fold_of, balance, seed)
            for name, column in columns.items()
        }

    def found_in(excerpt: Excerpt) -> list[Spotted]:
        own = {
            name: (p[numbers[excerpt]].weight, p[numbers[excerpt]].bias)
            for name, (_, p) in heads.items()
        }
        peaks = choose_moments(curves[excerpt], excerpt.record, settings)
        found = described(peaks, curves[excerpt], excerpt.record, settings, own)
        return [
            each
            for each in found
            if excerpt.first <= each.time_s * excerpt.record.rate <= excerpt.end
        ]

    whole = {name: (head.weight, head.bias) for name, (head, _) in heads.items()}
    held_out = [{excerpt: found_in(excerpt) for excerpt in fold} for fold in folds]
    return Fitted(
        columns[LABEL].values, settings, networks, whole, held_out, kind * bool(folds[1:])
    )


def _fit_networks(
    fitter: NetworkFitter,
    sets: list[list[Excerpt]],
    held_out: list[Excerpt],
    starts: list[Weights],
    seed: int,
) -> tuple[list[Weights], bool]:
    """Fit a network to each set, from `starts` or from nothing, and say whether it was the former.

    The first set is learnt both ways, and the excerpts that it lacks decide.
    """
    if not starts:
        return fit_each(fitter, [(own, None) for own in sets], seed), False
    tuned, fresh = fit_each(fitter, [(sets[0], starts[0]), (sets[0], None)], seed)
    is_better = fitter.error(tuned, held_out) <= CLEARLY_BETTER * fitter.error(fresh, held_out)
    rest = [(own, starts[n % len(starts)] if is_better else None) for n, own in enumerate(sets)]
    return [tuned if is_better else fresh, *fit_each(fitter, rest[1:], seed + 1)], is_better


def fit_each(
    fitter: NetworkFitter, jobs: Sequence[tuple[list[Excerpt], Weights | None]], seed: int
) -> list[Weights]:
    """Fit a network to each job's excerpts, from its weights if it has any."""
    with progress("Learning the moments", len(jobs)) as advance:

        def fit(number: int) -> Weights:
            weights = fitter.fit(jobs[number][0], [seed, number], jobs[number][1])
            advance(1)
            return weights

        return map_threads(fit, range(len(jobs)))
