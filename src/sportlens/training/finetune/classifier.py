"""Defines the network that is trained, which is a backbone and a head."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.parallel import batched, map_threads, prefetched
from sportlens.core.progress import progress
from sportlens.data.samples import name_key
from sportlens.media.clips import Source
from sportlens.model.encoders import framed
from sportlens.networks.backbone import Backbone
from sportlens.networks.preprocessing import CENTRE, Place
from sportlens.networks.with_torch.network import Network, layout
from sportlens.training.recipe import Recipe

KEPT_BYTES = 500_000_000  # of decoded samples, so that a small set is not decoded in every epoch


class Classifier(nn.Module):
    def __init__(self, backbone: Backbone, device: torch.device, recipe: Recipe) -> None:
        super().__init__()
        self.preprocessing, self.device = backbone.info.preprocessing, device
        self._backbone = backbone
        self._decoded: dict[Source, Pixels] = {}
        self.network = Network(backbone, pretrained=recipe.pretrained).to(device)
        # MPS does not restore the random state for the second pass, which gives wrong gradients.
        if recipe.gradient_checkpointing and device.type != "mps":
            self.network.save_memory()
        for module in self.network.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=layout(device))
        self.classes: list[str] = []
        self.has_trained_rows = False
        """Whether any row of the head was carried over from the stage before."""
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
        self.has_trained_rows = any(name_key(name) in old for name in classes)
        self.classes, self.head = list(classes), head

    def keep_decoded(self, sources: Sequence[Source]) -> None:
        """Decode as many of a stage's samples as fit in `KEPT_BYTES`, in place of the last's."""
        size = self.preprocessing
        kept = sources[: KEPT_BYTES // (3 * (size.frames or 1) * math.prod(size.uncropped))]
        self._decoded = {}
        with progress("Decoding", len(kept)) as advance:
            for batch in batched(kept):
                self._decoded.update(zip(batch, map_threads(self._whole, batch), strict=True))
                advance(len(batch))

    def _whole(self, source: Source) -> Pixels:
        if (kept := self._decoded.get(source)) is not None:
            return kept
        return self.preprocessing.whole(framed(self._backbone, source))

    def load(self, sources: Sequence[Source], places: Sequence[Place] | None = None) -> Tensor:
        """Decode the sources to an N x (T x) 3 x H x W tensor of uint8 on the CPU."""
        wholes, places = map_threads(self._whole, sources), places or [CENTRE] * len(sources)
        pixels = np.stack(list(map(self.preprocessing.cropped, wholes, places)))
        return torch.from_numpy(pixels).movedim(-1, -3)

    @torch.no_grad()
    def features(self, sources: Sequence[Source], batch_size: int) -> Iterator[Tensor]:
        """Yield each batch's features in full precision, as prediction computes them."""
        self.eval()
        for pixels in prefetched(self.load, batched(sources, batch_size)):
            yield self.network(pixels.to(self.device))


def layer_arrays(layer: nn.Linear) -> tuple[Floats, Floats]:
    return layer.weight.detach().cpu().numpy(), layer.bias.detach().cpu().numpy()
