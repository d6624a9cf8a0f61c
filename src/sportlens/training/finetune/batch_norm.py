"""Handles batch norm, the one layer whose result depends on which samples share a pass."""

from collections.abc import Callable

import torch
from torch import nn

from sportlens.training.finetune.transfers import spread


class BatchNorms:
    """The batch norm layers of a network, if it has any."""

    def __init__(self, network: nn.Module) -> None:
        self.layers = [each for each in network.modules() if hasattr(each, "running_mean")]
        buffers = [buffer for layer in self.layers for buffer in layer.buffers(recurse=False)]
        self.statistics = [buffer for buffer in buffers if buffer.is_floating_point()]
        self._counters = [buffer for buffer in buffers if not buffer.is_floating_point()]

    def learn(self, from_batch: bool) -> None:
        """Normalise by each pass's own statistics, or else by the running ones."""
        for layer in self.layers:
            if layer.training != from_batch:
                layer.training = from_batch

    def save(self) -> Callable[[], None]:
        """Return a function that puts the running statistics back to what they are now."""
        # Joined tensors take a GPU two operations, where single copies would take hundreds.
        groups = [group for group in (self.statistics, self._counters) if group]
        saved = [torch.cat([buffer.view(-1) for buffer in group]) for group in groups]

        def restore() -> None:
            for group, values in zip(groups, saved, strict=True):
                spread(values, group)

        return restore
