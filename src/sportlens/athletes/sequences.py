"""Tracks as sequences of numbers that depend little on where the camera stands."""

from collections.abc import Sequence

import numpy as np

from sportlens.athletes.bodies import (
    ANKLES,
    ELBOWS,
    FOREFINGERS,
    HIPS,
    KNEES,
    NOSE,
    SHOULDERS,
    WRISTS,
)
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats, unit

JOINTS = [NOSE, *SHOULDERS, *ELBOWS, *WRISTS, *FOREFINGERS, *KNEES, *ANKLES]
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


def pose_sequence(track: Track) -> Floats:
    """Describe each step by the pose, its change, and the body's way over the ground."""
    sides = smoothed(track.sides, SIZE_STEPS)[:, None]
    direction, facing = heading(track), heading(track, 4 * SIZE_STEPS)
    in_picture = (track.joints - track.hips[:, None]) / sides[:, None]
    own = turned(track.metres, direction)
    # Seen from behind, left and right are swapped, and so is the way forward.
    front = np.sign(facing[:, :1])
    way = change(smoothed(track.hips - track.camera, 0.7)) / sides
    feet = change(smoothed(track.joints[:, ANKLES].mean(axis=1) - track.camera, 0.7)) / sides
    flat = in_picture * np.stack([front, np.ones_like(front)], axis=-1)
    parts = [
        2 * own[:, JOINTS],
        5 * flat[:, JOINTS],
        6 * change(own[:, ARMS]),
        15 * change(flat[:, JOINTS]),
        15 * np.linalg.norm(change(in_picture[:, JOINTS]), axis=-1),
        6 * np.linalg.norm(change(track.metres[:, ARMS]), axis=-1),
        25 * way * front,
        25 * feet * front,
        25 * way[:, 1],
        25 * np.linalg.norm(way, axis=-1),
        (direction * facing).sum(axis=-1),
        direction[:, 0] * facing[:, 1] - direction[:, 1] * facing[:, 0],
        5 * track.movement,
    ]
    return np.hstack([part.reshape(len(track), -1) for part in parts], dtype=np.float32).clip(-5, 5)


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
        values[row, inside] = sequence[np.rint(own[inside]).astype(int)]
    return values, present
