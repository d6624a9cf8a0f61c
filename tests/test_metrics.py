import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, confusion_matrix, precision_score, recall_score

from sportlens.evaluation.metrics import Answers, measure, wilson


def answers(truth, best, score=0.9, known=None):
    scores = np.where(np.eye(3)[best], score, (1 - score) / 2)
    return Answers(np.array(truth), scores, np.array(known or [True] * len(truth)))


def test_a_case_worked_by_hand():
    known = [True, True, True, False, True, True, False, True]
    given = answers([0, 0, 0, 0, 1, 1, -1, -1], [0, 0, 0, 1, 1, 0, 2, 2], known=known)
    metrics = measure(given, "abc", [101, 100, 19])
    assert metrics.images == 6
    assert metrics.accuracy.value == pytest.approx(4 / 6)
    assert metrics.balanced_accuracy.value == pytest.approx((3 / 4 + 1 / 2) / 2)
    assert {name: e.value for name, e in metrics.groups.items()} == {"head": 0.75, "middle": 0.5}
    assert [result.precision for result in metrics.classes] == [0.75, 0.5, None]
    assert metrics.calibration_error == pytest.approx(0.9 - 4 / 5)  # of the answered ones
    assert metrics.unknown_rate == pytest.approx(1 / 6)
    assert metrics.answered_accuracy == pytest.approx(4 / 5)
    assert (metrics.other_images, metrics.other_unknown_rate) == (2, 0.5)


@given(
    *[st.lists(st.integers(0, 2))] * 2, st.lists(st.tuples(*[st.integers(0, 2)] * 2), min_size=1)
)
def test_a_miss_is_a_wrong_answer_and_a_false_moment_a_wrong_claim(missed, false, found):
    truth, best = map(list, zip(*found, strict=True))
    metrics = measure(answers(truth, best), "abc", [0] * 3, missed=missed, false=false)
    pairs = truth + missed + [3] * len(false), best + [3] * len(missed) + false
    options = {"labels": [0, 1, 2], "average": None, "zero_division": 0}
    recalls = [result.recall.value if result.recall else 0 for result in metrics.classes]
    assert recalls == pytest.approx(recall_score(*pairs, **options))
    precisions = [result.precision or 0 for result in metrics.classes]
    assert precisions == pytest.approx(precision_score(*pairs, **options))
    assert all(bool(result.recall) != bool(result.unchecked) for result in metrics.classes)


def test_wilson_intervals():
    assert (wilson(0.8, 10).low, wilson(0.8, 10).high) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert (wilson(1, 30).low, wilson(1, 30).high) == pytest.approx((0.8865, 1), abs=1e-4)


def test_the_balanced_interval_covers_the_truth_on_a_long_tail():
    rng, recalls = np.random.default_rng(0), np.array([0.95, 0.8, 0.6])
    truth = np.repeat([0, 1, 2], [200, 20, 4])
    covered = 0
    for _ in range(300):
        best = np.where(rng.random(len(truth)) < recalls[truth], truth, (truth + 1) % 3)
        estimate = measure(answers(truth, best), "abc", [0] * 3).balanced_accuracy
        covered += estimate.low <= recalls.mean() <= estimate.high
    assert covered >= 0.92 * 300


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1))
def test_agreement_with_scikit_learn(rows):
    truth, best = np.array(rows).T
    metrics = measure(answers(truth, best), "abc", [0] * 3)
    recall = recall_score(truth, best, labels=np.unique(truth), average="macro")
    assert metrics.accuracy.value == pytest.approx(accuracy_score(truth, best))
    assert metrics.balanced_accuracy.value == pytest.approx(recall)
    assert metrics.confusion == confusion_matrix(truth, best, labels=[0, 1, 2]).tolist()
