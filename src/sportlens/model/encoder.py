"""What every encoder offers. An encoder turns images or clips into features."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.options import Runtime
from sportlens.media.clips import Source
from sportlens.networks.backbone import Backbone

IsClear = Callable[[Floats], bool]
"""Tells whether a quick pass's features give an answer so clear that the full pass is spared."""


class Encoder(Hashable, Protocol):
    """It loads its weights when first used, so a run whose features are all cached needs none."""

    backbone: Backbone
    runtime: Runtime
    """The device, precision and cluster as the user asked for them."""
    name: str
    """It keys the cached features, so it changes whenever they would."""
    has_quick_pass: bool
    batch_size: int

    @property
    def prepare(self) -> Callable[[Source], Any]:
        """Decodes one image or clip into what `encode` takes. Threads may call it together."""

    def encode(self, inputs: Sequence[Any], is_clear: IsClear | None = None) -> Floats:
        """Give one row for each input. With `is_clear`, a quick pass may stand in for the full."""


class PatchEncoder(Encoder, Protocol):
    def encode_patches(self, pixels: Pixels) -> tuple[Floats, Floats]:
        """Give N square images' features (N x D), and those of their patches (N x P x D)."""
