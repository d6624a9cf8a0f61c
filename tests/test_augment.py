from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from sportlens.training.finetune.augment import augment, draw
from sportlens.training.recipe import Augmentation, load_recipe

PAPER = load_recipe("two-stage").augmentation
IMAGE = np.random.default_rng(0).uniform(0, 255, (3, 20, 30))


def augmented(choices):
    return augment(torch.from_numpy(IMAGE)[None], choices)[0].numpy()


@given(st.integers(0, 10_000))
def test_the_warp_is_keras_matrix_product_with_edge_fill(seed):
    choices = draw(PAPER.model_copy(update={"shear_degrees": 20}), 1, np.random.default_rng(seed))
    turn, shear = np.radians([choices.rotation_degrees[0], choices.shear_degrees[0]])
    down, right = choices.shift[0] * IMAGE.shape[1:]
    centre = np.array([[1, 0, 9.5], [0, 1, 14.5], [0, 0, 1]])
    matrix = (
        centre
        @ [[np.cos(turn), -np.sin(turn), 0], [np.sin(turn), np.cos(turn), 0], [0, 0, 1]]
        @ [[1, 0, down], [0, 1, right], [0, 0, 1]]
        @ [[1, -np.sin(shear), 0], [0, np.cos(shear), 0], [0, 0, 1]]
        @ np.diag([*choices.zoom[0], 1])
        @ np.linalg.inv(centre)
    )
    warped = np.stack([ndimage.affine_transform(c, matrix, order=1, mode="nearest") for c in IMAGE])
    vertical, horizontal = choices.flip[0].astype(int)
    np.testing.assert_allclose(augmented(choices), warped[:, ::vertical, ::horizontal], atol=1e-6)


def test_the_papers_ranges():
    choices = draw(PAPER, 4000, np.random.default_rng(0))
    spans = [choices.rotation_degrees, choices.shift, choices.shear_degrees, choices.zoom - 1]
    assert [span.max() for span in spans] == pytest.approx([90, 0.2, 0.2, 0.2], rel=0.01)
    assert [span.min() for span in spans] == pytest.approx([-90, -0.2, -0.2, -0.2], rel=0.01)
    assert (choices.flip < 0).mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.03)
    assert abs(np.corrcoef(choices.zoom.T)[0, 1]) < 0.05


def test_no_settings_change_nothing_and_brightness_scales():
    choices = draw(Augmentation(), 1, np.random.default_rng(0))
    np.testing.assert_allclose(augmented(choices), IMAGE, atol=1e-6)
    darker = replace(choices, colour=np.array([[0.5, 1, 1]]))
    np.testing.assert_allclose(augmented(darker), IMAGE / 2, atol=1e-6)
