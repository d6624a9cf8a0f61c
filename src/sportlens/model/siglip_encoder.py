"""The fast path: int8 SigLIP 2 on ONNX Runtime, with a quick pass before the full one."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.options import Runtime
from sportlens.core.parallel import map_threads
from sportlens.model.encoder import IsClear
from sportlens.networks.backbone import SIGLIP_DIGEST, SIGLIP_PREPROCESSING, Backbone, BackboneInfo
from sportlens.networks.graphs.sessions import cached_sessions

QUICK_MERGES = np.array([40, 36, 30, 20, 10], dtype=np.int64)  # 196 tokens come down to 60


def has_fast_path(info: BackboneInfo) -> bool:
    """True for the weights and settings on which the benchmarks show agreement with fp32."""
    return info.digest == SIGLIP_DIGEST and info.preprocessing == SIGLIP_PREPROCESSING


class FastSiglipEncoder:
    """Each image runs alone on one core, so its result never depends on its neighbours."""

    name = "int8-3"
    runtime = Runtime()
    has_quick_pass = True
    batch_size = 32

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        self.prepare = backbone.info.preprocessing.pixels

    def encode(self, inputs: Sequence[Pixels], is_clear: IsClear | None = None) -> Floats:
        trunk, tail = self._sessions

        def finish(tokens: Floats, merges: Any) -> Floats:
            features: Floats = tail.run(None, {"tokens": tokens, "merges": merges})[0][0]
            return features

        def one(image: Pixels) -> Floats:
            tokens = trunk.run(None, {"pixels": image})[0]
            if is_clear and is_clear(features := finish(tokens, QUICK_MERGES)):
                return features
            return finish(tokens, 0 * QUICK_MERGES)

        return np.stack(map_threads(one, inputs))

    @cached_property
    def _sessions(self) -> list[Any]:
        return cached_sessions(f"{SIGLIP_DIGEST[:16]}-{self.name}", self._build)

    def _build(self) -> list[bytes]:
        from sportlens.networks.graphs.siglip import tail_graph, trunk_graph

        weights = self.backbone.checked_tensors()
        return map_threads(lambda build: build(weights), (trunk_graph, tail_graph))
