"""Finds labels that out-of-fold predictions confidently disagree with."""

from dataclasses import dataclass

import numpy as np

from sportlens.core.arrays import Bools, Floats, Ints, softmax
from sportlens.data.dataset import Dataset
from sportlens.data.samples import class_indices, class_names
from sportlens.data.splits import Fold, inseparable, stratified_folds
from sportlens.model.encoders import Encoder
from sportlens.training.calibration import fit_temperature
from sportlens.training.frozen_backbone import fit_on_folds, head_inputs

ROUNDS = 2
LEAST_SCORE = 0.7  # a suspect's score for another class is at least this
MOST_OWN_SCORE = 0.05
LEAST_EXAMPLES = 3  # with fewer in its class, a sample is judged on too little


@dataclass(frozen=True)
class Suspect:
    row: int
    likely: str
    score: float


def find_suspects(data: Dataset, encoder: Encoder) -> list[Suspect]:
    """Return the samples whose labels look wrong, with the most doubtful first.

    Wrong labels weaken the first round's heads, so the second round leaves doubtful samples out.
    """
    classes = class_names(sample.label for sample in data.samples)
    labels = class_indices(data.samples, classes)
    folds = stratified_folds(labels, inseparable(data, labels), seed=0) if classes[1:] else []
    if not folds:
        return []
    features, names = head_inputs(data, classes, encoder)
    trusted, judged = np.ones(len(data), bool), np.bincount(labels)[labels] >= LEAST_EXAMPLES
    for _round in range(ROUNDS):
        parts = [
            Fold(_with_every_class(fold.fit, trusted, labels), fold.held_out) for fold in folds
        ]
        train = _with_every_class(np.ones_like(trusted), trusted, labels)
        fitted, _ = fit_on_folds(features, names, encoder, labels, train, parts)
        if not (result := fitted.held_out):
            return []
        scores: Floats = np.eye(len(classes))[labels]
        sure = trusted[result.rows]
        temperature = fit_temperature(result.logits[sure], labels[result.rows][sure])[0]
        scores[result.rows] = softmax(result.logits / temperature)
        own = scores[np.arange(len(data)), labels]
        trusted = own >= scores.max(axis=1) / 3
    accused = judged & (own <= MOST_OWN_SCORE) & (scores.max(axis=1) >= LEAST_SCORE)
    rows = sorted(np.flatnonzero(accused).tolist(), key=own.__getitem__)
    return [Suspect(row, classes[scores[row].argmax()], float(scores[row].max())) for row in rows]


def _with_every_class(rows: Bools, trusted: Bools, labels: Ints) -> Bools:
    """Select the trusted `rows`, and all the rows of any class that has no trusted one."""
    return rows & (trusted | ~np.isin(labels, labels[rows & trusted]))
