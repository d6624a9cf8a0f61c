"""The views of a clip that come from poses, and the choice between them and the others."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import sportlens
from sportlens.athletes.joints import HIPS, LANDMARKS, MIRRORED, SHOULDERS, WRISTS
from sportlens.athletes.tracks import Track
from sportlens.clip_features import footage
from sportlens.clip_features.pose_views import SWING_VIEWS, clip_athletes, pose_views
from sportlens.core.options import Runtime
from sportlens.data.splits import stratified_folds
from sportlens.media.clips import open_clip
from sportlens.model.encoders import TowerEncoder, make_encoder
from sportlens.networks.graphs.sessions import open_session
from sportlens.networks.pose import POSE_FILE, PoseNetwork, find_pose_weights
from sportlens.training.view_shares import choose_shares

STEPS = 30


def swinging(path, seed=0, turn=0.0, size=0.3, across=0.0):
    """A stick figure whose right wrist goes along `path`, seen from the angle `turn`."""
    standing = np.zeros((len(LANDMARKS), 3))
    standing[:, 1] = np.linspace(-0.6, 0.9, len(LANDMARKS))
    standing[1::2, 0], standing[HIPS, 1], standing[SHOULDERS, 1] = 0.3, 0, -0.5
    standing = (standing + standing[MIRRORED] * [-1, 1, 1]) / 2
    metres = standing + np.random.default_rng(seed).normal(0, 0.02, (STEPS, *standing.shape))
    metres[:, WRISTS[1]] += np.linspace(-1, 1, STEPS)[:, None] * path
    metres -= metres[:, HIPS].mean(axis=1, keepdims=True)
    metres = (metres @ Rotation.from_euler("y", turn).as_matrix()).astype(np.float32)
    joints = size * metres[..., :2] + np.float32([across, 0])
    ones = np.ones(STEPS, np.float32)
    sure, colours = np.ones(joints.shape[:2], np.float32), np.ones((2, 3), np.float32)
    return Track(0, joints, metres, sure, 2.5 * size * ones, 0 * joints[:, 0], ones, colours)


FOREHAND, BACKHAND, SMASH = [0.5, 0, 0.2], [-0.5, 0, 0.2], [0, 0.6, 0]


def swing_gap(first, second):
    return np.linalg.norm(pose_views(first)["swing"] - pose_views(second)["swing"])


@given(st.floats(-3, 3), st.floats(0.05, 0.5), st.floats(-0.8, 0.8))
def test_a_swing_is_the_same_from_any_side_and_with_either_hand(turn, size, across):
    usual, moved = swinging(FOREHAND), swinging(FOREHAND, 0, turn, size, across)
    assert swing_gap([moved], [moved.mirrored()]) < 1e-4
    assert swing_gap([usual], [moved]) < 0.2 * swing_gap([usual], [swinging(BACKHAND)])


def test_the_main_athlete_is_not_the_coach_who_stands_nearer():
    player, coach = swinging(SMASH), swinging([0, 0, 0], size=0.4, across=0.5)
    coach = replace(coach, metres=0.2 * coach.metres + 0.8 * coach.metres[0])
    assert swing_gap([coach, player], [player]) == 0


def test_poses_keep_the_side_and_no_athlete_gives_zeros():
    left, right = swinging(SMASH, across=-0.5), swinging(FOREHAND, across=0.5)
    views, swapped = pose_views([left, right]), pose_views([right, left])
    assert np.array_equal(views["poses"], swapped["poses"])
    assert not np.allclose(views["poses"], pose_views([left.mirrored(), right.mirrored()])["poses"])
    for name, values in pose_views([]).items():
        assert (values.shape, values.any()) == (views[name].shape, False)


def shares_of(swing_classes):
    """One view tells ten classes apart. The swing sees them as `swing_classes`, and less well."""
    labels, rng = np.repeat(np.arange(10), 12), np.random.default_rng(0)
    views = {
        "poses": np.eye(10)[labels] + rng.normal(0, 0.05, (120, 10)),
        "swing": np.eye(10)[np.take(swing_classes, labels)] + rng.normal(0, 0.25, (120, 10)),
    }
    return choose_shares(views, labels, stratified_folds(labels, np.arange(120), 0))


def test_a_view_for_either_hand_is_preferred_to_a_slightly_better_one():
    assert shares_of(range(10)) == {"swing": 1}


def test_two_classes_that_are_mirror_images_bring_the_sided_views_back():
    assert shares_of([0, 0, *range(2, 10)])["poses"] > 0.5


def test_with_no_bodies_the_model_has_no_poses(clip_model):
    info = sportlens.load(clip_model).parts.backbone.info
    assert (info.pose, (clip_model / "backbone" / POSE_FILE).exists()) == (False, False)
    assert not set(info.preprocessing.views) & {*SWING_VIEWS, "poses"}


def test_real_strokes_are_learnt_for_left_handers_too(shared, run):
    clips, names = shared / "clips/tennis/train", ("backhand slice", "serve")
    for name in names:
        Path("strokes", name).mkdir(parents=True)
        for path in sorted((clips / name).iterdir())[:15:3]:
            shutil.copy(path, Path("strokes", name))
    sportlens.train("strokes", "model")
    model = sportlens.load("model")
    assert set(model.parts.description.recipe["views"]) & set(SWING_VIEWS)

    for name in names:
        with open_clip(clips / name / "18.mp4", 640) as clip:
            frames = np.stack(list(clip.frames(50)))
        assert model.predict(frames[:, :, ::-1]).label == name
    assert model.predict(frames[:1].repeat(9, axis=0)).label is None  # nobody moves
    assert (
        model.predict(sportlens.Span(shared / "video/badminton/rally-01.mp4", 0, 2)).label is None
    )

    assert run("export", "model", "-o", "m.onnx").status == 0
    inputs = sportlens.onnx_inputs(model, clips / "serve/18.mp4")
    [scores], _ = open_session(Path("m.onnx"), "").run(None, inputs)
    assert model.classes[scores.argmax()] == "serve"


def test_views_with_no_share_are_not_computed(clip_model, moves, monkeypatch):
    parts = sportlens.load(clip_model).parts
    whole = make_encoder(parts.backbone.with_preprocessing(views=None, athletes=1), Runtime("cpu"))
    clip = moves / "test/fall/000.mp4"
    [row], columns = whole.encode([whole.prepare(clip)]), {v.name: v.columns for v in whole.views}

    def features_of(*views):
        encoder = make_encoder(parts.backbone.with_preprocessing(views=views), Runtime("cpu"))
        return encoder.encode([encoder.prepare(clip)])[0]

    def expected(*views):
        return np.concatenate([row[columns[name]] for name in views])

    monkeypatch.delattr(TowerEncoder, "encode_patches")
    assert np.array_equal(features_of("scene", "course"), expected("scene", "course"))
    monkeypatch.delattr(footage, "find_movement")
    assert np.array_equal(features_of("scene"), expected("scene"))


def test_a_player_who_stays_in_one_place_for_a_short_clip_is_followed(shared):
    clip = shared / "clips/table-tennis/left lefty backhand/16.mp4"
    assert len(clip_athletes(PoseNetwork(find_pose_weights()), clip)) == 2
