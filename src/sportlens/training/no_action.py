"""The class that was learnt from the gaps becomes the answer "unknown"."""

from dataclasses import replace

import numpy as np

from sportlens.core.messages import note
from sportlens.evaluation.metrics import Answers
from sportlens.training.job import Trained

MANY_MISSED = 0.3


def as_rival(trained: Trained, index: int, notes: list[str]) -> Trained:
    """Take class `index` out of the head, and let it outscore the others as a rival."""
    head, checked = trained.head, trained.checked
    kept = np.arange(len(head.bias)) != index
    head = replace(
        head,
        weight=head.weight[kept],
        bias=head.bias[kept] - head.bias[index],  # a rival has none, and the scores do not change
        # The rival does the logit test's work, and better: that one misses off-centre actions.
        likeness_weight=head.likeness_weight[1:, kept],
        likeness_bias=head.likeness_bias[1:, kept],
        rivals=head.weight[[index]],
    )
    truth, is_gap = checked.answers.truth, checked.answers.best == index
    if (missed := is_gap[truth != index].mean()) > MANY_MISSED:
        note(
            notes,
            f"{missed:.0%} of the labelled spans look like the gaps between them. If the gaps "
            "hold actions that have no label, train with --no-gaps.",
        )
    scores = checked.answers.scores[:, kept].clip(min=1e-300)
    answers = Answers(
        np.where(truth == index, -1, truth - (truth > index)),
        scores / scores.sum(axis=1, keepdims=True),
        checked.answers.known & ~is_gap,
    )
    counts = [count for place, count in enumerate(trained.counts) if place != index]
    return replace(trained, head=head, checked=replace(checked, answers=answers), counts=counts)
