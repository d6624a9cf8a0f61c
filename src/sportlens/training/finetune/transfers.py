"""Moves tensors to and from the device, without making the processor wait for a CUDA card.

An ordinary copy waits until the card has done all its queued work, which then leaves it idle.
"""

from collections.abc import Mapping, Sequence

import torch
from numpy.typing import ArrayLike
from torch import Tensor

Tensors = dict[str, Tensor]


def pinned_for(device: torch.device, tensor: Tensor) -> Tensor:
    """Put a CPU tensor in memory that a CUDA card can read by itself, unless it is there."""
    return tensor.pin_memory() if device.type == "cuda" else tensor


def to_device(
    values: Tensor | ArrayLike, device: torch.device, dtype: torch.dtype | None = None
) -> Tensor:
    tensor = pinned_for(device, torch.as_tensor(values, dtype=dtype))
    return tensor.to(device, non_blocking=device.type == "cuda")


def snapshot(tensors: Mapping[str, Tensor], device: torch.device) -> Tensors:
    """Copy tensors to the CPU, where further training cannot change them."""
    is_cuda, plain = device.type == "cuda", torch.contiguous_format
    copies = {
        name: tensor.detach().to("cpu", non_blocking=is_cuda, copy=True, memory_format=plain)
        for name, tensor in tensors.items()
    }
    if is_cuda:  # Until this returns, the copies have only been queued.
        torch.cuda.synchronize(device)
    return copies


def spread(values: Tensor, tensors: Sequence[Tensor]) -> None:
    """Copy one flat tensor back into the tensors that it was joined from."""
    for tensor, part in zip(tensors, values.split([t.numel() for t in tensors]), strict=True):
        tensor.copy_(part.view(tensor.shape))
