"""Decides which samples each stage of a recipe trains and validates on."""

import numpy as np

from sportlens.core.arrays import Bools
from sportlens.core.cache import digest
from sportlens.core.errors import DataError
from sportlens.core.messages import counted, note
from sportlens.data.dataset import Dataset, concatenate
from sportlens.data.samples import class_indices, class_names
from sportlens.data.splits import lookalikes_of, with_validation
from sportlens.training.finetune.batches import Examples
from sportlens.training.finetune.trainer import StagePlan
from sportlens.training.recipe import Recipe, Stage


def labelled_plan(name: str, data: Dataset, stage: Stage, recipe: Recipe) -> StagePlan:
    """Plan a stage on `data`, which has train and val splits as `with_validation` gives them."""
    train, validation = data.where(data.in_split("train")), data.where(data.in_split("val"))
    classes = class_names(sample.label for sample in train.samples)
    parts = [examples_of(part, classes) for part in (train, validation)]
    content = digest(*train.digests, *validation.digests, *(p.labels.tobytes() for p in parts))
    balance = stage.balance or recipe.balance
    counts = np.bincount(parts[0].labels)
    # The offset is fitted on the validation samples, so they must show a large and a smaller class.
    can_fit = len(set(counts[parts[1].labels])) > 1
    offset_counts = counts if recipe.rare_class_offset and balance != "none" and can_fit else None
    return StagePlan(
        name, classes, parts[0], parts[1], balance, stage.steps, content, offset_counts
    )


def examples_of(data: Dataset, classes: list[str]) -> Examples:
    return Examples([s.source for s in data.samples], class_indices(data.samples, classes))


def without_leaks(bridge: Dataset, held_out: Dataset, notes: list[str]) -> Dataset:
    """Return `bridge` without any copies of the target's validation or test images."""
    if bridge.unreadable:
        count = counted(len(bridge.unreadable), "unreadable file")
        note(notes, f"Left out {count} of {bridge.name}, such as {bridge.unreadable[0]}")
    both = concatenate([bridge, held_out])
    is_held_out: Bools = np.arange(len(both)) >= len(bridge)
    leaks = lookalikes_of(both, is_held_out)[: len(bridge)]
    if leaks.any():
        note(
            notes,
            f"Left out {counted(leaks.sum(), bridge.noun)} of {bridge.name} for copying the "
            f"target's validation or test data, such as {bridge.samples[leaks.argmax()]}.",
        )
    return bridge.where(~leaks)


def bridge_data(bridge: Dataset, held_out: Dataset, seed: int, notes: list[str]) -> Dataset:
    data = without_leaks(bridge.where(~bridge.in_split("test")), held_out, notes)
    if len(class_names(s.label for s in data.samples if s.split == "train")) < 2:
        raise DataError(
            f"{bridge.name}: a bridge needs training {bridge.noun}s of two classes, "
            f"other than copies of the target's validation and test {bridge.noun}s"
        )
    return with_validation(data, seed)
