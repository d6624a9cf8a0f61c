"""Defines the network that is trained, which is a backbone and a head."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.parallel import batched, in_order, map_threads
from sportlens.core.progress import progress
from sportlens.data.samples import name_key
from sportlens.media.clips import Source
from sportlens.model.encoders import framed
from sportlens.networks.backbone import Backbone
from sportlens.networks.preprocessing import CENTRE, Place
from sportlens.networks.with_torch.network import Network, layout
from sportlens.training.finetune.batch_norm import BatchNorms
from sportlens.training.finetune.masks import Masks
from sportlens.training.finetune.memory import Footprint, Passes, activation_budget, measure
from sportlens.training.finetune.transfers import pinned_for, to_device
from sportlens.training.recipe import Recipe, TrainingStep

T = TypeVar("T")
R = TypeVar("R")

KEPT_BYTES = 500_000_000  # of decoded samples, so that a small set is not decoded in every epoch


class TrainableClassifier(nn.Module):
    def __init__(
        self,
        backbone: Backbone,
        device: torch.device,
        recipe: Recipe,
        low: torch.dtype | None = None,
    ) -> None:
        """`low` is the type of mixed precision, which changes how much memory training takes."""
        super().__init__()
        self.preprocessing, self.device = backbone.info.preprocessing, device
        self._backbone, self._recipe = backbone, recipe
        self._decoded: dict[Source, Pixels] = {}
        self.network = Network(backbone, pretrained=recipe.pretrained).to(device)
        for module in self.network.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=layout(device))
        size = self.preprocessing
        self._sample_shape = (*([size.frames] if size.frames else []), 3, size.height, size.width)
        sample = torch.zeros(1, *self._sample_shape, device=device)
        self._footprint = measure(self.network, sample, low)
        # MPS does not restore the random state for the second pass, which gives wrong gradients.
        self._checkpointing = False if device.type == "mps" else recipe.gradient_checkpointing
        if self._checkpointing:
            self.network.save_memory()
        self.batch_norms = BatchNorms(self.network)
        self._frozen_passes = self._fitted(Footprint(0, self._footprint.working), recipe.batch_size)
        self.classes: list[str] = []
        self.has_trained_rows = False
        """Whether any row of the head was carried over from the stage before."""
        shape, width = recipe.head, self.network.width
        self.hidden = nn.Linear(width, shape.hidden).to(device) if shape.hidden else None
        self.dropout = nn.Dropout(shape.dropout)
        self.head = nn.Linear(shape.hidden or width, 1)
        self.masks = Masks(self)

    def training_passes(self, step: TrainingStep, batch_size: int) -> Passes:
        """Fit a step's passes to the memory that is free now."""
        if step.layers == "head":
            return self._fitted(Footprint(0, self._footprint.working), batch_size)
        if self._checkpointing is None:
            self.network.save_memory(False)  # An earlier step may have needed it.
        times = 2 if self._recipe.background_erasing.alpha else 1
        footprint = Footprint(times * self._footprint.kept, self._footprint.working)
        # Batch norm learns from all images of a pass. Whole batches of clips seldom fit anywhere.
        prefers_whole = bool(self.batch_norms.layers) and not self.preprocessing.frames
        return self._fitted(footprint, batch_size, self._checkpointing, prefers_whole)

    def _fitted(
        self,
        footprint: Footprint,
        batch_size: int,
        checkpointing: bool | None = False,
        prefers_whole: bool = False,
    ) -> Passes:
        # Beside the passes, a card holds gradients, the optimizer's state and copies of the batch.
        numbers = 3 * sum(weight.numel() for weight in self.network.parameters())
        numbers += 4 * batch_size * math.prod(self._sample_shape)
        return Passes(
            self.network,
            footprint,
            activation_budget(self.device, reserve=numbers * torch.float32.itemsize),
            batch_size,
            micro_batch=self._recipe.micro_batch,
            checkpointing=checkpointing,
            prefers_whole=prefers_whole,
        )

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
        is_decoded = all(source in self._decoded for source in sources)
        wholes = (map if is_decoded else map_threads)(self._whole, sources)
        places = places or [CENTRE] * len(sources)
        pixels = np.stack(list(map(self.preprocessing.cropped, wholes, places)))
        return pinned_for(self.device, torch.from_numpy(pixels)).movedim(-1, -3)

    def loaded_ahead(self, load: Callable[[T], R], batches: Iterable[T]) -> Iterator[R]:
        """Load batches ahead. A GPU gets several at once, so that it need not wait for one file."""
        return in_order(load, batches, 1 if self.device.type == "cpu" else 4)

    @torch.no_grad()
    def features(self, sources: Sequence[Source]) -> Iterator[Tensor]:
        """Yield each batch's features, in full precision."""
        self.eval()
        for loaded in self.loaded_ahead(self.load, batched(sources, self._recipe.batch_size)):
            pixels = to_device(loaded, self.device)
            yield self._frozen_passes.run(len(pixels), partial(self._in_passes, pixels))

    def _in_passes(self, pixels: Tensor, size: int) -> Tensor:
        return torch.cat([self.network(part) for part in pixels.split(size)])


def layer_arrays(layer: nn.Linear) -> tuple[Floats, Floats]:
    return layer.weight.detach().cpu().numpy(), layer.bias.detach().cpu().numpy()
