"""Fitting, choosing and calibrating, on made-up features whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sportlens.core.arrays import softmax, unit
from sportlens.data.splits import stratified_folds
from sportlens.evaluation.metrics import Answers, measure
from sportlens.model.head import Head
from sportlens.training.calibration import fit_temperature
from sportlens.training.selection import fit_head

WIDTH = 64
CENTRES = unit(np.random.default_rng(0).normal(size=(8, WIDTH))).astype(np.float32)
LONG_TAIL = [200, 80, 30, 10, 5, 3]


def draw_features(counts, noise, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    scatter = np.random.default_rng(seed).normal(scale=noise, size=(len(labels), WIDTH))
    return unit(CENTRES[labels] + scatter).astype(np.float32), labels


def fitted(counts, noise, names=None):
    features, labels = draw_features(counts, noise, seed=1)
    folds = stratified_folds(labels, np.arange(len(labels)), seed=0)
    return fit_head(features, labels, np.ones(len(labels), bool), folds, names)


def measured(head, noise):
    count = len(head.bias)
    features, labels = draw_features([400] * count, noise, seed=2)
    answers = Answers(labels, head.scores(features), head.known(features))
    return measure(answers, [str(index) for index in range(count)], [0] * count)


def test_a_rare_class_is_not_drowned():
    common, rare = measured(fitted([800, 20], noise=0.5).head, noise=0.5).classes
    assert min(common.recall.value, rare.recall.value) > 0.7


def test_helpful_names_are_used_and_help():
    with_names, without = fitted(LONG_TAIL, 0.3, CENTRES[:6]), fitted(LONG_TAIL, 0.3)
    assert with_names.settings.name_prior > 0
    gain = [measured(f.head, 0.3).balanced_accuracy.value for f in (with_names, without)]
    assert gain[0] > gain[1] + 0.05


@pytest.mark.parametrize("counts", [LONG_TAIL, [1] * 6])
@pytest.mark.parametrize("kind", ["meaningless", "misleading"])
def test_useless_names_give_the_model_of_no_names(counts, kind):
    noise = unit(np.random.default_rng(5).normal(size=(6, WIDTH))).astype(np.float32)
    names = noise if kind == "meaningless" else np.roll(CENTRES[:6], 1, axis=0)
    assert np.array_equal(fitted(counts, 0.2, names).head.weight, fitted(counts, 0.2).head.weight)


def test_one_example_a_class_can_use_good_names():
    result = fitted([1] * 6, 0.2, CENTRES[:6])
    assert (result.settings.name_prior, result.held_out) == (100, None)
    assert measured(result.head, 0.2).accuracy.value > 0.95


def test_scores_match_the_odds_on_new_data():
    metrics = measured(fitted([150, 100, 60, 40], noise=0.5).head, noise=0.5)
    assert 0.55 < metrics.accuracy.value < 0.85
    assert metrics.calibration_error < 0.06


def test_the_temperature_of_known_odds_is_recovered():
    rng = np.random.default_rng(0)
    logits = rng.normal(scale=2, size=(6000, 3))
    labels = np.array([rng.choice(3, p=row) for row in softmax(logits)])
    assert fit_temperature(3 * logits, labels)[0] == pytest.approx(3, rel=0.07)


@pytest.mark.parametrize("counts", [[60, 30], [60, 30, 10, 4, 1]])
def test_strangers_are_unknown_and_members_are_not(counts):
    head = fitted(counts, noise=0.07).head
    strangers, _ = draw_features([0] * 6 + [200, 200], 0.07, seed=3)
    assert head.known(strangers).mean() < 0.05
    assert all(result.unknown_rate < 0.1 for result in measured(head, 0.07).classes[:4])


def test_identical_features_do_not_break_the_fit():
    features, labels = np.tile(CENTRES[0], (8, 1)), np.arange(8) % 2
    folds = stratified_folds(labels, np.arange(8), seed=0)
    head = fit_head(features, labels, np.ones(8, bool), folds, None).head
    assert head.scores(features[:1])[0] == pytest.approx([0.5, 0.5], abs=0.01)


@given(st.integers(0, 10_000))
def test_no_move_within_the_clearance_changes_the_best_class(seed):
    rng = np.random.default_rng(seed)
    shapes = [(4, 6), (4,), (2, 4, 6), (2, 4), (3, 6)]
    head = Head(*(rng.normal(size=shape) for shape in shapes))
    point = unit(rng.normal(size=6))
    moved = unit(point + rng.normal(scale=0.1, size=(200, 6)))
    near = moved[np.linalg.norm(moved - point, axis=1) < head.margin(point)]
    assert (head.logits(near).argmax(axis=1) == head.logits(point[None]).argmax()).all()
