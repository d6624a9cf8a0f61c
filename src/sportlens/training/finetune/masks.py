"""Gives a sample the same dropout and stochastic depth however its batch is split into passes."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

LAYER_DROPPERS = ("StochasticDepth", "DropPath")  # in torchvision, and in timm and transformers


class Masks:
    """Makes a network's random layers draw for the whole batch, and use only one pass's rows."""

    def __init__(self, network: nn.Module) -> None:
        self._first, self._count, self._batch_size = 0, 1, 1
        for module in network.modules():
            drops_values = isinstance(module, nn.Dropout)
            drops_layers = type(module).__name__.endswith(LAYER_DROPPERS)
            if (drops_values or drops_layers) and getattr(module, "p", 1) > 0:
                module.forward = partial(self._masked, module, module.forward, drops_values)

    def start_pass(self, seed: int, first: int, count: int, batch_size: int) -> None:
        """Prepare for `count` samples from row `first`. A batch's passes share one `seed`."""
        self._first, self._count, self._batch_size = first, count, batch_size
        torch.manual_seed(seed)

    def _masked(
        self, module: nn.Module, drop: Callable[[Tensor], Tensor], drops_values: bool, x: Tensor
    ) -> Tensor:
        rows, rest = divmod(len(x), self._count)  # A sample has a row for each frame or window.
        if not module.training or rest:
            return drop(x)
        shape = x.shape[1:] if drops_values else [1] * (x.ndim - 1)
        mask = drop(x.new_ones(self._batch_size * rows, *shape))
        return x * mask[self._first * rows :][: len(x)].clone()
