"""The processes that train together: one, or those that `torchrun` started."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import torch
from torch import Tensor, distributed

from sportlens.models.networks import pick_device
from sportlens.parallel import launch_number

PATIENCE = timedelta(days=1)  # the others wait while the first process labels a pool


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        """Only the first process reads checkpoints and writes anything."""
        return self.rank == 0

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the processes, in one exchange."""
        if self.size == 1 or not tensors:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))

    def from_first(self, make: Callable[[], bytes]) -> bytes:
        """Run `make` in the first process, and give every process its result."""
        content = make() if self.is_first else b""
        if self.size == 1:
            return content
        length = torch.tensor([len(content)], device=self.device)
        distributed.broadcast(length, 0)
        if not length:
            return b""
        buffer = torch.tensor(np.frombuffer(content.ljust(int(length)), np.uint8)).to(self.device)
        distributed.broadcast(buffer, 0)
        return buffer.cpu().numpy().tobytes()


@contextmanager
def joined(device_name: str) -> Iterator[World]:
    device, size = pick_device(device_name), launch_number("WORLD_SIZE")
    if size <= 1:
        yield World(device)
        return
    if device.type == "cuda":
        device = pick_device(f"cuda:{launch_number('LOCAL_RANK')}")
        torch.cuda.set_device(device)
    else:
        device = torch.device("cpu")  # MPS cannot exchange tensors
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
