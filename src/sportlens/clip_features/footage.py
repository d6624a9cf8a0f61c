"""What is taken from a clip before any network runs: scenes, crops of the athletes, and flow.

A stored model's head depends on every step here, so a change needs a new version.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from sportlens.athletes.movement import Movement, crop, find_movement
from sportlens.clip_features.optical_flow import FLOW_SIDE, by_place, course, flow
from sportlens.core.arrays import Floats, Pixels
from sportlens.core.parallel import map_threads
from sportlens.media.clips import Source, open_clip
from sportlens.media.images import picture_box
from sportlens.networks.preprocessing import Preprocessing

WORKING_SIDE = 720
MOMENTS = 12  # pairs of frames for the flow; the backbone sees every second one
MOST_GAP_S = 0.08  # within a pair: flow cannot follow a swing over longer
SCENE_MOMENTS = (2, 9)
SCENE_FLOW_SIDE = 64
BOTH = [0, -1]  # picks two athletes, so that a lone one takes both places

SCENE_VIEWS = ("scene", "scene in time")
CROP_VIEWS = ("athletes", "athletes in time", "moving parts")
FLOW_VIEWS = ("athletes' flow", "scene's flow", "course", "speed")


@dataclass(frozen=True)
class Footage:
    """What the wanted views need of one clip with M athletes."""

    inputs: dict[str, Any]
    """The networks' inputs by name.

    `scenes` is 2 x H x W x 3, and `crops` is M x MOMENTS / 2 x H x W x 3. `flows` is M x MOMENTS x
    FLOW_SIDE x FLOW_SIDE x 4, without the camera's movement.
    """
    motion: dict[str, Floats]
    """The views that need no backbone, by name."""


def read_footage(
    source: Source, crop_side: int, scene_size: Preprocessing, views: Collection[str]
) -> Footage:
    """Read a clip, and do only the work that `views` need."""

    def wants(*names: str) -> bool:
        return any(name in views for name in names)

    with open_clip(source, WORKING_SIDE) as clip:
        moments = clip.pairs(MOMENTS, MOST_GAP_S)
    whole = moments[0][0].image.size  # the size may change within a recording
    box = picture_box([moments[index][0].image for index in (0, *SCENE_MOMENTS, -1)])
    pairs = [
        (np.asarray(a.image.resize(whole).crop(box)), np.asarray(b.image.resize(whole).crop(box)))
        for a, b in moments
    ]
    inputs, motion = dict[str, Any](), dict[str, Floats]()
    if wants(*SCENE_VIEWS):
        inputs["scenes"] = np.stack([scene_size.pixels(pairs[index][0]) for index in SCENE_MOMENTS])
    if not wants(*CROP_VIEWS, *FLOW_VIEWS):
        return Footage(inputs, motion)
    movement = find_movement(pairs)
    if wants(*CROP_VIEWS):
        crops = [
            [crop(pairs[moment][0], track[moment], crop_side) for moment in range(1, MOMENTS, 2)]
            for track in movement.tracks
        ]
        inputs["crops"] = np.array(crops)
    if wants("moving parts", *FLOW_VIEWS):
        gap_s = max(float(np.median([b.time_s - a.time_s for a, b in moments])), 1e-3)
        flows, motion = _flows(pairs, movement, gap_s)
        if wants("moving parts"):
            inputs["flows"] = flows.astype(np.float32, copy=False)
    return Footage(inputs, motion)


def _flows(
    pairs: list[tuple[Pixels, Pixels]], movement: Movement, gap_s: float
) -> tuple[Floats, dict[str, Floats]]:
    """Give the athletes' optical flow, and each of `FLOW_VIEWS` by name."""

    def flows_at(moment: int) -> tuple[Floats, list[Floats]]:
        (first, second), camera = pairs[moment], movement.cameras[moment]
        athletes = [
            flow(crop(first, box, FLOW_SIDE), crop(second, box, FLOW_SIDE, camera))
            * crop(movement.changes[moment], box * movement.scale, FLOW_SIDE)[..., None]
            for box in (track[moment] for track in movement.tracks)
        ]
        return flow(_small(first), _small(second)), athletes

    of_scene, of_athletes = zip(*map_threads(flows_at, range(MOMENTS)), strict=True)
    scene_flows, flows = np.stack(of_scene)[None], np.stack(of_athletes, axis=1)
    amounts = [movement.changes.mean(), scene_flows.mean(), *flows.mean((1, 2, 3, 4))[BOTH]]
    both = flows[BOTH]
    return flows, {
        "athletes' flow": by_place(both, 6),
        "scene's flow": by_place(scene_flows, 4),
        "course": np.concatenate([course(both), course(scene_flows)]),
        "speed": np.log(np.array(amounts) / gap_s + 0.01),
    }


def _small(frame: Pixels) -> Pixels:
    size = (SCENE_FLOW_SIDE, SCENE_FLOW_SIDE)
    return np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
