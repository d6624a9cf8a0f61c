"""Coordinates the processes that train together: one, or those that `torchrun` started."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import torch
from torch import Tensor, distributed

from sportlens.core.errors import TrainingError, first_line
from sportlens.core.parallel import launch_number
from sportlens.networks.with_torch.devices import pick_device
from sportlens.training.finetune.transfers import spread

PATIENCE = timedelta(days=1)  # the others wait while the first process labels a pool


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        """Tell whether this is the first process, the only one that reads and writes state."""
        return self.rank == 0

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the processes, in one exchange."""
        if self.size == 1 or not tensors:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        _exchange(distributed.all_reduce, flat)
        spread(flat, tensors)

    def from_first(self, make: Callable[[], bytes]) -> bytes:
        """Run `make` in the first process, and give every process its result."""
        content = [(make() or None) if self.is_first else None]  # torch refuses empty bytes
        if self.size > 1:  # With `weights_only`, torch builds plain values alone and runs no code.
            _exchange(partial(distributed.broadcast_object_list, weights_only=True), content, 0)
        return content[0] or b""

    def check_same(self, key: str) -> None:
        if self.from_first(key.encode) != key.encode():
            raise TrainingError(f"process {self.rank} has other data or settings than the first")


def _exchange(operation: Callable[..., object], *arguments: object) -> None:
    try:
        operation(*arguments)
    except RuntimeError as error:
        raise TrainingError(f"another process has stopped: {first_line(error)}") from error


@contextmanager
def joined(device_name: str) -> Iterator[World]:
    if (size := launch_number("WORLD_SIZE")) <= 1:
        yield World(pick_device(device_name))
        return
    device = torch.device("cpu")  # also on a Mac: MPS cannot exchange tensors
    if device_name.startswith("cuda") or (device_name == "auto" and torch.cuda.is_available()):
        device = pick_device(f"cuda:{launch_number('LOCAL_RANK')}")
        torch.cuda.set_device(device)
    ours = not distributed.is_initialized()
    if ours:
        distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE
        )
    try:
        yield World(device, distributed.get_rank(), size)
    finally:
        if ours:
            distributed.destroy_process_group()
