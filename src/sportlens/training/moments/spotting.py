"""Trains a model of moments, and scores it on moments that were held out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from sportlens.athletes.rallies import IDENTITY_COUNT, RALLY_COUNT, RALLY_GAP_S
from sportlens.athletes.steps import RATE
from sportlens.core.arrays import Floats, Ints, softmax
from sportlens.core.options import Balance
from sportlens.core.parallel import map_threads
from sportlens.core.progress import progress
from sportlens.data.samples import AROUND_MOMENT_S, PLAYER, class_names, name_key
from sportlens.evaluation.moments import Found
from sportlens.model.head import Head
from sportlens.model.spotter import (
    PEAK_STEPS,
    SpotterSettings,
    choose_moments,
    describe,
    run_networks,
)
from sportlens.networks.temporal import Weights
from sportlens.training.linear import Linear
from sportlens.training.moments.actors import choose_actors
from sportlens.training.moments.lessons import Lesson, Tag, in_folds
from sportlens.training.moments.mirrors import has_mirror_twins, poses_and_mirrors
from sportlens.training.moments.network_fitting import NetworkFitter
from sportlens.training.moments.tag_heads import Column, fit_tag_head

WHOLE_NETWORKS = 1  # it learns from everything, beside one for each fold
MOST_REPEAT_COST = 2.5
# The fewer labels the networks had, the lower their peaks are on other videos.
THRESHOLDS = (50, 120), (0.25, 0.35)  # numbers of labels, and the threshold at each
# A few tags may not show that a mirror swaps two values, but these words say so.
SIDED = re.compile(r"\b(left|right|links|rechts|gauche|droite|izquierda|derecha)", re.IGNORECASE)


@dataclass(frozen=True)
class FittedSpotter:
    classes: list[str]
    settings: SpotterSettings
    tensors: dict[str, Floats]
    head: Head
    held_out: list[tuple[Lesson, list[Found]]]
    """What was found in each lesson by a network that did not learn from it."""
    held_out_kind: str


def fit_spotter(lessons: list[Lesson], balance: Balance, seed: int) -> FittedSpotter:
    (folds, kind), idle = in_folds(lessons), [lesson for lesson in lessons if not lesson.tags]
    lessons = [lesson for fold in folds for lesson in fold]
    with threadpool_limits(1):
        choose_actors(lessons)
        tags = [tag for lesson in lessons for tag in lesson.tags if tag.actor]
        columns, labels = _columns(tags)
        networks = _fit_networks(
            folds, idle, tags, list(columns.values()), list(labels.values()), seed
        )
        classes = columns[""].values
        settings = _settings(lessons, classes, columns)

        # With one fold, the one network has seen everything, and nothing counts as held out.
        by_video = {
            (number, path): run_networks([networks[number]], tracks, is_sided=settings.is_sided)
            for number, fold in enumerate(folds)
            for path, tracks in {lesson.path: lesson.tracks for lesson in fold}.items()
        }
        curves = {each: by_video[n, each.path] for n, fold in enumerate(folds) for each in fold}
        actors = {lesson: [tag.actor for tag in lesson.tags if tag.actor] for lesson in lessons}
        features = np.array(
            [s.features for each in lessons for s in describe(actors[each], curves[each])]
        )
        numbers = np.array(
            [n for n, fold in enumerate(folds) for each in fold for _ in actors[each]]
        )
        heads = {
            name: fit_tag_head(column, features, labels[name], numbers, balance, seed)
            for name, column in columns.items()
        }

    spotted = {key: describe(choose_moments(own, settings), own) for key, own in by_video.items()}

    def found_in(lesson: Lesson, fold: int) -> list[Found]:
        found = []
        for each in spotted[fold, lesson.path]:
            if not lesson.first <= each.moment.step <= lesson.end:
                continue
            logits = {
                n: parts[fold].weight @ each.features + parts[fold].bias
                for n, (_, parts) in heads.items()
            }
            values = {
                name: columns[name].values[int(logits[name].argmax())] for name in settings.tags
            }
            found.append(Found(each.moment.step / RATE, softmax(logits[""]), values, each))
        return found

    tensors = {
        f"network {number}: {name}": value
        for number, network in enumerate(networks)
        for name, value in network.items()
    }
    for number, name in enumerate(settings.tags):
        tensors |= {
            f"tag {number} weight": heads[name][0].weight,
            f"tag {number} bias": heads[name][0].bias,
        }
    held_out = [(each, found_in(each, n)) for n, fold in enumerate(folds) for each in fold]
    return FittedSpotter(
        classes, settings, tensors, _label_head(heads[""][0]), held_out, kind if folds[1:] else ""
    )


def _columns(tags: list[Tag]) -> tuple[dict[str, Column], dict[str, Ints]]:
    """Lay out the label, which has the empty name, and the tags. Give each sample's values too."""
    samples, actors = [tag.sample for tag in tags], [tag.actor for tag in tags if tag.actor]
    poses = poses_and_mirrors(actors)
    places_across = np.array([actor.track.hips[actor.row, :1] for actor in actors])
    texts = {"": [sample.label for sample in samples]}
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
        else:
            is_sided = _names_a_side(own) or has_mirror_twins(*poses, labels[name])
            # Such a value may also depend on where the athlete stands.
            is_placed = is_sided or has_mirror_twins(places_across, -places_across, labels[name])
            regression = slice(rally, identity + IDENTITY_COUNT * is_placed)
            network = slice(start, start := start + len(own))
            columns[name] = Column(own, network, regression, is_sided)
    return columns, labels


