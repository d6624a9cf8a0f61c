"""Running a network on arrays of pixels, without gradients."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.errors import ModelError
from sportlens.networks.backbone import Backbone
from sportlens.networks.with_torch.network import Network, out_of_memory_as

CPU_BATCH = 8  # more images at once no longer fit the processor's caches


class NetworkRunner:
    def __init__(self, backbone: Backbone, device: str) -> None:
        self._network, self._device = Network(backbone).to(device).eval(), device

    def features(self, pixels: Pixels) -> Floats:
        with self._on_device(pixels) as batch:
            most = 1 if batch.ndim == 5 else CPU_BATCH if self._device == "cpu" else len(batch)
            return np.concatenate([self._network(part).cpu().numpy() for part in batch.split(most)])

    def patches(self, pixels: Pixels) -> tuple[Floats, Floats]:
        with self._on_device(pixels) as batch:
            pooled, patches = self._network.patches(batch)
            return pooled.cpu().numpy(), patches.cpu().numpy()

    @contextmanager
    def _on_device(self, pixels: Pixels) -> Iterator[torch.Tensor]:
        full = ModelError(f"{self._device} ran out of memory: pass --device cpu")
        with out_of_memory_as(full), torch.inference_mode():
            yield torch.from_numpy(pixels).to(self._device).movedim(-1, -3)
