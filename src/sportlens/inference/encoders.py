"""Pixels to features, by whichever runtime suits the backbone and the machine."""

import sys
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from sportlens.arrays import Floats, Pixels
from sportlens.errors import ModelError
from sportlens.inference.fast import FastEncoder, Settled, is_verified
from sportlens.inference.session import open_session
from sportlens.models.backbone import GRAPH_FILE, Backbone
from sportlens.options import Precision, check_choice
from sportlens.parallel import map_threads

if TYPE_CHECKING:
    from sportlens.models.networks import Network

GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL, ROCm


class Encoder(Protocol):
    """Loads its weights when first used: a run whose features are all cached needs none."""

    backbone: Backbone
    name: str
    has_quick_pass: bool

    def encode(self, pixels: Pixels, settled: Settled | None = None) -> Floats:
        """N x H x W x 3 to N x D. With `settled`, a quick pass may stand in for the full one."""


class TorchEncoder:
    name = "fp32"
    has_quick_pass = False

    def __init__(self, backbone: Backbone, device: str) -> None:
        self.backbone = backbone
        self._device = device

    @cached_property
    def _network(self) -> "Network":
        from sportlens.models.networks import Network

        return Network(self.backbone).to(self._device).eval()

    def encode(self, pixels: Pixels, settled: Settled | None = None) -> Floats:
        import torch

        network = self._network
        with torch.inference_mode():
            batch = torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2)
            parts = batch.split(8 if self._device == "cpu" else len(batch))  # 8 fit in CPU caches
            try:
                return torch.cat([network(part) for part in parts]).cpu().numpy()
            except torch.OutOfMemoryError as error:
                raise ModelError(f"{self._device} ran out of memory: pass --device cpu") from error


class GraphEncoder:
    """Runs the fp32 ONNX graph that came with the model, one image on each core."""

    name = "onnx"
    has_quick_pass = False

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone

    @cached_property
    def _session(self) -> Any:
        return open_session(self.backbone.folder / GRAPH_FILE, "Copy the model folder again")

    def encode(self, pixels: Pixels, settled: Settled | None = None) -> Floats:
        run = self._session.run
        return np.concatenate(map_threads(lambda x: run(None, {"pixels": x[None]})[0], pixels))


def make_encoder(backbone: Backbone, device: str, precision: Precision) -> Encoder:
    check_choice("precision", precision, Precision)
    device = _resolve(device)
    if device == "cpu" and precision == "auto":
        if is_verified(backbone.info):
            return FastEncoder(backbone)
        if (backbone.folder / GRAPH_FILE).exists():
            return GraphEncoder(backbone)
    return TorchEncoder(backbone, device)


def _resolve(device: str) -> str:
    # Importing torch takes seconds, so it is not asked where there can be no GPU.
    may_have_gpu = sys.platform != "linux" or any(Path(p).exists() for p in GPU_DEVICE_FILES)
    if device == "cpu" or (device == "auto" and not may_have_gpu):
        return "cpu"
    from sportlens.models.networks import pick_device

    return str(pick_device(device))
