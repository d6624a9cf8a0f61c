"""The default features of a clip: several views of it, side by side in one vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from sportlens.athletes.footage import Footage, read_footage
from sportlens.core.arrays import Floats
from sportlens.core.options import Runtime
from sportlens.media.clips import Source
from sportlens.model.clip_views import FLOWS_SHAPE, network_views
from sportlens.model.encoder import Encoder, IsClear, PatchEncoder
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.graphs.sessions import open_session

REPEATED_VIEWS = ("athletes in time", "moving parts")  # each holds many vectors of the backbone


@dataclass(frozen=True)
class View:
    """Some columns of a clip's vector."""

    name: str
    columns: slice
    width: int | None
    """The length of the backbone's vectors, if the view holds several of them."""


class ClipEncoder:
    """One encoder sees the athletes' crops, and another sees two whole frames."""

    runtime = Runtime()
    has_quick_pass = False
    batch_size = 8

    def __init__(self, crops: PatchEncoder, scenes: Encoder) -> None:
        self.backbone, self.crops, self.scenes = crops.backbone, crops, scenes
        self.name = f"athletes-1 {crops.name}, {scenes.backbone.info.digest[:16]} {scenes.name}"

    def prepare(self, source: Source) -> Footage:
        side = self.backbone.info.preprocessing.width
        return read_footage(source, side, self.scenes.backbone.info.preprocessing)

    def encode(self, inputs: Sequence[Footage], is_clear: IsClear | None = None) -> Floats:
        rows = [np.concatenate([v.ravel() for v in self._views(f).values()]) for f in inputs]
        return np.stack(rows).astype(np.float32)

    @cached_property
    def views(self) -> list[View]:
        views, start = [], 0
        for name, values in self._views(self.prepare(np.zeros((1, 16, 16, 3), np.uint8))).items():
            width = values.shape[-1] if name in REPEATED_VIEWS else None
            views.append(View(name, slice(start, start + values.size), width))
            start += values.size
        return views

    def _views(self, footage: Footage) -> dict[str, Floats]:
        crops = footage.crops.reshape(-1, *footage.crops.shape[2:])
        pooled, patches = self.crops.encode_patches(crops)
        scenes = self.scenes.encode(list(footage.scenes), lambda _: True)
        session = _views_session(patches.shape[1])
        inputs = {"scenes": scenes, "pooled": pooled, "patches": patches, "flows": footage.flows}
        names = (output.name for output in session.get_outputs())
        return dict(zip(names, session.run(None, inputs), strict=True)) | footage.motion


@cache
def _views_session(patch_count: int) -> Any:
    g = Graph()
    views = network_views(
        g,
        g.input("scenes", np.float32, [2, "scene width"]),
        g.input("pooled", np.float32, ["crops", "width"]),
        g.input("patches", np.float32, ["crops", patch_count, "depth"]),
        g.input("flows", np.float32, FLOWS_SHAPE),
        patch_count,
    )
    model = g.model({name: (view, np.float32, None) for name, view in views.items()})
    return open_session(model.SerializeToString())
