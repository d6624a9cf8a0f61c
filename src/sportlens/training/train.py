"""`sportlens.train`."""

import os
from pathlib import Path

import numpy as np

from sportlens.data.dataset import Dataset, DataSource, read_samples, scan
from sportlens.data.samples import class_indices, class_names
from sportlens.errors import DataError, OutputError, UsageError
from sportlens.evaluation.evaluate import score_split
from sportlens.evaluation.evaluation import Evaluation, listed, note
from sportlens.evaluation.report import check_report, write_report
from sportlens.inference.encoders import make_encoder
from sportlens.inference.model import Model
from sportlens.models.backbone import find_backbone
from sportlens.models.folder import Description, ModelParts, check_output, fingerprint
from sportlens.options import DEFAULT_BACKBONE, Precision
from sportlens.progress import counted, log
from sportlens.training.frozen import Trained, train_frozen

MAX_SEED = 2**32 - 1


class TrainedModel(Model):
    evaluation: Evaluation
    """On the test split if the data has one, and otherwise on held-out images."""


def train(
    data: DataSource,
    output: str | os.PathLike[str] | None = None,
    *,
    backbone: str = DEFAULT_BACKBONE,
    seed: int = 0,
    overwrite: bool = False,
    report: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: Precision = "auto",
) -> TrainedModel:
    """Learn the classes of `data`: class folders, or `Sample`s.

    With `output`, the model is saved there, and the report goes beside it unless `report` names
    another place. It is kept out of the model folder because it shows the user's pictures.
    """
    if not 0 <= seed <= MAX_SEED:
        raise UsageError(f"the seed must be between 0 and {MAX_SEED}")
    if output is not None:
        check_output(Path(output), overwrite=overwrite)
        report = report or _report_beside(Path(output))
        if Path(report).resolve().is_relative_to(Path(output).resolve()):
            raise OutputError(f"{report}: the report cannot go inside the model folder")
    if report is not None:
        check_report(Path(report))

    dataset = scan(*read_samples(data))
    notes: list[str] = []
    classes, counts = _classes(dataset, notes)
    # Test images are set aside here, before anything is fitted or chosen.
    learnable = class_indices(dataset.samples, classes) >= 0
    seen = dataset.where(learnable & ~dataset.in_split("test"))
    encoder = make_encoder(find_backbone(backbone), device, precision)
    trained = train_frozen(seen, classes, encoder, seed)

    description = Description(
        classes=classes,
        training_counts=counts,
        backbone=trained.backbone.info,
        recipe={"name": "default", "seed": seed, "runtime": encoder.name, **trained.choices},
        calibration=trained.calibration.record(),
    )
    files = frozenset(map(fingerprint, seen.where(seen.in_split("train")).digests))
    parts = ModelParts(description, trained.backbone, trained.head, files)
    model = TrainedModel(parts, device, precision)
    if output is not None:
        model.save(output, overwrite=overwrite)
        log.info("Model: %s", output)
    model.evaluation = _evaluation(model, trained, dataset, notes)
    if report is not None:
        write_report(model.evaluation, Path(report))
    return model


def _report_beside(output: Path) -> Path:
    output = output.resolve() if output.name in ("", "..") else output
    return output.with_name(f"{output.name}.report.html")


def _classes(data: Dataset, notes: list[str]) -> tuple[list[str], list[int]]:
    """The classes that have training images, and how many each has."""
    samples = [sample for sample in data.samples if sample.split == "train"]
    classes = class_names(sample.label for sample in samples)
    if len(classes) < 2:
        found = f"only {classes[0]}" if classes else "none"
        raise DataError(f"{data.name}: two classes need readable training images; found {found}")
    counts = np.bincount(class_indices(samples, classes)).tolist()
    log.info(
        "Training on %s in %d classes, from %d down to %d a class",
        *(counted(len(samples), "image"), len(classes), max(counts), min(counts)),
    )
    outside = np.flatnonzero(class_indices(data.samples, classes) < 0)
    if untrained := class_names(data.samples[row].label for row in outside):
        note(notes, f"Not learnt, for lack of training images: {listed(untrained)}.")
    return classes, counts


def _evaluation(model: Model, trained: Trained, data: Dataset, notes: list[str]) -> Evaluation:
    if not trained.calibration.held_out:
        note(notes, "Too few separate images to hold any out, so the scores are not calibrated.")
    if data.in_split("test").any():
        return score_split(model, data, "test", notes)
    checked, description = trained.checked, model.parts.description
    tested = set(checked.answers.truth)
    if untested := [name for index, name in enumerate(model.classes) if index not in tested]:
        note(notes, f"Learnt but not measured, with no image to spare: {listed(untested)}.")
    return Evaluation.of(
        checked.basis, description, checked.data, checked.answers, checked.features, notes
    )
