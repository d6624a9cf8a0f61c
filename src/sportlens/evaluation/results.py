"""Scoring a model on labelled samples."""

from dataclasses import dataclass, field, replace

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.core.messages import counted, listed, note
from sportlens.data.dataset import Dataset
from sportlens.data.samples import class_indices, class_names
from sportlens.evaluation.attributes import AttributeResult, Attributes, by_attribute, from_words
from sportlens.evaluation.metrics import Answers, Metrics, measure
from sportlens.evaluation.moment_scores import MomentScores
from sportlens.evaluation.scene_bias import SceneBias, scene_bias
from sportlens.evaluation.summary import Figure, headline, moment_headline
from sportlens.jobs.features import deciding_features
from sportlens.model.folder import Description
from sportlens.model.predictor import Model


@dataclass(frozen=True)
class Evaluation:
    """A model's figures, which are in `metrics`, and what its report draws on.

    Example:
        print(sportlens.evaluate("model", "photos").metrics.balanced_accuracy)
    """

    basis: str
    """What the samples are, such as "test images"."""
    model: Description
    data: Dataset
    answers: Answers
    features: Floats
    notes: list[str]
    metrics: Metrics
    attributes: list[AttributeResult] = field(default_factory=list)
    scene_bias: SceneBias | None = None
    moments: MomentScores | None = None
    """How well a model of moments found them. `metrics` is then about those that it found."""

    @property
    def count(self) -> int:
        """The number of samples that were scored."""
        return len(self.data) + (self.moments.missed if self.moments else 0)

    @property
    def noun(self) -> str:
        return "moment" if self.moments else self.data.noun

    @property
    def headline(self) -> list[Figure]:
        figures = headline(self.metrics, self.noun)
        if not self.moments:
            return figures
        of_label = [replace(each, name=f"{each.name} of label") for each in figures[:2]]
        return [*moment_headline(self.moments), *of_label]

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
        model: Description,
        data: Dataset,
        answers: Answers,
        features: Floats,
        notes: list[str],
    ) -> "Evaluation":
        metrics = measure(answers, model.classes, model.training_counts)
        return cls(basis, model, data, answers, features, notes, metrics)


def score(model: Model, data: Dataset, basis: str, notes: list[str]) -> Evaluation:
    """Run `model` on every sample of `data`, exactly as `predict` would."""
    features, head = deciding_features(model, data), model.parts.head
    truth = class_indices(data.samples, model.classes)
    if others := class_names(data.samples[row].label for row in np.flatnonzero(truth < 0)):
        count = counted(int((truth < 0).sum()), data.noun)
        lacking = f"The model lacks {listed(others)} ({count})"
        note(notes, f"{lacking}. There the right answer is unknown, and accuracy leaves them out.")
    answers = Answers(truth, head.scores(features), head.known(features))
    return Evaluation.of(basis, model.parts.description, data, answers, features, notes)
