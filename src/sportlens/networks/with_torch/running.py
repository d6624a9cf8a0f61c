"""Running a network on arrays of pixels, without gradients."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.errors import ModelError
from sportlens.core.parallel import check_stopped
from sportlens.networks.backbone import Backbone
from sportlens.networks.with_torch.network import Network, out_of_memory_as

Layers = Callable[[Tensor], Sequence[Tensor]]


class NetworkRunner:
    """Any thread may call it. The network runs in a thread of its own, one batch at a time.

    So the device's memory holds one batch, and CUDA and OpenMP set themselves up only once.
    """

    def __init__(self, backbone: Backbone, device: str, batch_size: int, *, half: bool) -> None:
        self._device, self._batch_size = torch.device(device), batch_size
        self._half = _half_type(self._device) if half else None
        self._full = f"{device} ran out of memory: pass --device cpu"
        with out_of_memory_as(ModelError(self._full)):
            self._network = Network(backbone).to(device).eval()
        self._thread = ThreadPoolExecutor(1)

    def features(self, pixels: Sequence[Pixels]) -> Floats:
        return self._run(lambda batch: [self._network(batch)], pixels)[0]

    def patches(self, pixels: Sequence[Pixels]) -> tuple[Floats, Floats]:
        pooled, patches = self._run(self._network.patches, pixels)
        return pooled, patches

    def _run(self, layers: Layers, pixels: Sequence[Pixels]) -> list[Floats]:
        """A batch that does not fit the device's memory is halved, and so are all later ones."""
        shape, is_pinned = (len(pixels), *pixels[0].shape), self._device.type == "cuda"
        waiting, results = torch.empty(shape, dtype=torch.uint8, pin_memory=is_pinned), []
        np.stack(pixels, out=waiting.numpy())
        while count := min(len(waiting), self._batch_size):
            check_stopped()
            try:
                results.append(self._thread.submit(self._batch, layers, waiting[:count]).result())
                waiting = waiting[count:]
            except ModelError:
                if count == 1:
                    raise
                self._batch_size = count // 2
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def _batch(self, layers: Layers, pixels: Tensor) -> list[Floats]:
        with out_of_memory_as(ModelError(self._full)), torch.inference_mode():
            batch = pixels.to(self._device, non_blocking=pixels.is_pinned()).movedim(-1, -3)
            if self._half:
                with torch.autocast(self._device.type, self._half):
                    results = [each.float().cpu().numpy() for each in layers(batch)]
                if all(np.isfinite(each).all() for each in results):
                    return results
                self._half = None  # This network overflows in fp16.
            return [each.cpu().numpy() for each in layers(batch)]


def _half_type(device: torch.device) -> torch.dtype:
    """NVIDIA's cards compute in bf16 from generation 8 on, and only emulate it before."""
    is_old = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < 8
    return torch.float16 if is_old else torch.bfloat16
