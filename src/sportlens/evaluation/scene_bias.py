"""Measures how well the background alone predicts a clip's class."""

from dataclasses import dataclass

import numpy as np

from sportlens.data.dataset import Dataset
from sportlens.data.splits import inseparable, stratified_folds

HIGH = 0.5  # a high bias is at least this share of the way from guessing to perfect
LEAST_CLIPS = 10


@dataclass(frozen=True)
class SceneBias:
    """How well the background alone predicts a clip's class, beside the `chance` of a guess."""

    balanced_accuracy: float
    chance: float
    clips: int
    high: bool

    @property
    def explanation(self) -> str:
        return (
            f"The background gives the class away: a blurred still of it, with no movement, is "
            f"right {self.balanced_accuracy:.0%} of the time, where guessing gives "
            f"{self.chance:.0%}. If the classes are actions, a model may learn the venue, camera "
            "or watermark instead, score well here and fail on new footage. Film every class in "
            "the same places, and test on a place that training has not seen."
        )


def scene_bias(data: Dataset) -> SceneBias | None:
    """Cross-validate a classifier of clips' median frames. Images or too few clips give None."""
    if not data.has_clips:
        return None
    from sklearn.linear_model import RidgeClassifier  # it takes a second to import

    labels = data.labels()
    backgrounds = data.sketches.reshape(len(data), -1) / 255
    truth, answers = [], []
    for fold in stratified_folds(labels, inseparable(data, labels), seed=0) if labels.any() else ():
        penalty = 0.3 * max(backgrounds.var(axis=0).sum(), 1e-3)
        model = RidgeClassifier(penalty, class_weight="balanced")
        model.fit(backgrounds[fold.fit], labels[fold.fit])
        truth += labels[fold.held_out].tolist()
        answers += model.predict(backgrounds[fold.held_out]).tolist()
    if len(truth) < LEAST_CLIPS or len(set(truth)) < 2:
        return None
    right, counts = np.bincount(truth, np.equal(truth, answers)), np.bincount(truth)
    accuracy, chance = float((right[counts > 0] / counts[counts > 0]).mean()), 1 / len(set(truth))
    luck = 2 * (chance * (1 - chance) * (1 / counts[counts > 0]).sum()) ** 0.5 * chance
    high = accuracy - chance >= max(HIGH * (1 - chance), luck)
    return SceneBias(accuracy, chance, len(truth), bool(high))
