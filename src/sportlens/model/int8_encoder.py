"""The fast path: int8 SigLIP 2 on ONNX Runtime, with a quick pass before the full one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.cache import one_process
from sportlens.core.cached_files import Files, find_entry, store_entry
from sportlens.core.errors import ModelError
from sportlens.core.options import Runtime
from sportlens.core.parallel import map_threads
from sportlens.networks.backbone import Backbone, BackboneInfo, weights_digest
from sportlens.networks.graphs.sessions import open_session
from sportlens.networks.preprocessing import Preprocessing

# The weights on which benchmarks/images.py shows agreement with fp32, and their preprocessing.
VERIFIED_DIGEST = "80e00de525bd3e1b068f87f836b747449d3e61ec211065c5441feb4a89226c9c"
VERIFIED_PREPROCESSING = Preprocessing(
    width=224, height=224, resample="bilinear", mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)
)
QUICK_MERGES = np.array([40, 36, 30, 20, 10], dtype=np.int64)  # 196 tokens come down to 60
GRAPHS = ("trunk.onnx", "tail.onnx")
REMEDY = "Install ONNX Runtime again"

Settled = Callable[[Floats], bool]
"""Whether a quick pass's features give an answer so clear that the full pass can be spared."""


def is_verified(info: BackboneInfo) -> bool:
    return info.digest == VERIFIED_DIGEST and info.preprocessing == VERIFIED_PREPROCESSING


class FastEncoder:
    """Each image runs alone on one core, so its result never depends on its neighbours."""

    name = "int8-2"  # keys cached graphs and features: change it whenever the graphs change
    runtime = Runtime()
    has_quick_pass = True
    batch_size = 32

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        self.prepare = backbone.info.preprocessing.pixels

    def encode(self, inputs: Sequence[Pixels], settled: Settled | None = None) -> Floats:
        trunk, tail = self._sessions

        def finish(tokens: Floats, merges: Any) -> Floats:
            features: Floats = tail.run(None, {"tokens": tokens, "merges": merges})[0][0]
            return features

        def one(image: Pixels) -> Floats:
            tokens = trunk.run(None, {"pixels": image})[0]
            if settled and settled(features := finish(tokens, QUICK_MERGES)):
                return features
            return finish(tokens, 0 * QUICK_MERGES)

        return np.stack(map_threads(one, inputs))

    @cached_property
    def _sessions(self) -> list[Any]:
        name = f"graphs/{self.backbone.info.digest[:16]}-{self.name}"
        if sessions := _cached_sessions(name):
            return sessions
        with one_process("graphs"):
            if sessions := _cached_sessions(name):
                return sessions
            store_entry(name, graphs := self._build())
        # A session that is opened from memory keeps a second copy of its graph there.
        return _cached_sessions(name) or [open_session(graphs[part], REMEDY) for part in GRAPHS]

    def _build(self) -> Files:
        from sportlens.networks.graphs.siglip import tail_graph, trunk_graph

        # The graphs serve every model with this digest, so damage must not get into them.
        if weights_digest(self.backbone.folder) != VERIFIED_DIGEST:
            raise ModelError(f"{self.backbone.folder}: the weights are damaged")
        weights = dict(self.backbone.tensors())
        return dict(zip(GRAPHS, (trunk_graph(weights), tail_graph(weights)), strict=True))


def _cached_sessions(name: str) -> list[Any]:
    if folder := find_entry(name):
        with suppress(ModelError):  # The cache has just been deleted.
            return [open_session(folder / part, REMEDY) for part in GRAPHS]
    return []