def _names_a_side(values: list[str]) -> bool:
    return any(SIDED.search(name_key(value)) for value in values)


def _fit_networks(
    folds: list[list[Lesson]],
    idle: list[Lesson],
    tags: list[Tag],
    columns: list[Column],
    labels: list[Ints],
    seed: int,
) -> list[Weights]:
    """Fit one network without each fold, and then several on everything. All learn `idle`."""
    taught = [(c.network.start, own) for c, own in zip(columns, labels, strict=True) if c.network]
    values = {
        tag: [1 + start + int(own[row]) for start, own in taught if own[row] >= 0]
        for row, tag in enumerate(tags)
    }
    learnt = [column for column in columns if column.network]
    mirror = not any(column.is_sided for column in learnt)
    lessons = [lesson for fold in folds for lesson in fold] + idle
    fitter = NetworkFitter(lessons, values, [len(column.values) for column in learnt])
    sets = [[each for each in lessons if each not in fold] for fold in folds if folds[1:]]
    sets += [lessons] * WHOLE_NETWORKS
    with progress("Learning the moments", len(sets)) as advance:

        def fit(number: int) -> Weights:
            weights = fitter.fit(sets[number], [seed, number], mirror=mirror)
            advance(1)
            return weights

        return map_threads(fit, range(len(sets)))


def _settings(
    lessons: Sequence[Lesson], classes: list[str], columns: dict[str, Column]
) -> SpotterSettings:
    """Read from the labels how long actions last, how soon they follow, and whose turn it is."""
    acted = [[tag.actor for tag in lesson.tags if tag.actor] for lesson in lessons]
    pairs = [
        (a, b) for own in acted for a, b in pairwise(own) if b.step - a.step <= RALLY_GAP_S * RATE
    ]
    repeats = sum(a.track is b.track for a, b in pairs)
    cost = np.log((len(pairs) - repeats + 1) / (repeats + 1))
    gaps_s = [(b.step - a.step) / RATE for a, b in pairs]
    reaches: dict[str, list[float]] = {}
    for sample in (tag.sample for lesson in lessons for tag in lesson.tags):
        length_s = (sample.end_s or 0) - (sample.start_s or 0)
        reaches.setdefault(name_key(sample.label), []).append(length_s / 2 or AROUND_MOMENT_S)
    reach_s = [float(np.median(reaches[name_key(name)])) for name in classes]
    has_spans = lessons[0].tags[0].sample.time_s is None
    return SpotterSettings(
        tags={name: column.values for name, column in columns.items() if name},
        reach_s=reach_s,
        repeat_cost=float(np.clip(cost, 0, MOST_REPEAT_COST)),
        least_gap_s=0.75 * float(np.quantile(gaps_s, 0.03)) if len(gaps_s) >= 10 else 0,
        threshold=float(np.interp(sum(map(len, acted)), *THRESHOLDS)),
        is_sided=any(column.is_sided for column in columns.values()),
        peak_steps=max(PEAK_STEPS, round(min(reach_s) * RATE) * has_spans),
    )


def _label_head(linear: Linear) -> Head:
    """Its one likeness test reads the last feature, which says whether there was a moment."""
    weight = np.pad(linear.weight, [(0, 0), (0, 1)]).astype(np.float32)
    test = np.zeros((1, *weight.shape), np.float32)
    test[..., -1] = 1
    bias = linear.bias.astype(np.float32)
    return Head(weight, bias, test, 0 * bias[None], weight[:0], unit_length=False)
