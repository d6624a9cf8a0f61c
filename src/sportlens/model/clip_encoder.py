"""The default features of a clip: several views of it, side by side in one vector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, get_args

import numpy as np

from sportlens.athletes.record import TRACKER
from sportlens.clip_features.footage import Footage, read_footage
from sportlens.clip_features.pose_views import POSE_VIEWS, clip_athletes, pose_views
from sportlens.clip_features.views import FLOWS_SHAPE, network_views
from sportlens.core.arrays import Floats
from sportlens.core.errors import ModelError
from sportlens.core.parallel import map_threads
from sportlens.media.clips import Source
from sportlens.model.encoders import Encoder, IsClear, PatchEncoder
from sportlens.networks.backbone import Backbone
from sportlens.networks.graphs.builder import Graph, Shape
from sportlens.networks.graphs.sessions import open_session
from sportlens.networks.pose import PoseNetwork
from sportlens.networks.preprocessing import ViewName

BLANK_CLIP = np.zeros((1, 16, 16, 3), np.uint8)  # it shows the shapes that any clip gives
REPEATED_VIEWS = ("athletes in time", "moving parts")  # each holds many vectors of the backbone


@dataclass(frozen=True)
class View:
    """Some columns of a clip's vector."""

    name: str
    columns: slice
    width: int | None
    """The length of the backbone's vectors, if the view holds several of them."""


class ClipEncoder(Encoder):
    """One encoder sees the athletes' crops, and another sees two whole frames.

    It computes only the views that the preprocessing names, and runs no network that they lack.
    """

    def __init__(self, crops: PatchEncoder, scenes: Encoder) -> None:
        super().__init__(crops.backbone)
        self.crops, self.scenes = crops, scenes
        size = self.backbone.info.preprocessing
        every = (
            name for name in get_args(ViewName) if size.athletes != 1 or name not in POSE_VIEWS
        )
        self.view_names = [name for name in every if size.views is None or name in size.views]
        self._has_poses = any(name in POSE_VIEWS for name in self.view_names)
        if self._has_poses and not self.backbone.pose:
            raise ModelError("The model's views need the pose network, which it does not have")
        version = f"athletes-{size.athletes}" + f" {TRACKER}" * self._has_poses
        self.name = f"{version} {crops.name}, {scenes.backbone.info.digest[:16]} {scenes.name}"

    def prepare(self, source: Source) -> Footage:
        side, whole = self.backbone.info.preprocessing.width, self.scenes.backbone.info
        footage = read_footage(source, side, whole.preprocessing, self.view_names)
        motion = footage.motion
        if self._has_poses and self.backbone.pose:
            motion = motion | pose_views(clip_athletes(PoseNetwork(self.backbone.pose), source))
        return Footage(footage.inputs, {n: motion[n] for n in self.view_names if n in motion})

    def backbone_for(self, view_names: Sequence[str]) -> Backbone:
        """Give the backbone of a model that computes only those views."""
        backbone = self.backbone.with_preprocessing(views=tuple(view_names))
        if any(name in POSE_VIEWS for name in view_names):
            return backbone
        return replace(backbone, pose=None, info=backbone.info.model_copy(update={"pose": False}))

    def encode(self, inputs: Sequence[Footage], is_clear: IsClear | None = None) -> Floats:
        found = map_threads(self._views, inputs)
        rows = [np.concatenate([view.ravel() for view in views.values()]) for views in found]
        return np.stack(rows).astype(np.float32)

    @cached_property
    def views(self) -> list[View]:
        views, start = [], 0
        for name, values in self._views(self.prepare(BLANK_CLIP)).items():
            width = values.shape[-1] if name in REPEATED_VIEWS else None
            views.append(View(name, slice(start, start + values.size), width))
            start += values.size
        return views

    def _views(self, footage: Footage) -> dict[str, Floats]:
        inputs, tensors, patch_count = footage.inputs, {}, 0
        if "scenes" in inputs:
            tensors["scenes"] = self.scenes.encode(list(inputs["scenes"]), lambda _: True)
        if "crops" in inputs:
            crops = inputs["crops"].reshape(-1, *inputs["crops"].shape[2:])
            tensors["pooled"], patches = self.crops.encode_patches(crops)
        if "flows" in inputs:
            tensors |= {"patches": patches, "flows": inputs["flows"]}
            patch_count = patches.shape[1]
        session = _views_session(tuple(tensors), patch_count)
        names = (output.name for output in session.get_outputs())
        views = dict(zip(names, session.run(None, tensors), strict=True)) | footage.motion
        return {name: views[name] for name in self.view_names}


@cache
def _views_session(inputs: tuple[str, ...], patch_count: int) -> Any:
    shapes: dict[str, Shape] = {
        "scenes": [2, "scene width"],
        "pooled": ["crops", "width"],
        "patches": ["crops", patch_count, "depth"],
        "flows": FLOWS_SHAPE,
    }
    g = Graph()
    tensors = {name: g.input(name, np.float32, shapes[name]) for name in inputs}
    views = network_views(g, tensors, patch_count)
    model = g.model({name: (view, np.float32, None) for name, view in views.items()})
    return open_session(model.SerializeToString())
