"""Goes on from a model of moments with a table of corrections, and keeps what it had right.

The model's own answers stand in for the tags that the table lacks, and its weights are held near
to where they were.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from sportlens.athletes.record import Record
from sportlens.core.errors import DataError
from sportlens.core.messages import listed
from sportlens.data.moments import EDGE_S, middle_s, tagged_stretches
from sportlens.data.samples import AROUND_MOMENT_S, PLAYER, Sample, name_key
from sportlens.spotting.curves import run_networks
from sportlens.spotting.describing import LABEL, Heads, Spotted, moment_features
from sportlens.spotting.learning.actors import choose_actors, left_handed_tags
from sportlens.spotting.learning.columns import (
    carried_over,
    columns_of,
    logit_places,
    targets_of,
    values_of,
)
from sportlens.spotting.learning.excerpts import Excerpt, TaggedAction, excerpts_of
from sportlens.spotting.learning.fitting import Fitted, fit_each
from sportlens.spotting.learning.networks import NetworkFitter
from sportlens.spotting.learning.players import players_in
from sportlens.spotting.learning.tag_heads import Column, adjusted_head
from sportlens.spotting.network import Weights
from sportlens.spotting.places import FEATURE_COUNT
from sportlens.spotting.scoring import matched
from sportlens.spotting.spotter import Spotter

SAME_S = 0.3  # A tag this near to one of the model's moments takes its place.
AROUND_S = 20.0  # The model's own answers are kept for this long before and after the tags.
WHOLE_SHARE, WHOLE_COUNT = 0.7, 4  # Tags that repeat so many of its moments leave none out.
KEPT_SHARE = 0.6  # of the weights' change. All of it would overdo the corrections on other videos.
OWN_WEIGHT = 0.4  # One of the model's own answers counts this much beside a correction.


@dataclass(frozen=True)
class Corrected:
    """One video's corrections, beside the model's own moments that they leave standing."""

    path: Path
    record: Record
    stretches: Sequence[tuple[float, float]]
    tags: list[Sample]
    false: list[Sample]
    standing: dict[Sample, Spotted]

    @classmethod
    def of(
        cls,
        model: Spotter,
        path: Path,
        record: Record,
        stretches: Sequence[tuple[float, float]],
        tags: list[Sample],
        rejected: list[Sample],
    ) -> "Corrected":
        found = {
            Sample(path, model.classes[m.scores.argmax()], time_s=m.time_s, tags=m.tags): m
            for m in model.spot([record], str(path)).moments
            if any(first <= m.time_s <= end for first, end in stretches)
        }
        taken = {m for _, m in matched([*tags, *rejected], [*found.values()], SAME_S)}
        false = list(rejected)
        for first, end in tagged_stretches(tags, record.end / record.rate):
            inside = {s: m for s, m in found.items() if first <= m.time_s <= end}
            if len(taken & {*inside.values()}) >= max(WHOLE_SHARE * len(inside), WHOLE_COUNT):
                false += [sample for sample, moment in inside.items() if moment not in taken]
        standing = {s: m for s, m in found.items() if m not in taken and s not in false}
        return cls(path, record, stretches, tags, false, standing)

    def excerpts(self, unsure: Sequence[Sample]) -> list[Excerpt]:
        """A false moment gets a short excerpt of its own, so that it is seen often."""
        every = [*self.tags, *self.standing]
        excerpts = excerpts_of(self.path, every, unsure, self.record, self.stretches)
        for tag in (tag for excerpt in excerpts for tag in excerpt.tags):
            if own := self.standing.get(tag.sample):
                tag.candidates = [m for m in tag.candidates if m.track.athlete == own.athlete]
                tag.weight = OWN_WEIGHT
        edges = [(middle_s(s) - EDGE_S, middle_s(s) + EDGE_S) for s in self.false]
        return excerpts + excerpts_of(self.path, [], [*every, *unsure], self.record, edges)

    def judged(self, model: Spotter) -> tuple[Excerpt, list[Spotted]]:
        """Give the table's own tags as one excerpt, and what a model finds about them."""
        tags = [TaggedAction(sample, []) for sample in self.tags]
        excerpt = Excerpt(self.path, self.record, 0, self.record.end, tags, [*self.standing])
        found = model.spot([self.record], str(self.path)).moments
        return excerpt, [m for m in found if any(a <= m.time_s <= b for a, b in self.stretches)]

    def right(self, model: Spotter) -> tuple[int, int]:
        """Count the corrections that a model follows, and the standing moments that it has."""
        found = model.spot([self.record], str(self.path)).moments

        def labelled(samples: Sequence[Sample]) -> int:
            pairs = matched(samples, found, SAME_S)
            return sum(
                name_key(model.classes[m.scores.argmax()]) == name_key(s.label) for s, m in pairs
            )

        gone = len(self.false) - len(matched(self.false, found, SAME_S))
        return labelled(self.tags) + gone, labelled([*self.standing])


