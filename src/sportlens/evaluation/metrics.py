"""Accuracy, calibration and the unknown rate. Shares run from 0 to 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sportlens.core.arrays import Bools, Floats, Ints

Z_95 = 1.959964
CALIBRATION_BINS = 10
# By training images, as is usual for long-tailed sets.
GROUPS = {"head": "over 100", "middle": "20 to 100", "tail": "under 20"}


@dataclass(frozen=True)
class Answers:
    """What a model said about N images, beside the truth."""

    truth: Ints  # -1 for a class that the model lacks
    scores: Floats  # N x C
    known: Bools

    @property
    def best(self) -> Ints:
        return np.asarray(self.scores.argmax(axis=1))


@dataclass(frozen=True)
class Estimate:
    """A share, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ClassResult:
    """One class's figures in `Metrics`. By its size, its `group` is head, middle or tail."""

    name: str
    group: str
    training_images: int
    images: int
    """This counts the samples that were scored. For moments, it includes the missed ones."""
    recall: Estimate | None
    precision: float | None
    unknown_rate: float | None
    missed: int = 0
    """This counts the tagged moments at which nothing was found. They lower the recall."""
    false: int = 0
    """This counts the moments that got this class where none is tagged. They lower precision."""
    unchecked: str | None = None
    """This says why the class could not be checked, if it has no recall."""


@dataclass(frozen=True)
class CalibrationBin:
    """The answers in one range of scores: their number, mean score and accuracy."""

    images: int
    score: float
    accuracy: float


@dataclass(frozen=True)
class Metrics:
    """Accuracies are of the best class, whether or not the answer was unknown.

    A figure is None when no image bears on it. For moments, `classes`, `balanced_accuracy` and
    `groups` count the missed ones too, and the other figures are about those that were found.
    """

    images: int
    """This counts the images of the model's classes. All but the last two figures are theirs."""
    accuracy: Estimate | None
    balanced_accuracy: Estimate | None
    groups: dict[str, Estimate]
    """Balanced accuracy of the head, middle and tail classes."""
    classes: list[ClassResult]
    confusion: list[list[int]]
    """Rows are true classes, and columns best classes."""
    calibration_error: float | None
    calibration: list[CalibrationBin]
    unknown_rate: float | None
    answered_accuracy: float | None
    """This is the accuracy on the images that were not answered unknown."""
    other_images: int
    """This counts the images of classes that the model lacks, where unknown is the right answer."""
    other_unknown_rate: float | None


def wilson(share: float, count: float) -> Estimate:
    pull = Z_95**2 / count
    middle = (share + pull / 2) / (1 + pull)
    reach = Z_95 * (share * (1 - share) / count + pull / (4 * count)) ** 0.5 / (1 + pull)
    return Estimate(share, min(share, max(middle - reach, 0)), max(share, min(middle + reach, 1)))


def balanced(results: Sequence[ClassResult]) -> Estimate | None:
    """The mean recall. Small classes widen the interval: their few images weigh the most."""
    tested = [(result.recall.value, result.images) for result in results if result.recall]
    if not tested:
        return None
    recalls, counts = np.array(tested).T
    # Wilson's interval for the number of equally weighted images that would vary as much.
    rates = (recalls * counts + 0.5) / (counts + 1)
    spreads = np.maximum(rates * (1 - rates), rates.mean() * (1 - rates.mean()))
    variance = (spreads / counts).sum() / len(counts) ** 2
    return wilson(float(recalls.mean()), float(rates.mean() * (1 - rates.mean()) / variance))


def group_of(training_images: int) -> str:
    return "head" if training_images > 100 else "middle" if training_images >= 20 else "tail"


def measure(
    answers: Answers,
    classes: Sequence[str],
    training_counts: Sequence[int],
    *,
    missed: Sequence[int] = (),
    false: Sequence[int] = (),
    unchecked: Mapping[int, str] | None = None,
    absent: str = "there are no samples to check on",
) -> Metrics:
    """Work out the figures. Classes are given by their places in `classes`.

    Args:
        answers: What was answered for each sample, or for each moment that was found.
        classes: The model's classes.
        training_counts: How many samples of each it was trained on.
        missed: The class of each tagged moment that was not found.
        false: The class that each false moment got.
        unchecked: The reason for each class whose answers prove nothing. They count in no figure.
        absent: The reason for any other class that has no samples.
    """
    unchecked, is_other = unchecked or {}, answers.truth < 0
    own = ~is_other & ~np.isin(answers.truth, list(unchecked))
    truth, best, known = answers.truth[own], answers.best[own], answers.known[own]
    right = best == truth
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (truth, best), 1)
    results = []
    for index, (name, trained) in enumerate(zip(classes, training_counts, strict=True)):
        misses, false_ones = missed.count(index), false.count(index)
        scored = 0 if index in unchecked else int(confusion[index].sum()) + misses
        hits, given = int(confusion[index, index]), int(confusion[:, index].sum()) + false_ones
        results.append(
            ClassResult(
                name=name,
                group=group_of(trained),
                training_images=trained,
                images=scored,
                recall=wilson(hits / scored, scored) if scored else None,
                precision=hits / given if given and index not in unchecked else None,
                unknown_rate=_mean(~known[truth == index]),
                missed=misses,
                false=false_ones,
                unchecked=None if scored else unchecked.get(index, absent),
            )
        )
    groups = {name: balanced([r for r in results if r.group == name]) for name in GROUPS}
    bins = _calibration(answers.scores[own].max(axis=1)[known], right[known])
    gap = sum(part.images * abs(part.score - part.accuracy) for part in bins)
    return Metrics(
        images=len(truth),
        accuracy=_estimate(right),
        balanced_accuracy=balanced(results),
        groups={name: estimate for name, estimate in groups.items() if estimate},
        classes=results,
        confusion=confusion.tolist(),
        calibration_error=gap / int(known.sum()) if known.any() else None,
        calibration=bins,
        unknown_rate=_mean(~known),
        answered_accuracy=_mean(right[known]),
        other_images=int(is_other.sum()),
        other_unknown_rate=_mean(~answers.known[is_other]),
    )


def _calibration(scores: Floats, right: Bools) -> list[CalibrationBin]:
    places = np.minimum((scores * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    members = (places == place for place in np.unique(places))
    return [
        CalibrationBin(int(rows.sum()), float(scores[rows].mean()), float(right[rows].mean()))
        for rows in members
    ]


def _mean(flags: Bools) -> float | None:
    return float(flags.mean()) if len(flags) else None


def _estimate(flags: Bools) -> Estimate | None:
    return wilson(float(flags.mean()), len(flags)) if len(flags) else None
