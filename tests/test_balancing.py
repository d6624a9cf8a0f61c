"""Against values worked out from the paper's formulas."""

import math
from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sportlens.core.options import Balance
from sportlens.training.balancing import phases
from sportlens.training.finetune.trainer import balanced_loss_sum

LABELS = np.repeat([0, 1, 2], [40, 10, 1])


def shown(phase):
    return np.bincount(LABELS[phase.rows]).tolist()


@pytest.mark.parametrize(
    ("balance", "counts", "weights", "offsets"),
    [
        ("none", [40, 10, 1], [1, 1, 1], [0, 0, 0]),
        ("weight", [40, 10, 1], [1, 4, 40], [0, 0, 0]),
        ("log-weight", [40, 10, 1], [1, 2.386294, 4.688879], [0, 0, 0]),
        ("logit-adjust", [40, 10, 1], [1, 1, 1], [0, -1.386294, -3.688879]),
        ("oversample", [40, 40, 40], [1, 1, 1], [0, 0, 0]),
        ("undersample", [1, 1, 1], [1, 1, 1], [0, 0, 0]),
    ],
)
def test_each_method(balance, counts, weights, offsets):
    [phase] = phases(balance, LABELS, 3, seed=0)
    assert shown(phase) == counts
    assert phase.weights == pytest.approx(weights)
    assert phase.offsets == pytest.approx(offsets)


def test_imbalance_fit_is_undersampling_and_then_everything():
    assert list(map(shown, phases("imbalance-fit", LABELS, 3, seed=0))) == [[1, 1, 1], [40, 10, 1]]


def test_oversampling_keeps_every_original_and_marks_the_copies():
    [phase] = phases("oversample", LABELS, 3, seed=0)
    assert sorted(phase.rows[~phase.is_copy]) == list(range(51))


@given(
    st.sampled_from(get_args(Balance)), st.lists(st.integers(0, 3), min_size=1), st.integers(0, 9)
)
def test_every_method_keeps_every_class_and_stays_finite(balance, labels, seed):
    labels = np.array(labels)
    for phase in phases(balance, labels, 5, seed):
        assert set(labels[phase.rows]) == set(labels)
        assert np.isfinite([phase.weights, phase.offsets]).all()


def test_weights_work_in_a_batch_of_any_size():
    def loss(targets, offsets=(0.0, 0.0)):
        logits, weights = torch.zeros(len(targets), 2), torch.tensor([1.0, 3.0])
        total = balanced_loss_sum(logits, torch.tensor(targets), weights, torch.tensor(offsets))
        return float(total) / len(targets)

    assert loss([0, 1]) == pytest.approx(2 * math.log(2))
    assert loss([1]) == loss([[0.0, 1.0]]) == pytest.approx(3 * math.log(2))
    assert loss([1], offsets=(0.0, -math.log(4))) == pytest.approx(3 * math.log(5))
