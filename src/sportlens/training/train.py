"""Trains a model by any recipe, and writes its folder and its report."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sportlens.core.errors import DataError, OutputError, TrainingError, UsageError
from sportlens.core.messages import counted, listed, log, note
from sportlens.core.options import Balance, PathLike, Precision, Runtime, several
from sportlens.core.pages import check_report
from sportlens.core.parallel import launch_number, map_threads
from sportlens.core.storage import Scratch
from sportlens.data.dataset import Dataset, DataSource, read_together, scan
from sportlens.data.gaps import NO_ACTION, gap_samples
from sportlens.data.labels import Labels, read_labels
from sportlens.data.samples import PLAYER, Sample, class_indices, class_names, name_key
from sportlens.evaluation.attributes import Attributes, AttributeSource, read_attributes
from sportlens.evaluation.evaluate import score_split
from sportlens.evaluation.history import StageHistory
from sportlens.evaluation.report import write_report
from sportlens.evaluation.results import Evaluation
from sportlens.evaluation.unchecked import not_held_out
from sportlens.media.clips import open_clip
from sportlens.model.base import Model
from sportlens.model.classifier import Classifier
from sportlens.model.encoders import input_pixels, make_encoder
from sportlens.model.folder import Description, ModelParts, check_output, fingerprint
from sportlens.model.loading import ModelSource, as_model
from sportlens.model.zero_shot import check_reads_names
from sportlens.training.cleaning import without_defects
from sportlens.training.extending import train_extended
from sportlens.training.frozen_backbone import train_frozen
from sportlens.training.job import Job, Trained
from sportlens.training.no_action import UNKNOWN_LABELS, as_rival, with_unknown_as_no_action
from sportlens.training.recipe import load_recipe
from sportlens.training.video_frames import as_pictures

if TYPE_CHECKING:
    from sportlens.spotting.learning.train import TrainedSpotter


class TrainedModel(Classifier):
    """A `Classifier` that `train` has just made from images or clips.

    Attributes:
        evaluation: Its figures on the test split, or else on held-out samples.
        validation_accuracy: Its accuracy on held-out samples, or None if there were too few.
        history: The time and the epochs of each stage.

    Example:
        print(sportlens.train("photos").evaluation.metrics.balanced_accuracy)
    """

    history: list[StageHistory]

    def __init__(self, parts: ModelParts, trained: Trained, data: Dataset, job: Job) -> None:
        super().__init__(parts, make_encoder(parts.backbone, job.runtime))
        self.history = trained.history
        self.tidy = trained.tidy
        self.attributes: Attributes | None = None
        self.frames: Scratch | None = None
        """This keeps any frames that were taken from videos, which the report shows."""
        self.before_frames: list[Sample] = []
        """These are the samples as they were given, if frames were taken from any."""
        self._trained, self._data, self._notes = trained, data, job.notes

    @property
    def validation_accuracy(self) -> float | None:
        """The share of the held-out training samples, or of the val split, that it gets right."""
        answers = self._trained.checked.answers
        if not self._trained.calibration.held_out:
            return None
        return float(np.mean(answers.scores.argmax(axis=1) == answers.truth))

    @cached_property
    def evaluation(self) -> Evaluation:
        """The figures for the test split if the data has one, or else for held-out samples."""
        notes, checked, data = self._notes, self._trained.checked, self._data
        own = data.where(
            np.array([s.split != "test" and s.label != NO_ACTION for s in data.samples])
        )
        held_out = checked.data.samples if self._trained.calibration.held_out else []
        if not held_out:
            note(notes, f"Too few separate {data.noun}s to hold out, so scores are not calibrated.")
        if data.in_split("test").any():
            evaluation = score_split(self, data, "test", notes)
        else:
            tried = {name_key(sample.label) for sample in held_out}
            noun = "example" if self.before_frames else data.noun
            unchecked = not_held_out(self.before_frames or own.samples, tried, noun, notes)
            about = (checked.basis, self.parts.description, checked.data)
            evaluation = Evaluation.of(*about, checked.answers, checked.features, notes, unchecked)
        return evaluation.with_checks(own, self.attributes)


def train(
    data: DataSource | Sequence[DataSource],
    output: PathLike | None = None,
    *,
    from_model: ModelSource = None,
    recipe: PathLike = "default",
    bridge: PathLike | Labels | Sequence[DataSource] = (),
    backbone: str | None = None,
    balance: Balance | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    micro_batch: int | None = None,
    image_size: int | None = None,
    frames: int | None = None,
    close_up: bool = False,
    gaps: bool = True,
    extend: bool = False,
    tags: Sequence[str] = (),
    seed: int = 0,
    overwrite: bool = False,
    report: PathLike | None = None,
    attributes: AttributeSource = None,
    device: str = "auto",
    precision: Precision = "auto",
    ray: str | None = None,
) -> "TrainedModel | TrainedSpotter":
    """Learn classes from labelled images, clips or moments.

    Args:
        data: Class folders, a label file, or samples, or a list of those. The label `unknown`
            teaches "none of these".
        output: The model folder to write. Without it, nothing is saved.
        from_model: A model of moments or its folder, to go on from. `data` then needs only its
            corrections.
        recipe: A recipe's name, or a TOML file. The options below override its settings.
        bridge: Data for the recipe's earlier stages.
        backbone: A timm or Hugging Face name, a folder, or a Video Swin checkpoint.
        balance: The way to correct for classes of unequal size.
        epochs: The most epochs of each step.
        batch_size: The samples in each update, over all processes.
        micro_batch: The samples in each pass. Fewer take less memory.
        image_size: The side in pixels that pictures are squashed to.
        frames: How many frames of each clip the network sees.
        close_up: Whether a fine-tuned network sees only a square around each clip's main athlete.
        gaps: Whether timed labels also teach "no action", from the time between them.
        extend: Whether to add to the built-in sports or correct them, and keep the others.
        tags: More columns of a table of moments, to learn beside the label.
        seed: The same seed and data give the same model.
        overwrite: Whether to replace a model that is at `output`.
        report: The HTML report. It shows the user's pictures, so by default it goes beside the
            model folder and not into it.
        attributes: A grouping of the classes for the report, as a TOML file or a mapping.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`. A GPU needs the `torch` extra.
        precision: `auto` uses int8 or mixed precision where that is faster, and `fp32` never does.
        ray: The address of a Ray cluster, over which the features are computed.

    Example:
        model = sportlens.train("photos", "model")
        print(model.evaluation.metrics.balanced_accuracy)
    """
    chosen = load_recipe(recipe).with_options(
        backbone=backbone,
        balance=balance,
        epochs=epochs,
        batch_size=batch_size,
        micro_batch=micro_batch,
        image_size=image_size,
        frames=frames,
        close_up=close_up,
    )
    bridges: list[DataSource] = [bridge] if isinstance(bridge, Labels) else [*several(bridge)]
    job = Job(chosen, bridges, seed, Runtime(device, precision, ray), extend=extend)
    if launch_number("RANK"):  # under torchrun, the first process does all the writing
        output = report = None
    if output is not None:
        old_model = check_output(Path(output), overwrite=overwrite)
        report = report or _report_beside(Path(output))
        if Path(report).resolve().is_relative_to(Path(output).resolve()):
            raise OutputError(f"{report}: the report cannot go inside the model folder")
    if report is not None:
        check_report(Path(report))

    is_list = isinstance(data, list | tuple) and data and not isinstance(data[0], Sample)
    sources: list[Any] = list(data) if is_list else [data]  # type: ignore[arg-type]
    if tags:
        if not all(isinstance(each, str | os.PathLike) for each in sources):
            raise UsageError("tags name columns of a label file: pass them to read_labels")
        sources = [read_labels(each, tags=tags) for each in sources]
    earlier = None if from_model is None else as_model(from_model)
    name, samples = read_together(sources)
    model = _spotter(name, samples, job, gaps, earlier) or _classifier(
        name, samples, job, gaps, attributes
    )
    if output is not None:
        model.write(Path(output), old_model)
        log.info("Model: %s", output)
    if report is not None:
        write_report(model.evaluation, Path(report), model.history)
    model.tidy()
    return model


def _spotter(
    name: str, samples: list[Sample], job: Job, gaps: bool, earlier: Model | None
) -> "TrainedSpotter | None":
    if not (earlier or any(sample.is_timed for sample in samples)):
        return None
    from sportlens.spotting.learning.train import train_from, train_moments  # It imports OpenCV.

    if earlier:
        return train_from(earlier, name, samples, job)
    return train_moments(name, samples, job, gaps=gaps)


def _classifier(
    name: str, samples: list[Sample], job: Job, gaps: bool, attributes: AttributeSource
) -> TrainedModel:
    if tags := sorted({tag for sample in samples for tag in sample.tags} - {PLAYER}):
        note(job.notes, f"Not learnt, as only a model of moments has tags: {listed(tags)}.")
    frames, given = Scratch() if job.extend else None, samples
    if frames:
        samples = as_pictures(samples, frames.path, job.notes)
    elif gaps and (idle := gap_samples(samples)):
        log.info('Learning "no action" from %s between the labels', counted(len(idle), "span"))
        samples = [*samples, *idle]
    dataset = scan(name, samples)
    grouping = read_attributes(attributes, class_names(s.label for s in dataset.samples))
    model = fit(dataset, job)
    model.frames = frames
    model.before_frames = given if frames and given != samples else []
    model.attributes = grouping if attributes else None
    return model


def fit(data: Dataset, job: Job) -> TrainedModel:
    """Train by any recipe. Call the result's `tidy` once what it gave is safely stored."""
    recipe = job.recipe
    has_gaps = any(sample.label == NO_ACTION for sample in data.samples)
    data = with_unknown_as_no_action(without_defects(data, job.notes))
    classes = _classes(data, job.notes, least=1 if job.extend else 2)
    if recipe.stages:
        from sportlens.training.finetune.stages import fine_tune  # it imports torch

        trained = fine_tune(data, job)
    else:
        # Test samples are set aside here, before anything is fitted or chosen.
        seen = data.where((class_indices(data.samples, classes) >= 0) & ~data.in_split("test"))
        backbone = recipe.find_backbone(clips=data.has_clips)
        encoder = make_encoder(backbone, job.runtime)
        if job.extend:
            check_reads_names(backbone)
            classes, trained = train_extended(seen, encoder, job.seed)
        else:
            trained = train_frozen(seen, classes, encoder, recipe.balance, job.seed)
    size = trained.backbone.info.preprocessing
    if recipe.onnx and not size.athletes and not trained.backbone.info.has_tower_graph:
        from sportlens.model.stored_graph import with_graph

        checks = [input_pixels(trained.backbone, sample.source) for sample in data.samples[:8]]
        trained = replace(trained, backbone=with_graph(trained.backbone, checks))
    if NO_ACTION in classes:
        trained = as_rival(trained, classes.index(NO_ACTION), job.notes, has_gaps=has_gaps)
        classes.remove(NO_ACTION)
    settings = recipe.model_dump(exclude={"backbone"})  # which may be a path on this machine
    description = Description(
        classes=classes,
        training_counts=trained.counts,
        backbone=trained.backbone.info,
        clip_seconds=_clip_seconds(data) if data.has_clips else None,
        recipe={**settings, "seed": job.seed, **trained.choices},
        calibration=trained.calibration.record(),
    )
    files = frozenset(map(fingerprint, trained.seen))
    parts = ModelParts(description, trained.backbone, trained.head, files)
    model = TrainedModel(parts, trained, data, job)
    if recipe.stages:
        check_tells_apart(model, recipe.balance)
    return model


def check_tells_apart(model: TrainedModel, balance: Balance) -> None:
    """Refuse a fine-tuned network that gives one class to all the samples that it is judged on."""
    answers, noun = model.evaluation.answers, model.evaluation.data.noun
    own = answers.truth >= 0
    given = np.unique(answers.scores[own].argmax(axis=1))
    if len(given) == 1 and (np.bincount(answers.truth[own]) >= 2).sum() >= 2:
        advice = "choose a --balance" if balance == "none" else "lower the recipe's learning_rate"
        raise TrainingError(
            f'training failed: the network answers "{model.classes[given[0]]}" for all '
            f"{counted(own.sum(), noun)} that it was checked on. Allow more --epochs, {advice}, "
            "or use the default recipe, which needs fewer examples."
        )


def _clip_seconds(data: Dataset) -> tuple[float, float]:
    def length_s(sample: Sample) -> float:
        with open_clip(sample.source, 16) as clip:
            return max(clip.end_s - clip.start_s, 0.01)

    own = [s for s in data.samples if s.split == "train" and s.label != NO_ACTION]
    typical_s, longest_s = np.quantile(
        map_threads(length_s, own[:: len(own) // 200 + 1]), [0.5, 0.95]
    )
    return float(typical_s), float(longest_s)


def _report_beside(output: Path) -> Path:
    output = output.resolve() if output.name in ("", "..") else output
    return output.with_name(f"{output.name}.report.html")


def _classes(data: Dataset, notes: list[str], least: int) -> list[str]:
    """List the classes that have training samples."""
    samples = [sample for sample in data.samples if sample.split == "train"]
    classes = class_names(sample.label for sample in samples)
    if len(classes) < least:
        found = f"only {classes[0].replace(NO_ACTION, 'unknown')}" if classes else "none"
        raise DataError(
            f"{data.name}: two classes need readable training {data.noun}s; found {found}. "
            "With --extend, one class is enough."
            if least > 1
            else f"{data.name}: it has no readable training {data.noun}s"
        )
    counts = np.bincount(class_indices(samples, classes)).tolist()
    sizes = f", from {max(counts)} down to {min(counts)} a class" * (max(counts) > min(counts))
    what = f"{counted(len(samples), data.noun)} in {counted(len(classes), 'class')}"
    log.info("Training on %s%s", what, sizes)
    outside = np.flatnonzero(class_indices(data.samples, classes) < 0)
    labels = class_names(data.samples[row].label for row in outside)
    if untrained := [label for label in labels if name_key(label) not in UNKNOWN_LABELS]:
        note(notes, f"Not learnt, for lack of training {data.noun}s: {listed(untrained)}.")
    return classes
