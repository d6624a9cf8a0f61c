"""Encoders turn images or clips into features. `make_encoder` chooses the one that suits."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.cache import digest
from sportlens.core.errors import UnreadableError
from sportlens.core.options import Precision, Runtime
from sportlens.core.parallel import batched, map_threads
from sportlens.core.ray_connection import connect
from sportlens.media.clips import Source
from sportlens.media.image_processes import ImageProcesses
from sportlens.networks.backbone import (
    GRAPH_FILE,
    SIGLIP_DIGEST,
    SIGLIP_PREPROCESSING,
    Backbone,
    BackboneInfo,
)
from sportlens.networks.graphs.sessions import cached_sessions, open_session
from sportlens.networks.torch_extra import require_torch, resolved_device

if TYPE_CHECKING:
    from sportlens.networks.with_torch.running import NetworkRunner

CPU_BATCH = 8  # More images at once do not fit a processor's caches.
GPU_BATCH, GPU_CLIP_BATCH = 128, 4
LEAST_FOR_PROCESSES, FILES_FOR_A_PROCESS = 64, 16
QUICK_MERGES = np.array([40, 36, 30, 20, 10], dtype=np.int64)  # 196 tokens come down to 60

IsClear = Callable[[Floats], bool]
"""Tells whether a quick pass's features give an answer so clear that the full pass is spared."""


class Encoder(ABC):
    """Any number of threads may use it at once.

    It loads its weights when first used, so a run whose features are all cached needs none.
    """

    name: str
    """It keys the cached features, so it changes whenever they would."""
    runtime = Runtime()
    """The device, precision and cluster as the user asked for them."""
    has_quick_pass = False

    def __init__(self, backbone: Backbone) -> None:
        self.backbone, self._loading, self._loaded = backbone, threading.Lock(), None
        self.batch_size = 1 if backbone.info.preprocessing.takes_clips else CPU_BATCH
        """So many inputs go through the pipeline together."""

    def prepare(self, source: Source) -> Any:
        """Decode one image or clip into what `encode` takes."""
        return input_pixels(self.backbone, source)

    def prepare_each(self, sources: Sequence[Source]) -> list[Any]:
        """Decode a batch. An input that cannot be read gives its `UnreadableError`."""
        return map_threads(self._prepared_or_error, sources)

    def prepare_all(self, sources: Sequence[Source]) -> list[Any]:
        """Decode a batch, and raise for an input that cannot be read."""
        inputs = self.prepare_each(sources)
        for each in inputs:
            if isinstance(each, UnreadableError):
                raise each
        return inputs

    @abstractmethod
    def encode(self, inputs: Sequence[Any], is_clear: IsClear | None = None) -> Floats:
        """Give one row for each input. With `is_clear`, a quick pass may stand in for the full."""

    def _prepared_or_error(self, source: Source) -> Any:
        try:
            return self.prepare(source)
        except UnreadableError as error:
            return error.bare()

    def _once(self, load: Callable[[], Any]) -> Any:
        """Give what `load` gave the first time. Other threads wait for that."""
        with self._loading:
            self._loaded = self._loaded or load()
            return self._loaded


class PatchEncoder(Encoder):
    @abstractmethod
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


class TowerEncoder(PatchEncoder):
    """Runs our own graph of SigLIP 2 or DINOv2, with one image on each core."""

    def __init__(self, backbone: Backbone, *, int8: bool) -> None:
        super().__init__(backbone)
        self.int8, self.name = int8, "int8-tower-1" if int8 else "fp32-tower-1"

    def encode(self, inputs: Sequence[Pixels], is_clear: IsClear | None = None) -> Floats:
        """A clip's frames are encoded one by one, and their features are averaged."""
        pixels = np.stack(inputs)
        pooled, _ = self.encode_patches(pixels.reshape(-1, *pixels.shape[-3:]))
        features: Floats = pooled.reshape(len(inputs), -1, pooled.shape[1]).mean(axis=1)
        return features

    def encode_patches(self, pixels: Pixels) -> tuple[Floats, Floats]:
        run = self._once(self._open).run
        pooled, patches = zip(*map_threads(lambda x: run(None, {"pixels": x}), pixels), strict=True)
        return np.concatenate(pooled), np.stack(patches)

    def _open(self) -> Any:
        def build() -> list[bytes]:
            from sportlens.networks.graphs.image_towers import tower_graph

            return [tower_graph(self.backbone, int8=self.int8)]

        info = self.backbone.info
        key = digest(info.digest, info.preprocessing.model_dump_json())
        return cached_sessions(f"{key[:16]}-{self.name}", build)[0]


