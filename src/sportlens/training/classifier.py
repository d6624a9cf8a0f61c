"""The network under training: a backbone and one linear layer."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sportlens.arrays import Floats
from sportlens.data.samples import name_key
from sportlens.models.backbone import Backbone
from sportlens.models.networks import Network
from sportlens.parallel import batched, map_threads, prefetched


class Classifier(nn.Module):
    def __init__(self, backbone: Backbone, device: torch.device, *, pretrained: bool) -> None:
        super().__init__()
        self.preprocessing, self.device = backbone.info.preprocessing, device
        self.network = Network(backbone, pretrained=pretrained).to(device)
        for module in self.network.modules():
            if isinstance(module, nn.Conv2d):  # faster, on CPUs and on tensor cores
                module.to(memory_format=torch.channels_last)
        self.classes: list[str] = []
        self.head = nn.Linear(self.network.width, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(
            self.network(pixels.contiguous(memory_format=torch.channels_last))
        )
        return logits

    @torch.no_grad()
    def set_classes(self, classes: Sequence[str]) -> None:
        """A new head. A class that the old head had keeps its row, found by name."""
        old = {name_key(name): row for row, name in enumerate(self.classes)}
        head = nn.Linear(self.network.width, len(classes)).to(self.device)
        for row, name in enumerate(classes):
            if (source := old.get(name_key(name))) is not None:
                head.weight[row], head.bias[row] = self.head.weight[source], self.head.bias[source]
        self.classes, self.head = list(classes), head

    def load_images(self, paths: Sequence[Path]) -> Tensor:
        """N x 3 x H x W of uint8, on the CPU."""
        pixels = np.stack(map_threads(self.preprocessing.pixels, paths))
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    @torch.no_grad()
    def features(self, paths: Sequence[Path], batch_size: int) -> Iterator[Tensor]:
        """In full precision, as predicting computes them. One tensor for each batch."""
        self.eval()
        for pixels in prefetched(self.load_images, batched(paths, batch_size)):
            yield self.network(pixels.to(self.device))

    def head_arrays(self) -> tuple[Floats, Floats]:
        return self.head.weight.detach().cpu().numpy(), self.head.bias.detach().cpu().numpy()
