"""Choosing the encoder that suits a backbone and the machine."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.options import Precision, Runtime
from sportlens.core.ray_connection import connect
from sportlens.model.encoder import Encoder, IsClear, PatchEncoder
from sportlens.model.graph_encoders import StoredGraphEncoder, TowerEncoder
from sportlens.model.inputs import input_pixels
from sportlens.model.siglip_encoder import FastSiglipEncoder, has_fast_path
from sportlens.networks.backbone import Backbone
from sportlens.networks.torch_extra import require_torch, resolved_device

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
