"""Examples of "none of these" are learnt as a class, which then becomes the answer "unknown".

They are the gaps between timed labels, and the samples that the user labelled `unknown`.
"""

from dataclasses import replace

import numpy as np

from sportlens.core.messages import note
from sportlens.data.dataset import Dataset
from sportlens.data.gaps import NO_ACTION
from sportlens.data.samples import name_key
from sportlens.evaluation.metrics import Answers
from sportlens.training.job import Trained

UNKNOWN_LABELS = ("unknown", "no sport")
MANY_MISSED = 0.3


def with_unknown_as_no_action(data: Dataset) -> Dataset:
    """Give the samples that are labelled `unknown` the gaps' label. Test samples keep theirs."""
    samples = [
        replace(s, label=NO_ACTION)
        if name_key(s.label) in UNKNOWN_LABELS and s.split != "test"
        else s
        for s in data.samples
    ]
    return replace(data, samples=samples)


def as_rival(trained: Trained, index: int, notes: list[str], *, has_gaps: bool) -> Trained:
    """Take class `index` out of the head, and let it outscore the others as a rival."""
    head, checked = trained.head, trained.checked
    kept = np.arange(len(head.bias)) != index
    # Gaps do the logit test's work, and better, since that test misses off-centre actions.
    tests = slice(1 if has_gaps else 0, None)
    head = replace(
        head,
        weight=head.weight[kept],
        bias=head.bias[kept] - head.bias[index],  # a rival has none, and the scores do not change
        likeness_weight=head.likeness_weight[tests, kept],
        likeness_bias=head.likeness_bias[tests, kept],
        rivals=head.weight[[index]],
        rivals_share=True,
    )
    truth, is_rival = checked.answers.truth, checked.answers.best == index
    if (truth != index).any() and (missed := is_rival[truth != index].mean()) > MANY_MISSED:
        advice = (
            "spans look like the gaps between them. If the gaps hold actions that have no label, "
            "train with --no-gaps."
            if has_gaps
            else "samples look like those that are labelled unknown."
        )
        note(notes, f"{missed:.0%} of the labelled {advice}")
    answers = Answers(
        np.where(truth == index, -1, truth - (truth > index)),
        checked.answers.scores[:, kept],
        checked.answers.known & ~is_rival,
    )
    counts = [count for place, count in enumerate(trained.counts) if place != index]
    return replace(trained, head=head, checked=replace(checked, answers=answers), counts=counts)
