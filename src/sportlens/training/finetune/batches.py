"""Cuts an epoch into batches, and brings each to the device, ready to train on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from sportlens.core.arrays import Floats, Ints
from sportlens.core.errors import TrainingError
from sportlens.media.clips import Source
from sportlens.training.balancing import Phase
from sportlens.training.finetune.augment import augment, draw
from sportlens.training.finetune.classifier import TrainableClassifier
from sportlens.training.finetune.erasing import distracted
from sportlens.training.finetune.processes import World
from sportlens.training.finetune.transfers import to_device
from sportlens.training.recipe import Augmentation, Recipe, TrainingStep


@dataclass(frozen=True)
class Examples:
    sources: list[Source]
    labels: Ints
    scores: Floats | None = None
    """A teacher's score for each class, learnt in place of `labels`."""


@dataclass(frozen=True)
class Batch:
    """This process's share of a batch of `size` samples, on the device."""

    pixels: Tensor
    blended: Tensor | None
    """The same clips with a still frame laid over them, for background erasing."""
    targets: Tensor
    size: int
    seed: int


@dataclass(frozen=True)
class BatchSource:
    classifier: TrainableClassifier
    examples: Examples
    recipe: Recipe
    world: World

    def loaded(
        self, step: TrainingStep, phase: Phase, batches: list[Ints], rng: np.random.Generator
    ) -> Iterator[Batch]:
        """Yield this process's share of each batch, augmented."""
        examples, world, settings = self.examples, self.world, self.recipe.augmentation
        if self.classifier.preprocessing.frames and not settings.flip_clips:
            settings = settings.model_copy(
                update={"flip_horizontal": False, "flip_vertical": False}
            )
        erasing = self.recipe.background_erasing
        erases = erasing.alpha and step.layers == "all"  # A frozen backbone cannot learn from it.
        targets = examples.labels if examples.scores is None else examples.scores
        changed = phase.is_copy | (not settings.copies_only and settings != Augmentation())
        first_seed = int(rng.integers(2**62))
        places = rng.spawn(1)[0].random((len(phase.rows), 2))  # of the crops

        def load(batch: Ints) -> tuple[Ints, Tensor]:
            share = batch[world.rank :: world.size]
            sources = [examples.sources[row] for row in phase.rows[share]]
            return share, self.classifier.load(sources, places[share].tolist())

        for index, (share, images) in enumerate(self.classifier.loaded_ahead(load, batches)):
            pixels = to_device(images, world.device).float()
            if len(chosen := np.flatnonzero(changed[share])):
                rows = to_device(chosen, world.device)
                pixels[rows] = augment(pixels[rows], draw(settings, len(chosen), rng))
            blended = distracted(pixels, erasing, rng) if erases else None
            truth = to_device(targets[phase.rows[share]], world.device)
            yield Batch(pixels, blended, truth, len(batches[index]), first_seed + index)


def split_into_batches(order: Ints, batch_size: int, processes: int) -> list[Ints]:
    """Cut `order` into batches. A last one that is too short joins the one before.

    It is too short if it has one image, or fewer than there are processes.
    """
    cuts = list(range(batch_size, len(order), batch_size))
    if cuts and len(order) - cuts[-1] < min(max(2, processes), batch_size):
        cuts.pop()
    batches = np.split(order, cuts)
    if len(batches[0]) < processes:
        raise TrainingError(f"a batch of {len(batches[0])} is too few for {processes} processes")
    return batches