class StoredGraphEncoder(Encoder):
    """Runs the fp32 graph that came with the model."""

    name = "onnx"

    def encode(self, inputs: Sequence[Pixels], is_clear: IsClear | None = None) -> Floats:
        path = self.backbone.folder / GRAPH_FILE
        run = self._once(partial(open_session, path, "Copy the model folder again")).run
        return np.concatenate(map_threads(lambda x: run(None, {"pixels": x[None]})[0], inputs))


def has_fast_path(info: BackboneInfo) -> bool:
    """True for the weights and settings on which the benchmarks show agreement with fp32."""
    return info.digest == SIGLIP_DIGEST and info.preprocessing == SIGLIP_PREPROCESSING


class FastSiglipEncoder(Encoder):
    """The fast path: int8 SigLIP 2 on ONNX Runtime, with a quick pass before the full one.

    Each image runs alone on one core, so its result never depends on its neighbours.
    """

    name = "int8-3"
    has_quick_pass = True

    def encode(self, inputs: Sequence[Pixels], is_clear: IsClear | None = None) -> Floats:
        entry = f"{SIGLIP_DIGEST[:16]}-{self.name}"
        trunk, tail = self._once(partial(cached_sessions, entry, self._build))

        def finish(tokens: Floats, merges: Any) -> Floats:
            features: Floats = tail.run(None, {"tokens": tokens, "merges": merges})[0][0]
            return features

        def one(image: Pixels) -> Floats:
            tokens = trunk.run(None, {"pixels": image})[0]
            if is_clear and is_clear(features := finish(tokens, QUICK_MERGES)):
                return features
            return finish(tokens, 0 * QUICK_MERGES)

        return np.stack(map_threads(one, inputs))

    def _build(self) -> list[bytes]:
        from sportlens.networks.graphs.siglip import tail_graph, trunk_graph

        weights = self.backbone.checked_tensors()
        return map_threads(lambda build: build(weights), (trunk_graph, tail_graph))


class TorchEncoder(PatchEncoder):
    """Runs any backbone on any device. With `half`, it computes in bf16 or fp16."""

    def __init__(self, backbone: Backbone, device: str, *, half: bool = False) -> None:
        require_torch(f"The backbone {backbone.info.name}")
        super().__init__(backbone)
        self._device, self._half, self.name = device, half, "half" if half else "fp32"
        size = backbone.info.preprocessing
        self._processes = ImageProcesses(size.uncropped, size.filter)
        if device != "cpu":
            self.batch_size = GPU_CLIP_BATCH if size.takes_clips else GPU_BATCH

    def prepare_each(self, sources: Sequence[Source]) -> list[Any]:
        """A large batch of image files is decoded in processes, since threads starve a GPU."""
        size = self.backbone.info.preprocessing
        paths = [each for each in sources if isinstance(each, str | os.PathLike)]
        if size.takes_clips or len(paths) < max(len(sources), LEAST_FOR_PROCESSES):
            return super().prepare_each(sources)

        def read(some: list[Any]) -> list[Any]:
            found = zip(some, self._processes.read(some), strict=True)
            return [
                self._prepared_or_error(path) if pixels is None else size.cropped(pixels)
                for path, pixels in found
            ]

        return list(chain.from_iterable(map_threads(read, batched(paths, FILES_FOR_A_PROCESS))))

    def encode(self, inputs: Sequence[Pixels], is_clear: IsClear | None = None) -> Floats:
        return self._runner.features(inputs)

    def encode_patches(self, pixels: Pixels) -> tuple[Floats, Floats]:
        return self._runner.patches(list(pixels))

    @property
    def _runner(self) -> "NetworkRunner":
        from sportlens.networks.with_torch.running import NetworkRunner

        if self.backbone.info.preprocessing.frames:
            most = self.batch_size
        else:  # A clip model's crops are images too.
            most = CPU_BATCH if self._device == "cpu" else GPU_BATCH
        load = partial(NetworkRunner, self.backbone, self._device, most, half=self._half)
        runner: NetworkRunner = self._once(load)
        return runner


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
    return TorchEncoder(backbone, device, half=device.startswith("cuda") and precision == "auto")
