"""Fits a spotter's networks and heads, and tries them on moments that were held out."""

import re
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from sportlens.core.arrays import Ints
from sportlens.core.options import Balance
from sportlens.core.parallel import map_threads
from sportlens.core.progress import progress
from sportlens.data.samples import PLAYER, class_names, name_key
from sportlens.spotting.curves import run_networks
from sportlens.spotting.decoding import choose_moments
from sportlens.spotting.describing import LABEL, Heads, Spotted, described, moment_features
from sportlens.spotting.learning.actors import choose_actors
from sportlens.spotting.learning.lessons import Lesson, Tag, in_folds
from sportlens.spotting.learning.mirrors import has_mirror_twins, poses_and_mirrors
from sportlens.spotting.learning.networks import NetworkFitter, Targets
from sportlens.spotting.learning.tag_heads import Column, fit_tag_head
from sportlens.spotting.learning.timing import timing_of
from sportlens.spotting.network import Weights
from sportlens.spotting.places import IDENTITY_COUNT, RALLY_COUNT
from sportlens.spotting.settings import SpotterSettings

# A few tags may not show that a mirror swaps two values, but these words say so.
SIDED = re.compile(r"\b(left|right|links|rechts|gauche|droite|izquierda|derecha)", re.IGNORECASE)


@dataclass(frozen=True)
class Fitted:
    classes: list[str]
    settings: SpotterSettings
    networks: list[Weights]
    heads: Heads
    held_out: list[dict[Lesson, list[Spotted]]]
    """For each fold, what was found in its lessons by a network that did not learn from them."""
    held_out_kind: str
    """What the folds are made of. It is empty if there was too little for two."""


def fit_spotter(lessons: list[Lesson], balance: Balance, seed: int) -> Fitted:
    (folds, kind), idle = in_folds(lessons), [lesson for lesson in lessons if not lesson.tags]
    lessons = [lesson for fold in folds for lesson in fold]
    with threadpool_limits(1):
        choose_actors(lessons)
        tags = [tag for lesson in lessons for tag in lesson.tags if tag.actor]
        columns, labels = _columns(tags)
        learnt = {
            "tags": {name: column.values for name, column in columns.items() if name != LABEL},
            "is_sided": any(column.is_sided for column in columns.values()),
        }
        settings = timing_of(lessons, columns[LABEL].values).model_copy(update=learnt)
        fitter = NetworkFitter(lessons + idle, _targets(tags, columns, labels, settings))
        # One network learns without each fold, and one from everything. All learn the idle lessons.
        sets = [[each for each in lessons if each not in fold] for fold in folds if folds[1:]]
        with progress("Learning the moments", len(sets) + 1) as advance:

            def fit(number: int) -> Weights:
                weights = fitter.fit([*sets, lessons][number] + idle, [seed, number])
                advance(1)
                return weights

            networks = map_threads(fit, range(len(sets) + 1))

        # With one fold, the one network has seen everything, and nothing counts as held out.
        numbers = {lesson: number for number, fold in enumerate(folds) for lesson in fold}
        curves = {
            each: run_networks([networks[n]], each.tracks, settings) for each, n in numbers.items()
        }
        actors = {lesson: [tag.actor for tag in lesson.tags if tag.actor] for lesson in lessons}
        features = np.array(
            [row for each in lessons for row in moment_features(actors[each], curves[each])]
        )
        fold_of = np.array([numbers[lesson] for lesson in lessons for _ in actors[lesson]])
        heads = {
            name: fit_tag_head(column, features, labels[name], fold_of, balance, seed)
            for name, column in columns.items()
        }

    def found_in(lesson: Lesson) -> list[Spotted]:
        own = {
            name: (p[numbers[lesson]].weight, p[numbers[lesson]].bias)
            for name, (_, p) in heads.items()
        }
        peaks = choose_moments(curves[lesson], lesson.record, settings)
        found = described(peaks, curves[lesson], lesson.record, settings, own)
        return [
            each for each in found if lesson.first <= each.time_s * lesson.record.rate <= lesson.end
        ]

    whole = {name: (head.weight, head.bias) for name, (head, _) in heads.items()}
    held_out = [{lesson: found_in(lesson) for lesson in fold} for fold in folds]
    return Fitted(
        columns[LABEL].values, settings, networks, whole, held_out, kind * bool(folds[1:])
    )


def _columns(tags: list[Tag]) -> tuple[dict[str, Column], dict[str, Ints]]:
    """Lay out the label and the tags. Give each sample's values too, or -1 where it has none."""
    samples, actors = [tag.sample for tag in tags], [tag.actor for tag in tags if tag.actor]
    poses = poses_and_mirrors(actors)
    across = np.array([actor.track.hips[actor.row, :1] for actor in actors])
    texts = {LABEL: [sample.label for sample in samples]}
    for name in dict.fromkeys(name for sample in samples for name in sample.tags):
        texts[name] = [sample.tags.get(name, "") for sample in samples]
    values = {name: class_names(filter(None, own)) for name, own in texts.items()}
    rally = sum(len(own) for name, own in values.items() if name != PLAYER)
    identity, start = rally + RALLY_COUNT, 0
    columns, labels = {}, {}
    for name, own in values.items():
        places = {name_key(value): place for place, value in enumerate(own)}
        labels[name] = np.array([places.get(name_key(text), -1) for text in texts[name]])
        if name == PLAYER:
            columns[name] = Column(own, None, slice(identity, identity + IDENTITY_COUNT))
            continue
        names_a_side = any(SIDED.search(name_key(value)) for value in own)
        is_sided = names_a_side or has_mirror_twins(*poses, labels[name])
        # Such a value may also depend on where the athlete stands.
        is_placed = is_sided or has_mirror_twins(across, -across, labels[name])
        regression = slice(rally, identity + IDENTITY_COUNT * is_placed)
        columns[name] = Column(own, slice(start, start := start + len(own)), regression, is_sided)
    return columns, labels


def _targets(
    tags: list[Tag], columns: dict[str, Column], labels: dict[str, Ints], settings: SpotterSettings
) -> Targets:
    taught = [(c.network, labels[name]) for name, c in columns.items() if c.network]
    return Targets(
        curves=settings.curves,
        sizes=[own.stop - own.start for own, _ in taught],
        curve={
            tag: int(labels[LABEL][row]) * (settings.curves > 1) for row, tag in enumerate(tags)
        },
        values={
            tag: [own.start + int(values[row]) for own, values in taught if values[row] >= 0]
            for row, tag in enumerate(tags)
        },
        is_sided=settings.is_sided,
    )