def go_on(model: Spotter, excerpts: list[Excerpt], seed: int) -> Fitted:
    with threadpool_limits(1):
        choose_actors(excerpts, model)
        tags = [tag for excerpt in excerpts for tag in excerpt.tags if tag.actor]
        columns, labels = columns_of(tags, values_of(model))
        classes, old = columns[LABEL].values, model.settings
        if (new := classes[len(model.classes) :]) and old.curves > 1:
            raise DataError(
                f"the model's classes have a fixed timing, so it cannot add {listed(new)}. "
                "Train a new model on all of the tables."
            )
        learnt = {
            "tags": {name: column.values for name, column in columns.items() if name != LABEL},
            "reach_s": [*old.reach_s, *[AROUND_MOMENT_S] * len(new)],
            "is_sided": old.is_sided
            or any(columns[name].is_sided for name in _grown(model, columns)),
        }
        if PLAYER in _grown(model, columns):
            learnt |= players_in(excerpts, columns[PLAYER].values)
            learnt["kits"] = [*old.kits, *learnt["kits"]] * (learnt["players"] == "kits")  # type: ignore[misc]
        learnt["knows_hands"] = old.knows_hands and not learnt["is_sided"]
        settings, left_handed = old.model_copy(update=learnt), left_handed_tags(excerpts, model)
        fitter = NetworkFitter(excerpts, targets_of(tags, columns, labels, settings, left_handed))
        starts = carried_over(model, columns, settings)
        tuned = fit_each(fitter, [(excerpts, start) for start in starts], seed)
        networks: list[Weights] = [
            {name: start[name] + KEPT_SHARE * (own[name] - start[name]) for name in own}
            for start, own in zip(starts, tuned, strict=True)
        ]
        features = np.array(
            [
                row
                for each in excerpts
                for row in moment_features(
                    [tag.actor for tag in each.tags if tag.actor],
                    run_networks(networks, each.tracks, settings),
                )
            ]
        )
        if settings.unsure_class is not None:
            labels[LABEL][labels[LABEL] == settings.unsure_class] = -1
        weights = np.array([tag.weight for tag in tags])
        heads = {
            name: adjusted_head(*head, features, labels[name], weights)
            for name, head in _carried_heads(model, columns).items()
        }
    return Fitted(classes, settings, networks, heads, [], "")


def _grown(model: Spotter, columns: dict[str, Column]) -> list[str]:
    """Name the columns that have gained a value."""
    known = values_of(model)
    return [name for name, c in columns.items() if len(c.values) > len(known.get(name, ()))]


def _carried_heads(model: Spotter, columns: dict[str, Column]) -> Heads:
    """A new value goes by its own logit, and is otherwise like the average of the old ones."""
    old, new = (
        logit_places(values_of(model)),
        logit_places({n: c.values for n, c in columns.items()}),
    )
    places = [*(new[key] for key in old), *range(len(new), len(new) + FEATURE_COUNT)]
    heads = {}
    for name, column in columns.items():
        weight = np.zeros((len(column.values), len(new) + FEATURE_COUNT), np.float32)
        bias, count, trust = np.zeros(len(weight), np.float32), 0, 1.0
        if name in model.heads:
            count = len(model.heads[name][1])
            weight[:count, places], bias[:count] = model.heads[name]
            weight[count:, len(new) :] = np.median(weight[:count, len(new) :], axis=0)
            bias[count:] = np.median(bias[:count])
            trust = float(weight[0, column.network.start]) if column.network else 0
        if column.network:
            weight[count:, column.network] = trust * np.eye(len(weight))[count:]
        heads[name] = weight, bias
    return heads


def around(tags: Sequence[Sample], length_s: float) -> list[tuple[float, float]]:
    """Give the stretches of a video in which the model's own answers are kept."""
    padded = (
        replace(
            s, time_s=None, start_s=max(middle_s(s) - AROUND_S, 0), end_s=middle_s(s) + AROUND_S
        )
        for s in tags
    )
    return [(first, min(end, length_s)) for first, end in tagged_stretches([*padded], length_s)]
