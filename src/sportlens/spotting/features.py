"""Tracks as sequences of numbers that depend little on where the camera stands.

A stored model names the version of the features that it learnt from, so a version never changes.
"""

from collections.abc import Sequence

import numpy as np

from sportlens.athletes.joints import (
    ANKLES,
    ELBOWS,
    FOREFINGERS,
    HIPS,
    KNEES,
    NOSE,
    SHOULDERS,
    WRISTS,
)
from sportlens.athletes.tracks import Track, interpolated
from sportlens.core.arrays import Floats, unit

FEATURES_VERSION = 2
JOINTS = [NOSE, *SHOULDERS, *ELBOWS, *WRISTS, *FOREFINGERS, *KNEES, *ANKLES]
LEGS = [*KNEES, *ANKLES]
ARMS = [*ELBOWS, *WRISTS]
SIZE_STEPS, HEADING_STEPS = 8, 1.5  # over how many steps each is smoothed


def smoothed(values: Floats, steps: float) -> Floats:
    """Average over time with a bell curve of that deviation."""
    reach = round(2.5 * steps)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / steps) ** 2)
    padded = np.pad(values, [(reach, reach), *[(0, 0)] * (values.ndim - 1)], mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(bell), axis=0)
    return np.asarray(windows @ (bell / bell.sum()), np.float32)


def change(values: Floats) -> Floats:
    """Give the change from each step to the next, about the step."""
    return np.gradient(values, axis=0) if len(values) > 1 else 0 * values


def heading(track: Track, steps: float = HEADING_STEPS) -> Floats:
    """Give the direction from the right side to the left one, as T x (across, depth)."""
    left, right = (track.metres[:, [HIPS[side], SHOULDERS[side]]].sum(axis=1) for side in (0, 1))
    return unit(smoothed((left - right)[:, [0, 2]], steps))


def turned(metres: Floats, direction: Floats) -> Floats:
    """Turn T x joints x 3 about the upright axis, so that `direction` points across."""
    cosine, sine = direction[:, :1], direction[:, 1:]
    across, down, depth = np.moveaxis(metres, -1, 0)
    return np.stack([across * cosine + depth * sine, down, depth * cosine - across * sine], axis=-1)


def pose_sequence(track: Track, version: int = FEATURES_VERSION) -> Floats:
    """Give all the features of each step in one row."""
    groups = feature_groups(track, version).values()
    return np.hstack([each.reshape(len(track), -1) for each in groups], dtype=np.float32).clip(
        -5, 5
    )


def feature_groups(track: Track, version: int) -> dict[str, Floats]:
    """Describe each step by the pose, its change, and the body's way over the ground.

    Version 2 leaves out legs that are not seen, and says more about the arms and the trunk.
    """
    sides = smoothed(track.sides, SIZE_STEPS)[:, None]
    direction, facing = heading(track), heading(track, 4 * SIZE_STEPS)
    in_picture = (track.joints - track.hips[:, None]) / sides[:, None]
    own = turned(track.metres, direction)
    # Seen from behind, left and right are swapped, and so is the way forward.
    front = np.sign(facing[:, :1])
    way = change(smoothed(track.hips - track.camera, 0.7)) / sides
    feet = change(smoothed(track.feet - track.camera, 0.7)) / sides
    flat = in_picture * np.stack([front, np.ones_like(front)], axis=-1)
    has_legs, seen = np.ones((len(track), 1), np.float32), np.ones((len(track), len(JOINTS), 1))
    if version >= 2:
        has_legs = (4 * smoothed(track.confidence[:, LEGS].max(axis=1), 3) - 1).clip(0, 1)[:, None]
        seen[:, -len(LEGS) :] = has_legs[:, None]
    groups = {
        "pose in metres": 2 * own[:, JOINTS] * seen,
        "pose in the picture": 5 * flat[:, JOINTS] * seen,
        "arms' change in metres": 6 * change(own[:, ARMS]),
        "change in the picture": 15 * change(flat[:, JOINTS]) * seen,
        "speed in the picture": 15 * _length(change(in_picture[:, JOINTS]) * seen),
        "arms' speed in metres": 6 * _length(change(track.metres[:, ARMS])),
        "hips' way": 25 * way * front,
        "feet's way": 25 * feet * front * has_legs,
        "rise": 25 * way[:, 1],
        "pace": 25 * _length(way),
        "trunk's turn": (direction * facing).sum(axis=-1),
        "trunk's turn aside": direction[:, 0] * facing[:, 1] - direction[:, 1] * facing[:, 0],
        "change of the picture": 5 * track.movement,
    }
    if version < 2:
        return groups
    hands = in_picture[:, WRISTS] - in_picture[:, SHOULDERS].mean(axis=1, keepdims=True)
    speeds, shoulders = _length(change(hands)), np.diff(flat[:, SHOULDERS], axis=1)[:, 0]
    usual_hands = turned(track.metres[:, WRISTS], facing)
    return groups | {
        "legs in view": has_legs,
        "reach": 8 * _length(hands) - 1,
        "reach in metres": 4 * _length(own[:, WRISTS] - own[:, SHOULDERS]) - 1.5,
        "hands apart": 6 * _length(hands[:, 0] - hands[:, 1]) - 1,
        "hands as the athlete usually faces": 2.5 * usual_hands,
        "their change": 6 * change(usual_hands),
        "hands' speed beside their usual": 0.6
        * speeds
        / (smoothed(speeds.mean(axis=1), 12)[:, None] + 0.01),
        "hands' quickening": 20 * change(speeds),
        "shoulders' change": 25 * change(shoulders),
    }


def _length(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.square(vectors).sum(axis=-1)))


def swing(track: Track) -> Floats:
    """Give the speed of the faster wrist about the hips, in crop sides a step."""
    wrists = (track.joints[:, WRISTS] - track.hips[:, None]) / np.median(track.sides)
    return np.asarray(np.linalg.norm(change(wrists), axis=-1).max(axis=1))


def side_by_side(
    firsts: Sequence[int], sequences: Sequence[Floats], steps: Floats
) -> tuple[Floats, Floats]:
    """Sample A sequences at T steps, which need not be whole. Also say where each is present."""
    values = np.zeros((len(sequences), len(steps), sequences[0].shape[1]), np.float32)
    present = np.zeros(values.shape[:2], np.float32)
    for row, (first, sequence) in enumerate(zip(firsts, sequences, strict=True)):
        own = steps - first
        present[row] = inside = (own > -0.5) & (own < len(sequence) - 0.5)
        values[row, inside] = interpolated(sequence, own[inside].clip(0, len(sequence) - 1))
    return values, present
