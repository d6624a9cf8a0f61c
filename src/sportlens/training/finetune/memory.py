"""Fits the size of a pass through the network, and gradient checkpointing, to the memory."""

import gc
import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakSet

import torch
from torch import Tensor

from sportlens.core.errors import TrainingError, UsageError
from sportlens.networks.with_torch.network import Network, out_of_memory_as

T = TypeVar("T")

# A CPU or MPS shares its memory with other programs, and the system kills a process that takes too
# much. A fixed amount is safe on a laptop, and gives the same passes on every machine.
SHARED_MEMORY_BYTES = 4e9
USABLE_SHARE = 0.9  # of a card's free memory; the rest is for fragmentation and cuDNN
WORKING_TENSORS = 6  # A layer at work holds about this many tensors of its largest size.
CHECKPOINTED_SHARE = 0.25  # of the activations are still kept in a ResNet, and fewer in others


class DeviceFullError(TrainingError):
    def __init__(self) -> None:
        super().__init__(
            "the device ran out of memory: close other programs that use it, "
            "or lower --micro-batch or --image-size"
        )


@dataclass(frozen=True)
class Footprint:
    """The bytes that one sample takes on its way through a network."""

    kept: float
    """The activations, which are kept until the backward pass."""
    working: float
    """What a layer needs only while it runs. A frozen network needs nothing else."""


def measure(network: Network, sample: Tensor, low: torch.dtype | None) -> Footprint:
    """Count what a forward pass would keep for the backward pass, without keeping any of it."""
    weight_shapes = {tuple(sorted(weight.shape)) for weight in network.parameters()}
    counted: WeakSet[torch.UntypedStorage] = WeakSet()
    kept, largest = 0, 0

    def count(tensor: Tensor) -> None:
        nonlocal kept, largest
        storage = tensor.untyped_storage()
        # Weights are known by their shape, since mixed precision saves copies of them.
        if tuple(sorted(tensor.shape)) not in weight_shapes and storage not in counted:
            counted.add(storage)
            kept, largest = kept + storage.nbytes(), max(largest, tensor.numel())

    precision = torch.autocast(sample.device.type, low) if low else nullcontext()
    with torch.enable_grad(), precision, torch.autograd.graph.saved_tensors_hooks(count, id):  # type: ignore[arg-type]
        network.eval()(sample)
    return Footprint(kept, WORKING_TENSORS * largest * torch.float32.itemsize)


def activation_budget(device: torch.device, reserve: float) -> float:
    """Give the bytes that passes may take, on a card after leaving `reserve` for other tensors."""
    if device.type != "cuda":
        return SHARED_MEMORY_BYTES
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return USABLE_SHARE * (torch.cuda.mem_get_info(device)[0] + cached) - reserve


class Passes:
    """Splits batches into passes that fit in memory, and makes them smaller if one does not."""

    def __init__(
        self,
        network: Network,
        footprint: Footprint,
        budget: float,
        batch_size: int,
        *,
        micro_batch: int | None,
        checkpointing: bool | None,
        prefers_whole: bool = False,
    ) -> None:
        """A `micro_batch` or `checkpointing` of None is fitted, and any other value is obeyed.

        Checkpointing costs about a third more time, so it is the last resort. With `prefers_whole`
        it comes first, and a batch is split only after the device has run out of memory.
        """
        self._network, self._prefers_whole = network, prefers_whole
        self._given_size, self._may_checkpoint = micro_batch, checkpointing is None
        self.checkpointing = bool(checkpointing)
        self.is_splitting = False
        """Whether any batch so far took more than one pass."""

        def room() -> int:
            kept = footprint.kept * (CHECKPOINTED_SHARE if self.checkpointing else 1)
            return int(budget // max(kept + footprint.working, 1))

        if room() < min(micro_batch or (batch_size if prefers_whole else 1), batch_size):
            self._start_checkpointing()
        self._most = math.inf if prefers_whole else max(room(), 1)

    def size(self, count: int) -> int:
        """Give the samples in each pass for a batch of `count`. Fitted passes are about equal."""
        if self._given_size:
            return min(self._given_size, count)
        return math.ceil(count / max(math.ceil(count / self._most), 1))

    def run(self, count: int, work: Callable[[int], T]) -> T:
        """Call `work` with the size of a pass, and again with less if memory runs out."""
        while True:
            self.is_splitting |= self.size(count) < count
            try:
                with out_of_memory_as(DeviceFullError()):
                    return work(self.size(count))
            except DeviceFullError:
                if not self._shrink(self.size(count)):
                    raise
            gc.collect()  # The error's traceback holds the tensors of the failed pass.
            torch.cuda.empty_cache()

    def _shrink(self, failed_size: int) -> bool:
        if self._prefers_whole and self._start_checkpointing():
            return True
        if failed_size > 1 and not self._given_size:
            self._most = failed_size - 1
            return True
        return self._start_checkpointing()

    def _start_checkpointing(self) -> bool:
        """Switch checkpointing on, and tell whether that was allowed, possible and new."""
        if not self._may_checkpoint:
            return False
        self._may_checkpoint = False
        try:
            self._network.save_memory()
        except UsageError:
            return False
        self.checkpointing = True
        return True
