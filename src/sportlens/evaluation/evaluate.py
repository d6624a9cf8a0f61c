"""Scores a model on labelled images or clips that it was not trained on."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from sportlens.core.arrays import Bools
from sportlens.core.errors import DataError, UsageError
from sportlens.core.messages import counted, log, note
from sportlens.core.options import DEFAULT_TOLERANCE_S, PathLike, Split, check_choice
from sportlens.core.pages import check_report
from sportlens.data.dataset import Dataset, DataSource, read_samples, scan
from sportlens.data.defects import exact_copies_of
from sportlens.data.labels import Labels, read_labels
from sportlens.data.samples import PLAYER, Sample
from sportlens.data.splits import copies_of
from sportlens.evaluation.attributes import Attributes, AttributeSource, read_attributes
from sportlens.evaluation.report import write_report
from sportlens.evaluation.results import Evaluation, score
from sportlens.evaluation.unchecked import left_out
from sportlens.model.base import Model
from sportlens.model.classifier import Classifier
from sportlens.model.folder import fingerprint
from sportlens.model.loading import as_model

SPLIT_WORDS: dict[Split, str] = {"test": "test ", "val": "validation ", "train": ""}


def evaluate(
    model: Model | PathLike,
    data: DataSource,
    *,
    split: Split | None = None,
    report: PathLike | None = None,
    attributes: AttributeSource = None,
    tolerance: float = DEFAULT_TOLERANCE_S,
) -> Evaluation:
    """Score a model on labelled data.

    Samples that the model was trained on are left out. If that is all, `DataError` is raised.

    Args:
        model: A model or its folder.
        data: Class folders, a label file, or samples.
        split: The split to score. The default is the first of test, val and train that exists.
        report: An HTML file in which to show the figures and the worst mistakes.
        attributes: A TOML file or a mapping that lists the classes with each value of an attribute,
            such as the hand. The default finds attributes in the words of the class names.
        tolerance: How many seconds a model of moments may be off, and still have found a moment.

    Example:
        print(sportlens.evaluate("model", "photos", report="report.html").metrics.accuracy)
    """
    if report is not None:
        check_report(Path(report))
    model = as_model(model)
    grouping = read_attributes(attributes, model.classes)
    if not 0 < tolerance <= 60:
        raise UsageError("--tolerance must be above 0 and at most 60 seconds")
    if isinstance(data, str | os.PathLike):
        data = with_tags_of(model, partial(read_labels, data))
    name, samples = read_samples(data)
    split = chosen_split(name, samples, split)
    if isinstance(model, Classifier):
        evaluation = _evaluate_samples(model, name, samples, split, grouping)
    else:
        from sportlens.spotting.scoring import evaluate_moments

        evaluation = evaluate_moments(model, name, samples, split, [], tolerance)
    if report is not None:
        write_report(evaluation, Path(report))
    return evaluation


def with_tags_of(model: Model, read: Callable[..., Labels]) -> Labels:
    """Read labels with the columns of the model's tags, if the data has them all."""
    if tags := [tag for tag in model.tags if tag != PLAYER]:
        with suppress(DataError):
            return read(tags=tags)
    return read()


def _evaluate_samples(
    model: Classifier, name: str, samples: list[Sample], split: Split, grouping: Attributes
) -> Evaluation:
    # What training may have used is read too, to find copies of it among the samples scored.
    used = [sample for sample in samples if sample.split == split or sample.split != "test"]
    dataset = scan(name, used, clips=model.takes_clips)
    wanted, seen = dataset.in_split(split), _trained_on(model, dataset)
    # The validation split of the model's own data only tuned it, and is scored with a note.
    if split == "val" and seen[dataset.in_split("train")].any():
        seen = np.zeros_like(seen)
    may_be_seen = wanted.any() and seen.any() and (seen | copies_of(dataset, seen))[wanted].all()
    if may_be_seen and exact_copies_of(dataset, seen)[wanted].all():
        raise all_seen_error(name, f"{SPLIT_WORDS[split]}{dataset.noun}")
    return score_split(model, dataset, split, []).with_checks(dataset, grouping)


def all_seen_error(name: str, noun: str) -> DataError:
    return DataError(
        f"{name}: the model was trained or tuned on every {noun} in it, so a score would say "
        "nothing about new ones. Evaluate it on other data, or see the report of its training."
    )


def _trained_on(model: Classifier, data: Dataset) -> Bools:
    return np.array([fingerprint(digest) in model.parts.trained_on for digest in data.digests])


def chosen_split(name: str, samples: Sequence[Sample], split: Split | None) -> Split:
    present = {sample.split for sample in samples}
    split = split or next((s for s in SPLIT_WORDS if s in present), "train")
    check_choice("split", split, Split)
    if len(present) > 1:
        log.info("Scoring the %s split of %s", split, name)
    return split


def score_split(model: Classifier, data: Dataset, split: Split, notes: list[str]) -> Evaluation:
    """Score one split, less the samples that the model was trained on, and copies of them."""
    wanted = data.in_split(split)
    if not wanted.any():
        raise DataError(f"{data.name}: no readable {data.noun}s in a {split} split")
    seen = _trained_on(model, data)
    seen = (seen | copies_of(data, seen)) & wanted if seen.any() else seen
    if (seen == wanted).all():
        note(
            notes,
            f"The model was trained or tuned on these {data.noun}s, so new ones will score lower.",
        )
        return score(model, data.where(wanted), f"{data.noun}s that it has seen", notes, {})
    if seen.any():
        first, count = data.samples[seen.argmax()], counted(seen.sum(), data.noun)
        note(notes, f"Left out {count} that the model saw in training, such as {first}.")
    new, basis = data.where(wanted & ~seen), f"{SPLIT_WORDS[split]}{data.noun}s"
    reason = f"the model saw all such {basis} in training"
    return score(model, new, basis, notes, left_out(data.where(seen).samples, new.samples, reason))
