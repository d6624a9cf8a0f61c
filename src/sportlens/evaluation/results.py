"""Scoring a model on labelled samples."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.core.messages import counted, listed, note
from sportlens.data.dataset import Dataset
from sportlens.data.samples import class_indices, class_names, name_key
from sportlens.evaluation.attributes import AttributeResult, Attributes, by_attribute, from_words
from sportlens.evaluation.metrics import Answers, ClassResult, Metrics, measure
from sportlens.evaluation.moment_scores import MomentScores
from sportlens.evaluation.scene_bias import SceneBias, scene_bias
from sportlens.evaluation.summary import HeadlineFigure, headline, moment_headline
from sportlens.evaluation.unchecked import Reasons, note_unchecked, unchecked_classes
from sportlens.jobs.features import deciding_features
from sportlens.model.classifier import Classifier


class ModelDescription(Protocol):
    """The classes of the model that was scored, and how many samples each was trained on."""

    @property
    def classes(self) -> list[str]: ...
    @property
    def training_counts(self) -> list[int]: ...


@dataclass(frozen=True)
class Evaluation:
    """A model's figures, which are in `metrics`, and what its report draws on.

    Example:
        print(sportlens.evaluate("model", "photos").metrics.balanced_accuracy)
    """

    basis: str
    """What the samples are, such as "test images"."""
    model: ModelDescription
    data: Dataset
    answers: Answers
    features: Floats
    notes: list[str]
    metrics: Metrics
    attributes: list[AttributeResult] = field(default_factory=list)
    scene_bias: SceneBias | None = None
    moments: MomentScores | None = None
    """How many moments a model of moments found, missed and made up."""

    @property
    def count(self) -> int:
        """The number of samples that were scored."""
        if self.moments:
            return self.moments.found + self.moments.missed
        return self.metrics.images + self.metrics.other_images

    @property
    def noun(self) -> str:
        return "moment" if self.moments else self.data.noun

    @property
    def class_rows(self) -> list[ClassResult]:
        """The classes for a table that people read: those scored, and those that should be."""
        unchecked = unchecked_classes(self.metrics)
        return [r for r in self.metrics.classes if r.images or r.false or r.name in unchecked]

    @property
    def headline(self) -> list[HeadlineFigure]:
        if self.moments:
            return moment_headline(self.moments, self.metrics)
        return headline(self.metrics, self.noun)

    def with_checks(self, data: Dataset, attributes: Attributes | None) -> "Evaluation":
        """Add the results by attribute, and the scene-bias check of `data`."""
        classes, bias = self.model.classes, scene_bias(data)
        if bias and bias.high:
            note(self.notes, bias.explanation)
        results = by_attribute(attributes or from_words(classes), classes, self.metrics.confusion)
        return replace(self, attributes=results, scene_bias=bias)

    @classmethod
    def of(
        cls,
        basis: str,
        model: ModelDescription,
        data: Dataset,
        answers: Answers,
        features: Floats,
        notes: list[str],
        unchecked: Reasons,
        moments: MomentScores | None = None,
    ) -> "Evaluation":
        """Measure the answers, and add a note on each class that could not be checked."""
        places = {name_key(name): place for place, name in enumerate(model.classes)}

        def classes_of(kind: str) -> list[int]:
            slips = moments.slips if moments else ()
            return [places.get(name_key(slip.label), -1) for slip in slips if slip.kind == kind]

        metrics = measure(
            answers,
            model.classes,
            model.training_counts,
            missed=classes_of("missed"),
            false=classes_of("false"),
            unchecked={places[key]: why for key, why in unchecked.items() if key in places},
            absent=f"there are none among the {basis}",
        )
        note_unchecked(metrics, notes)
        return cls(basis, model, data, answers, features, notes, metrics, moments=moments)


def score(
    model: Classifier, data: Dataset, basis: str, notes: list[str], unchecked: Reasons
) -> Evaluation:
    """Run `model` on every sample of `data`, exactly as `predict` would."""
    features, head = deciding_features(model, data), model.parts.head
    truth = class_indices(data.samples, model.classes)
    if others := class_names(data.samples[row].label for row in np.flatnonzero(truth < 0)):
        count = counted(int((truth < 0).sum()), data.noun)
        lacking = f"The model lacks {listed(others)} ({count})"
        note(notes, f"{lacking}. There the right answer is unknown, and accuracy leaves them out.")
    answers = Answers(truth, head.scores(features), head.known(features))
    return Evaluation.of(basis, model.parts.description, data, answers, features, notes, unchecked)
