"""Lays out the label and the tags among a network's outputs, and carries a network over to them."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from sportlens.core.arrays import Ints
from sportlens.data.samples import PLAYER, class_names, name_key
from sportlens.spotting.describing import LABEL
from sportlens.spotting.learning.excerpts import TaggedAction
from sportlens.spotting.learning.mirrors import has_mirror_twins, poses_and_mirrors
from sportlens.spotting.learning.networks import Targets
from sportlens.spotting.learning.tag_heads import Column
from sportlens.spotting.network import Weights
from sportlens.spotting.places import IDENTITY_COUNT, RALLY_COUNT
from sportlens.spotting.settings import SpotterSettings
from sportlens.spotting.spotter import Spotter

# A few tags may not show that a mirror swaps two values, but these words say so.
SIDED = re.compile(r"\b(left|right|links|rechts|gauche|droite|izquierda|derecha)", re.IGNORECASE)

Values = Mapping[str, Sequence[str]]


def columns_of(
    tags: list[TaggedAction], known: Values
) -> tuple[dict[str, Column], dict[str, Ints]]:
    """Give each tag's values too, or -1 where it has none. The `known` values come first."""
    samples, actors = [tag.sample for tag in tags], [tag.actor for tag in tags if tag.actor]
    poses = poses_and_mirrors(actors)
    across = np.array([actor.track.hips[actor.row, :1] for actor in actors])
    texts = {LABEL: [sample.label for sample in samples]}
    for name in dict.fromkeys([*known, *(name for sample in samples for name in sample.tags)]):
        texts.setdefault(name, [sample.tags.get(name, "") for sample in samples])
    values = {}
    for name, own in texts.items():
        old = {name_key(value): value for value in known.get(name, ())}
        new = (value for value in class_names(filter(None, own)) if name_key(value) not in old)
        values[name] = [*old.values(), *new]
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


def targets_of(
    tags: list[TaggedAction],
    columns: dict[str, Column],
    labels: dict[str, Ints],
    settings: SpotterSettings,
    left_handed: Collection[TaggedAction],
) -> Targets:
    taught = [(c.network, labels[name]) for name, c in columns.items() if c.network]

    def values(row: int) -> list[int]:
        places = [own.start + int(values[row]) for own, values in taught if values[row] >= 0]
        return (
            [*settings.unsure_among, *places[1:]] if places[0] == settings.unsure_class else places
        )

    return Targets(
        curves=settings.curves,
        sizes=[own.stop - own.start for own, _ in taught],
        curve={
            tag: int(labels[LABEL][row]) * (settings.curves > 1) for row, tag in enumerate(tags)
        },
        values={tag: values(row) for row, tag in enumerate(tags)},
        is_sided=settings.is_sided,
        left_handed=left_handed if settings.knows_hands else None,
        features_version=settings.features_version,
    )


def values_of(model: Spotter) -> dict[str, list[str]]:
    return {LABEL: model.classes, **model.settings.tags}


def logit_places(values: Values) -> dict[tuple[str, str], int]:
    """Give the place of each value's logit, by its tag's name and its own."""
    keys = [(name, name_key(v)) for name, own in values.items() if name != PLAYER for v in own]
    return {key: place for place, key in enumerate(keys)}


def carried_over(
    model: Spotter, columns: dict[str, Column], settings: SpotterSettings
) -> list[Weights]:
    """Give the model's networks with these outputs. Those that it has by name stay as they are."""
    old, new = (
        logit_places(values_of(model)),
        logit_places({n: c.values for n, c in columns.items()}),
    )
    before, curves = model.settings.curves, settings.curves
    size = curves + len(new) + 2 * settings.knows_hands
    copy, bias = (
        np.zeros((len(model.networks[0]["out bias"]), size), np.float32),
        np.zeros(size, np.float32),
    )
    for key in new.keys() & old.keys():
        copy[before + old[key], curves + new[key]] = 1
    for key in new.keys() - old.keys():  # A new value starts as a blend of its column's old ones.
        siblings = [before + place for (name, _), place in old.items() if name == key[0]]
        copy[siblings, curves + new[key]] = 1 / max(len(siblings), 1)
    if settings.knows_hands:
        copy[[-2, -1], [-2, -1]] = 1
    if curves == before:
        copy[range(curves), range(curves)] = 1
    else:
        bias[:curves] = -4
    return [
        own | {"out": own["out"] @ copy, "out bias": own["out bias"] @ copy + bias}
        for own in model.networks
    ]
