"""Varies a track as another camera, another athlete or the pose network's mistakes would."""

from dataclasses import replace

import numpy as np

from sportlens.athletes.joints import ANKLES, KNEES, MIRRORED, TOES
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats
from sportlens.spotting.features import smoothed

TURN, TILT = 0.8, 0.15  # the deviations of the camera's angles, in radians
LEGLESS_SHARE = 0.2
SWAP_STEPS = 120  # The pose network mixes up left and right about once in so many steps.


def varied(track: Track, rng: np.random.Generator) -> Track:
    count, turn, tilt = len(track), rng.normal(0, TURN), rng.normal(0, TILT)
    about_upright = [[np.cos(turn), 0, np.sin(turn)], [0, 1, 0], [-np.sin(turn), 0, np.cos(turn)]]
    about_level = [[1, 0, 0], [0, np.cos(tilt), np.sin(tilt)], [0, -np.sin(tilt), np.cos(tilt)]]
    rotation = np.array(about_level, np.float32) @ np.array(about_upright, np.float32)

    # The places in the picture are the more exact, so only the depth comes from those in metres.
    flat, hips = track.joints - track.hips[:, None], track.hips
    scale = track.sides[:, None, None] * np.median(
        np.linalg.norm(flat, axis=(1, 2))
        / np.linalg.norm(track.metres[..., :2], axis=(1, 2))
        / track.sides
    )
    solid = np.concatenate([flat, scale * track.metres[..., 2:]], axis=2)
    vigour, way = np.exp(rng.normal(0, 0.2)), np.exp(rng.normal(-0.2, 0.5))
    shaking = rng.exponential(0.008)

    def changed(poses: Floats, unit: Floats | float) -> Floats:
        usual = smoothed(poses, 10)
        noise = shaking * unit * rng.standard_normal(poses.shape, np.float32)
        return np.asarray((usual + vigour * (poses - usual)) @ rotation.T + noise, np.float32)

    metres, flat = changed(track.metres, 1), np.asarray(changed(solid, scale)[..., :2])
    for start in rng.integers(count, size=rng.poisson(count / SWAP_STEPS)):
        rows = slice(start, start + rng.integers(1, 4))
        metres[rows], flat[rows] = metres[rows][:, MIRRORED] * [1, 1, -1], flat[rows][:, MIRRORED]
    ground = hips - track.camera
    confidence = track.confidence.copy()
    confidence[:, [*KNEES, *ANKLES, *TOES]] *= rng.random() > LEGLESS_SHARE
    return replace(
        track,
        joints=flat + hips[:, None],
        metres=metres,
        confidence=confidence,
        camera=hips
        - ground
        * np.array([way * rng.choice([-1, 1]) if abs(turn) > 1 else way, way**0.5], np.float32),
        movement=track.movement * np.float32(np.exp(rng.normal(0, 0.4))),
    )
