"""The default features of a clip: several views of it, side by side in one vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from sportlens.athletes.optical_flow import FLOW_SIDE, by_place, cells, course, flow, slices
from sportlens.athletes.tracks import crop, find_movement
from sportlens.core.arrays import Floats, Pixels, unit
from sportlens.core.options import Runtime
from sportlens.media.clips import Source, open_clip
from sportlens.media.images import picture_box
from sportlens.model.encoders import Encoder, TorchEncoder
from sportlens.model.int8_encoder import Settled
from sportlens.networks.backbone import Backbone

WORKING_SIDE = 720
MOMENTS = 12  # pairs of frames for the flow; the backbone sees every second one
MOST_GAP_S = 0.08  # within a pair: flow cannot follow a swing over longer
SCENE_MOMENTS = (2, 9)
SCENE_FLOW_SIDE = 64
POSE_SLICES = 3
BOTH = [0, -1]  # of the movers: a lone one takes both places


@dataclass(frozen=True)
class View:
    """A stretch of the vector. `width` is that of the backbone's features within it, if any."""

    name: str
    columns: slice
    width: int | None


@dataclass(frozen=True)
class Footage:
    """What is taken from a clip before the backbone runs, for its M movers."""

    scenes: list[Pixels]
    crops: Pixels  # M x MOMENTS / 2 x H x W x 3
    flows: Floats  # M x MOMENTS x FLOW_SIDE x FLOW_SIDE x 4, without the camera's movement
    scene_flows: Floats  # 1 x MOMENTS x ..., with it
    speeds: Floats


class AthleteEncoder:
    """A stored model's head depends on every step here, so a change needs a new version.

    `export.views` has the same arithmetic as a graph.
    """

    runtime = Runtime()
    has_quick_pass = False
    batch_size = 8

    def __init__(self, backbone: Backbone, device: str, scenes: Encoder) -> None:
        self.backbone = backbone
        self.name = f"athletes-1, {scenes.backbone.info.digest[:16]} {scenes.name}"
        self.scenes = scenes
        self._images = TorchEncoder(backbone, device)
        self._side = backbone.info.preprocessing.width

    def prepare(self, source: Source) -> Footage:
        with open_clip(source, WORKING_SIDE) as clip:
            moments = clip.pairs(MOMENTS, MOST_GAP_S)
        whole = moments[0][0].image.size  # which may change within a recording
        box = picture_box([moments[index][0].image for index in (0, *SCENE_MOMENTS, -1)])
        pairs = [
            (
                np.asarray(a.image.resize(whole).crop(box)),
                np.asarray(b.image.resize(whole).crop(box)),
            )
            for a, b in moments
        ]
        movement = find_movement(pairs)

        def flows(track: Floats) -> Floats:
            steps = zip(pairs, track, movement.cameras, movement.changes, strict=True)
            return np.stack(
                [
                    flow(crop(first, box, FLOW_SIDE), crop(second, box, FLOW_SIDE, camera))
                    * crop(change, box * movement.scale, FLOW_SIDE)[..., None]
                    for (first, second), box, camera, change in steps
                ]
            )

        def crops(track: Floats) -> Pixels:
            return np.stack([crop(pairs[i][0], track[i], self._side) for i in range(1, MOMENTS, 2)])

        small = (SCENE_FLOW_SIDE,) * 2
        scene_flows = np.stack([flow(*(_resized(f, small) for f in pair)) for pair in pairs])
        own_flows = np.stack([flows(track) for track in movement.tracks])
        gap_s = max(float(np.median([b.time_s - a.time_s for a, b in moments])), 1e-3)
        amounts = [
            movement.changes.mean(),
            scene_flows.mean(),
            *own_flows.mean((1, 2, 3, 4))[[0, -1]],
        ]
        return Footage(
            scenes=[self.scenes.prepare(pairs[index][0]) for index in SCENE_MOMENTS],
            crops=np.stack([crops(track) for track in movement.tracks]),
            flows=own_flows,
            scene_flows=scene_flows[None],
            speeds=np.log(np.array(amounts) / gap_s + 0.01),
        )

    def encode(self, inputs: Sequence[Footage], settled: Settled | None = None) -> Floats:
        rows = [np.concatenate([v.ravel() for v, _ in self._views(f).values()]) for f in inputs]
        return np.stack(rows).astype(np.float32)

    @cached_property
    def views(self) -> list[View]:
        blank = self.prepare(np.zeros((1, 16, 16, 3), np.uint8))
        views, start = [], 0
        for name, (values, width) in self._views(blank).items():
            views.append(View(name, slice(start, start + values.size), width))
            start += values.size
        return views

    def _views(self, footage: Footage) -> dict[str, tuple[Floats, int | None]]:
        movers, moments, *shape = footage.crops.shape
        pooled, patches = self._images.encode_patches(footage.crops.reshape(-1, *shape))
        scenes = unit(self.scenes.encode(footage.scenes, lambda _: True))
        poses = unit(pooled).reshape(movers, moments, -1)[BOTH]
        patches = patches.reshape(movers, moments, *patches.shape[1:])
        # What moves in each direction: a racket, a forearm, a knee. Taking off the mean over the
        # whole track erases what never changes, such as the hall and the shirt's colour.
        patches = patches - patches.mean(axis=(1, 2), keepdims=True)
        weights = cells(footage.flows, round(patches.shape[2] ** 0.5))
        weights = np.sqrt(weights.reshape(movers, moments, -1, *weights.shape[2:]).mean(axis=2))
        parts = unit(slices(np.einsum("mtpk,mtpd->mtkd", weights, patches)))[BOTH]
        return {
            "scene": (unit(scenes.mean(axis=0)), None),
            "scene in time": (scenes[1] - scenes[0], None),
            "athletes": (unit(poses.mean(axis=(0, 1))), None),
            "athletes in time": (unit(slices(poses, POSE_SLICES)), pooled.shape[1]),
            "moving parts": (parts, parts.shape[-1]),
        } | {name: (values, None) for name, values in motion_views(footage).items()}


def motion_views(footage: Footage) -> dict[str, Floats]:
    """The views that need no backbone."""
    flows = footage.flows[BOTH]
    return {
        "athletes' flow": by_place(flows, 6),
        "scene's flow": by_place(footage.scene_flows, 4),
        "course": np.concatenate([course(flows), course(footage.scene_flows)]),
        "speed": footage.speeds,
    }


def _resized(frame: Pixels, size: tuple[int, ...]) -> Pixels:
    return np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
