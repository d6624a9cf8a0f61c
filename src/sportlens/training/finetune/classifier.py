"""Defines the network that is trained, which is a backbone and a head."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sportlens.core.arrays import Floats
from sportlens.core.parallel import batched, map_threads, prefetched
from sportlens.data.samples import name_key
from sportlens.media.clips import Source
from sportlens.networks.backbone import Backbone
from sportlens.networks.preprocessing import CENTRE, Place
from sportlens.networks.with_torch.network import Network
from sportlens.training.recipe import Recipe


class Classifier(nn.Module):
    def __init__(self, backbone: Backbone, device: torch.device, recipe: Recipe) -> None:
        super().__init__()
        self.preprocessing, self.device = backbone.info.preprocessing, device
        self.network = Network(backbone, pretrained=recipe.pretrained).to(device)
        if recipe.gradient_checkpointing:
            self.network.save_memory()
        for module in self.network.modules():
            if isinstance(module, nn.Conv2d):  # faster, on CPUs and on tensor cores
                module.to(memory_format=torch.channels_last)
        self.classes: list[str] = []
        shape, width = recipe.head, self.network.width
        self.hidden = nn.Linear(width, shape.hidden).to(device) if shape.hidden else None
        self.dropout = nn.Dropout(shape.dropout)
        self.head = nn.Linear(shape.hidden or width, 1)

    def last_layer_inputs(self, features: Tensor) -> Tensor:
        return self.hidden(self.dropout(features)).relu() if self.hidden else features

    def logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(self.last_layer_inputs(features)))
        return logits

    @torch.no_grad()
    def set_classes(self, classes: Sequence[str]) -> None:
        """Replace the head. A class that the old head had keeps its row, found by name."""
        old = {name_key(name): row for row, name in enumerate(self.classes)}
        head = nn.Linear(self.head.in_features, len(classes)).to(self.device)
        for row, name in enumerate(classes):
            if (source := old.get(name_key(name))) is not None:
                head.weight[row], head.bias[row] = self.head.weight[source], self.head.bias[source]
        self.classes, self.head = list(classes), head

    def load(self, sources: Sequence[Source], places: Sequence[Place] | None = None) -> Tensor:
        """Decode the sources to an N x (T x) 3 x H x W tensor of uint8 on the CPU."""
        pairs = zip(sources, places or [CENTRE] * len(sources), strict=True)
        pixels = np.stack(map_threads(lambda pair: self.preprocessing.pixels(*pair), pairs))
        return torch.from_numpy(pixels).movedim(-1, -3)

    @torch.no_grad()
    def features(self, sources: Sequence[Source], batch_size: int) -> Iterator[Tensor]:
        """Yield each batch's features in full precision, as prediction computes them."""
        self.eval()
        for pixels in prefetched(self.load, batched(sources, batch_size)):
            yield self.network(pixels.to(self.device))


def layer_arrays(layer: nn.Linear) -> tuple[Floats, Floats]:
    return layer.weight.detach().cpu().numpy(), layer.bias.detach().cpu().numpy()
