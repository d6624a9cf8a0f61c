"""Pixels to features, by whichever runtime suits the backbone and the machine."""

import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.errors import ModelError
from sportlens.core.options import Precision, Runtime
from sportlens.core.parallel import map_threads
from sportlens.core.ray_connection import connect
from sportlens.media.clips import Source
from sportlens.model.int8_encoder import FastEncoder, Settled, is_verified
from sportlens.networks.backbone import GRAPH_FILE, Backbone
from sportlens.networks.graphs.sessions import open_session

if TYPE_CHECKING:
    from torch import Tensor

    from sportlens.networks.with_torch.network import Network

GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL, ROCm


class Encoder(Hashable, Protocol):
    """Loads its weights when first used: a run whose features are all cached needs none."""

    backbone: Backbone
    runtime: Runtime
    """As it was asked for."""
    name: str
    has_quick_pass: bool
    batch_size: int

    @property
    def prepare(self) -> Callable[[Source], Any]:
        """Decodes one image or clip into what `encode` takes. Threads may call it together."""

    def encode(self, inputs: Sequence[Any], settled: Settled | None = None) -> Floats:
        """One row each. With `settled`, a quick pass may stand in for the full one."""


class TorchEncoder:
    name = "fp32"
    runtime = Runtime()
    has_quick_pass = False

    def __init__(self, backbone: Backbone, device: str) -> None:
        self.backbone = backbone
        self.prepare = backbone.info.preprocessing.pixels
        self.batch_size = 4 if backbone.info.preprocessing.frames else 32
        self._device = device

    @cached_property
    def _network(self) -> "Network":
        from sportlens.networks.with_torch.network import Network

        return Network(self.backbone).to(self._device).eval()

    def encode(self, inputs: Sequence[Pixels], settled: Settled | None = None) -> Floats:
        network = self._network
        with self._on_device(np.stack(inputs)) as batch:
            most = 1 if batch.ndim == 5 else 8 if self._device == "cpu" else len(batch)  # caches
            return np.concatenate([network(part).cpu().numpy() for part in batch.split(most)])

    def encode_patches(self, pixels: Pixels) -> tuple[Floats, Floats]:
        network = self._network
        with self._on_device(pixels) as batch:
            pooled, patches = network.patches(batch)
            return pooled.cpu().numpy(), patches.cpu().numpy()

    @contextmanager
    def _on_device(self, pixels: Pixels) -> Iterator["Tensor"]:
        import torch

        try:
            with torch.inference_mode():
                yield torch.from_numpy(pixels).to(self._device).movedim(-1, -3)
        except torch.OutOfMemoryError as error:
            raise ModelError(f"{self._device} ran out of memory: pass --device cpu") from error


class GraphEncoder:
    """Runs the fp32 ONNX graph that came with the model, one image on each core."""

    name = "onnx"
    runtime = Runtime()
    has_quick_pass = False
    batch_size = 32

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        self.prepare = backbone.info.preprocessing.pixels

    @cached_property
    def _session(self) -> Any:
        return open_session(self.backbone.folder / GRAPH_FILE, "Copy the model folder again")

    def encode(self, inputs: Sequence[Pixels], settled: Settled | None = None) -> Floats:
        run = self._session.run
        return np.concatenate(map_threads(lambda x: run(None, {"pixels": x[None]})[0], inputs))


def make_encoder(backbone: Backbone, runtime: Runtime) -> Encoder:
    if runtime.ray is not None:
        connect(runtime.ray)  # a wrong address is told before any work
    encoder = _chosen(backbone, resolved_device(runtime.device), runtime.precision)
    encoder.runtime = runtime
    return encoder


def _chosen(backbone: Backbone, device: str, precision: Precision) -> Encoder:
    if backbone.info.preprocessing.athletes:
        from sportlens.model.clip_encoder import AthleteEncoder

        whole = backbone.scene or backbone.with_preprocessing(athletes=None)
        return AthleteEncoder(backbone, device, _chosen(whole, device, precision))
    if device == "cpu" and precision == "auto":
        if is_verified(backbone.info):
            return FastEncoder(backbone)
        if backbone.has_graph:
            return GraphEncoder(backbone)
    return TorchEncoder(backbone, device)


def resolved_device(device: str) -> str:
    # Importing torch takes seconds, so it is not asked where there can be no GPU.
    may_have_gpu = sys.platform != "linux" or any(Path(p).exists() for p in GPU_DEVICE_FILES)
    if device == "cpu" or (device == "auto" and not may_have_gpu):
        return "cpu"
    from sportlens.networks.with_torch.network import pick_device

    return str(pick_device(device))
