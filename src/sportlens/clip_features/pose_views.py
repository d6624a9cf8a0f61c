"""The views of a clip that come from its athletes' poses.

A stored model's head depends on every step here, so a change needs a new version.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from sportlens.athletes.joints import (
    ANKLES,
    ELBOWS,
    HIPS,
    KNEES,
    LANDMARKS,
    SHOULDERS,
    TOES,
    WRISTS,
)
from sportlens.athletes.posing import Poser
from sportlens.athletes.selection import MOST_ATHLETES, athletes_among
from sportlens.athletes.steps import RATE, WORKING_SIDE, read_steps
from sportlens.athletes.tracking import follow_people
from sportlens.athletes.tracks import Track
from sportlens.clip_features.footage import BOTH
from sportlens.clip_features.optical_flow import slices
from sportlens.core.arrays import Floats, unit
from sportlens.media.clips import Source, open_clip
from sportlens.networks.pose import PoseNetwork

SWING_VIEWS = ("swing", "everyone's swings")  # each is the same for a clip and its mirror image
POSE_VIEWS = (*SWING_VIEWS, "poses")
LONGEST_S = 10  # of a longer clip, only this much in the middle is followed

FILTERS, TAPS = 2048, 7
STRIDES = (2, 3, 4)  # steps between a filter's taps, for quick and for slow strokes
SWING_SLICES, PLACE_SLICES, SPEED_SLICES = 2, 4, 3
SPREAD_M = 0.15  # how far a joint typically lies from its usual place
POSTURE_SHARE = 0.5  # of the mean pose is taken off, since it tells more of the person
LEG_WEIGHT = 0.5  # footwork varies more within a stroke than the arms do
MEASURE_COUNT, MEASURE_WEIGHT = 4, 3.0  # these measures stand beside the joints' places
PACE_POWER = 0.7  # one would make the arms move evenly, and zero would leave time as it is
THRESHOLD = 1.0  # a typical filter counts only the response above this
SIDE_M = 2.5  # the side of the square around a body, roughly
SPEED_WEIGHT = 2.0  # it gives the speeds about the same spread as the places
POSES_SIZE = len(LANDMARKS) * (2 + 3 + 3) * (PLACE_SLICES + 2 * SPEED_SLICES)


def clip_athletes(network: PoseNetwork, source: Source) -> list[Track]:
    with open_clip(source, WORKING_SIDE) as clip:
        spare_s = max(clip.end_s - clip.start_s - LONGEST_S, 0) / 2
        first, end = round((clip.start_s + spare_s) * RATE), round((clip.end_s - spare_s) * RATE)
        people, _ = follow_people(Poser(network), read_steps(clip, range(first, max(end, 1)), RATE))
    return athletes_among(people, may_sit=True)


def pose_views(tracks: Sequence[Track]) -> dict[str, Floats]:
    """Give each of `POSE_VIEWS` by name. A clip with no athlete has zeros."""
    if not tracks:
        sizes = (SWING_SLICES * FILTERS, SWING_SLICES * FILTERS, len(BOTH) * POSES_SIZE)
        return {name: np.zeros(n, np.float32) for name, n in zip(POSE_VIEWS, sizes, strict=True)}
    ranked = sorted(tracks, key=prominence, reverse=True)[:MOST_ATHLETES]
    swings = [unit(_swing(track) + _swing(track.mirrored())) for track in ranked]
    # The two main athletes go from left to right, or from far to near.
    pair = sorted(ranked[:2], key=lambda track: float(track.hips.mean()))
    poses = np.stack([_poses(track) for track in pair])[BOTH]
    views = swings[0], unit(np.sum(swings, axis=0)), poses.ravel()
    return dict(zip(POSE_VIEWS, views, strict=True))


def _turned_to_heading(metres: Floats) -> Floats:
    """Turn T poses about the vertical, so that it does not matter where the camera stands.

    All are turned by the body's mean heading, which keeps the trunk's own turn during a stroke.
    """
    left, right = (metres[:, [SHOULDERS[side], HIPS[side]]].sum(axis=1) for side in (0, 1))
    cosine, sine = unit(unit((left - right)[:, [0, 2]]).sum(axis=0))
    return metres @ np.array([[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]], np.float32)


def _upright(metres: Floats) -> Floats:
    """Tilt T poses so that it does not matter how far the camera looks down."""
    cosine, sine = unit((metres[:, ANKLES] - metres[:, SHOULDERS]).mean(axis=(0, 1))[1:])
    return metres @ np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]], np.float32)


def _sharpened_metres(track: Track) -> Floats:
    """Take only the depth from the poses in metres, since those in the picture are more exact."""
    in_picture = track.joints - track.hips[:, None]
    scale = (in_picture * track.metres[..., :2]).sum() / max(np.square(in_picture).sum(), 1e-12)
    return np.concatenate([scale * in_picture, track.metres[..., 2:]], axis=2)


def prominence(track: Track) -> float:
    """The main athlete is large in the picture, stays in it and swings the arms."""
    travel = np.linalg.norm(np.diff(track.metres[:, WRISTS], axis=0), axis=2).sum()
    return float(np.median(track.sides) * np.sqrt(travel))


def _swing(track: Track) -> Floats:
    """Measure how strongly each of many random filters in time responds, early and late."""
    course = _course(track)
    course = (course - POSTURE_SHARE * course.mean(axis=0)) / SPREAD_M
    offsets = np.multiply.outer(STRIDES, np.arange(TAPS) - TAPS // 2)
    taps = (np.arange(len(track))[:, None] + offsets[:, None]).clip(0, len(track) - 1)
    weight, thresholds = _filters()
    responses = (course[taps].reshape(-1, len(weight)) @ weight - thresholds).clip(min=0)
    by_stride = responses.reshape(len(STRIDES), len(track), FILTERS)
    return np.asarray(np.sqrt(slices(by_stride, SWING_SLICES)).sum(axis=0).ravel())


def _course(track: Track) -> Floats:
    """Describe the body at each step. Time is stretched where the arms are quick."""
    poses = _turned_to_heading(_upright(metres := _sharpened_metres(track)))
    poses[:, [*KNEES, *ANKLES, *TOES]] *= LEG_WEIGHT
    [smooth] = slices(poses[None], len(poses))
    speeds = np.linalg.norm(np.gradient(smooth, axis=0), axis=2)
    # Both hands on the racket, the trunk's turn and the wrists' speeds each get a column.
    hands_gap = np.linalg.norm(np.diff(metres[:, WRISTS], axis=1), axis=2)
    trunk_turn = np.diff(poses[:, SHOULDERS, 2])
    measures = MEASURE_WEIGHT * np.hstack([hands_gap, trunk_turn, 2 * speeds[:, WRISTS]])
    values = np.hstack([poses.reshape(len(poses), -1), measures])

    pace = speeds[:, [*ELBOWS, *WRISTS]].sum(axis=1) ** PACE_POWER + 1e-6
    progress = np.cumsum(pace) - pace / 2
    even = np.linspace(progress[0], progress[-1], len(progress))
    return np.array([np.interp(even, progress, column) for column in values.T], np.float32).T


@cache
def _filters() -> tuple[Floats, Floats]:
    rng = np.random.RandomState(0)  # NumPy promises that this generator never changes
    weight = unit(rng.standard_normal((FILTERS, TAPS * (3 * len(LANDMARKS) + MEASURE_COUNT)))).T
    return weight.astype(np.float32), rng.normal(THRESHOLD, 1, FILTERS).astype(np.float32)


def _poses(track: Track) -> Floats:
    """Give each joint's place and speed in slices of time. Left and right stay as they are."""
    in_picture = (track.joints - track.hips[:, None]) * SIDE_M / np.median(track.sides)
    places = np.concatenate([in_picture, track.metres, _turned_to_heading(track.metres)], axis=2)
    speeds = np.gradient(places, axis=0)
    each_way = SPEED_WEIGHT * np.sqrt(np.concatenate([speeds, -speeds], axis=2).clip(min=0))
    parts = slices(places[None], PLACE_SLICES), slices(each_way[None], SPEED_SLICES)
    return np.concatenate([part.ravel() for part in parts]).astype(np.float32)
