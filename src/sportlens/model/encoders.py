"""Encoders turn images or clips into features. `make_encoder` chooses the one that suits."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.cache import digest
from sportlens.core.options import Precision, Runtime
from sportlens.core.parallel import map_threads
from sportlens.core.ray_connection import connect
from sportlens.media.clips import Source
from sportlens.networks.backbone import (
    GRAPH_FILE,
    SIGLIP_DIGEST,
    SIGLIP_PREPROCESSING,
    Backbone,
    BackboneInfo,
)
from sportlens.networks.graphs.sessions import cached_sessions, open_session
from sportlens.networks.torch_extra import require_torch, resolved_device

IsClear = Callable[[Floats], bool]
"""Tells whether a quick pass's features give an answer so clear that the full pass is spared."""


class Encoder(Hashable, Protocol):
    """It loads its weights when first used, so a run whose features are all cached needs none."""

    backbone: Backbone
    runtime: Runtime
    """The device, precision and cluster as the user asked for them."""
    name: str
    """It keys the cached features, so it changes whenever they would."""
    has_quick_pass: bool
    batch_size: int

    @property
    def prepare(self) -> Callable[[Source], Any]:
        """Decodes one image or clip into what `encode` takes. Threads may call it together."""

    def encode(self, inputs: Sequence[Any], is_clear: IsClear | None = None) -> Floats:
        """Give one row for each input. With `is_clear`, a quick pass may stand in for the full."""


class PatchEncoder(Encoder, Protocol):
    def encode_patches(self, pixels: Pixels) -> tuple[Floats, Floats]:
        """Give N square images' features (N x D), and those of their patches (N x P x D)."""


def framed(backbone: Backbone, source: Source) -> Source:
    """Give the source itself, or its athlete's close-ups if the backbone was trained on those."""
    size = backbone.info.preprocessing
    if not (size.close_up and size.frames and backbone.pose):
        return source
    from sportlens.clip_features.close_ups import close_ups  # it imports OpenCV
    from sportlens.networks.pose import PoseNetwork

    return close_ups(PoseNetwork(backbone.pose), source, size.frames, max(size.uncropped))


def input_pixels(backbone: Backbone, source: Source) -> Pixels:
    return backbone.info.preprocessing.pixels(framed(backbone, source))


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


if TYPE_CHECKING:
    from sportlens.networks.with_torch.running import NetworkRunner


class TorchEncoder:
    """Runs any backbone, on any device."""

    name = "fp32"
    runtime = Runtime()
    has_quick_pass = False

    def __init__(self, backbone: Backbone, device: str) -> None:
        require_torch(f"The backbone {backbone.info.name}")
        self.backbone, self._device = backbone, device
        self.prepare = partial(input_pixels, backbone)
        self.batch_size = 4 if backbone.info.preprocessing.frames else 32

    @cached_property
    def _runner(self) -> "NetworkRunner":
        from sportlens.networks.with_torch.running import NetworkRunner

        return NetworkRunner(self.backbone, self._device)

    def encode(self, inputs: Sequence[Pixels], is_clear: IsClear | None = None) -> Floats:
        return self._runner.features(np.stack(inputs))

    def encode_patches(self, pixels: Pixels) -> tuple[Floats, Floats]:
        return self._runner.patches(pixels)


def make_encoder(backbone: Backbone, runtime: Runtime) -> Encoder:
    if runtime.ray is not None:
        connect(runtime.ray)  # a wrong address is told before any work
    encoder = _choose(backbone, resolved_device(runtime.device), runtime.precision)
    encoder.runtime = runtime
    return encoder


def _choose(backbone: Backbone, device: str, precision: Precision) -> Encoder:
    if backbone.info.preprocessing.athletes:
        from sportlens.model.clip_encoder import ClipEncoder

        whole = backbone.scene or backbone.with_preprocessing(athletes=None)
        crops = _patch_encoder(backbone, device, precision)
        return ClipEncoder(crops, _choose(whole, device, precision))
    if device == "cpu" and precision == "auto" and has_fast_path(backbone.info):
        return FastSiglipEncoder(backbone)
    if device == "cpu" and backbone.has_graph and not backbone.info.has_tower_graph:
        return StoredGraphEncoder(backbone)
    return _patch_encoder(backbone, device, precision)


def _patch_encoder(backbone: Backbone, device: str, precision: Precision) -> PatchEncoder:
    if device == "cpu" and backbone.info.has_tower_graph:
        return TowerEncoder(backbone, int8=backbone.info.int8 and precision == "auto")
    return TorchEncoder(backbone, device)
