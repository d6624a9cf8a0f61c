"""Keeping conflicts and leaks out of what a model learns from."""

import numpy as np

from sportlens.core.messages import counted, listed, note
from sportlens.data.dataset import Dataset
from sportlens.data.defects import find_defects

REASONS = {
    "conflict": "for being copies under different labels",
    "leak": "for repeating validation or test data, or sharing its group",
}


def without_defects(data: Dataset, notes: list[str]) -> Dataset:
    """Only training samples go, so that the user's validation and test sets stay as they are."""
    defects, is_train = find_defects(data, duplicates=False), data.in_split("train")
    dropped = np.zeros(len(data), bool)
    for kind, reason in REASONS.items():
        named = {row for defect in defects if defect.kind == kind for row in defect.left_out}
        if rows := sorted(row for row in named if is_train[row] and not dropped[row]):
            count, names = (
                counted(len(rows), f"training {data.noun}"),
                [data.samples[r] for r in rows],
            )
            note(notes, f"Left out {count} {reason}: {listed(list(map(str, names)))}.")
            dropped[rows] = True
    return data.where(~dropped)
