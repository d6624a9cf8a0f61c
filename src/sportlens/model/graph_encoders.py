"""Encoders that run one ONNX graph on each image, with one image on each core."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.cache import digest
from sportlens.core.options import Runtime
from sportlens.core.parallel import map_threads
from sportlens.model.encoder import IsClear
from sportlens.model.inputs import input_pixels
from sportlens.networks.backbone import GRAPH_FILE, Backbone
from sportlens.networks.graphs.sessions import cached_sessions, open_session


class TowerEncoder:
    """Runs our own graph of SigLIP 2 or DINOv2."""

    runtime = Runtime()
    has_quick_pass = False

    def __init__(self, backbone: Backbone, *, int8: bool) -> None:
        self.backbone, self.int8 = backbone, int8
        self.name = "int8-tower-1" if int8 else "fp32-tower-1"
        self.prepare = partial(input_pixels, backbone)
        self.batch_size = 4 if backbone.info.preprocessing.frames else 32

    def encode(self, inputs: Sequence[Pixels], is_clear: IsClear | None = None) -> Floats:
        """A clip's frames are encoded one by one, and their features are averaged."""
        pixels = np.stack(inputs)
        pooled, _ = self.encode_patches(pixels.reshape(-1, *pixels.shape[-3:]))
        features: Floats = pooled.reshape(len(inputs), -1, pooled.shape[1]).mean(axis=1)
        return features

    def encode_patches(self, pixels: Pixels) -> tuple[Floats, Floats]:
        run = self._session.run
        pooled, patches = zip(*map_threads(lambda x: run(None, {"pixels": x}), pixels), strict=True)
        return np.concatenate(pooled), np.stack(patches)

    @cached_property
    def _session(self) -> Any:
        def build() -> list[bytes]:
            from sportlens.networks.graphs.image_towers import tower_graph

            return [tower_graph(self.backbone, int8=self.int8)]

        info = self.backbone.info
        key = digest(info.digest, info.preprocessing.model_dump_json())
        return cached_sessions(f"{key[:16]}-{self.name}", build)[0]


class StoredGraphEncoder:
    """Runs the fp32 graph that came with the model."""

    name = "onnx"
    runtime = Runtime()
    has_quick_pass = False
    batch_size = 32

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        self.prepare = partial(input_pixels, backbone)

    @cached_property
    def _session(self) -> Any:
        return open_session(self.backbone.folder / GRAPH_FILE, "Copy the model folder again")

    def encode(self, inputs: Sequence[Pixels], is_clear: IsClear | None = None) -> Floats:
        run = self._session.run
        return np.concatenate(map_threads(lambda x: run(None, {"pixels": x[None]})[0], inputs))
