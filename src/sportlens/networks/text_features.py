"""Text features: shipped with the package, cached, or else computed by the text tower."""

import json
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Protocol

import numpy as np
from safetensors.numpy import load, save

from sportlens.core.arrays import Floats, unit
from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.core.parallel import batched
from sportlens.core.progress import progress
from sportlens.networks.backbone import SIGLIP_TEXT_DIGEST, Backbone
from sportlens.networks.torch_extra import require_torch

PROMPTS = ("a photo of {}.", "this is a photo of people playing {}.", "a tv broadcast of {}.")
SHIPPED = files("sportlens.networks") / "siglip_text.features"


class TextTower(Protocol):
    batch_size: int

    def encode(self, sentences: Sequence[str]) -> Floats:
        """Give one row of features for each sentence."""


def name_sentences(names: Sequence[str]) -> list[str]:
    """Put each class name into each of the prompts."""
    words = [re.sub(r"[\s_]+", " ", name).strip().lower() for name in names]
    return [prompt.format(name) for name in words for prompt in PROMPTS]


def name_features(backbone: Backbone, names: Sequence[str]) -> Floats:
    """Give one unit vector for each class name: the mean over the prompts."""
    features = sentence_features(backbone, name_sentences(names))
    return unit(features.reshape(len(names), len(PROMPTS), -1).mean(axis=1))


def sentence_features(backbone: Backbone, sentences: Sequence[str]) -> Floats:
    """Give one unit vector for each sentence."""
    known = dict(shipped_features()) if backbone.text_digest == SIGLIP_TEXT_DIGEST else {}
    if others := [sentence for sentence in sentences if sentence not in known]:
        known |= computed_features(backbone, others)
    return unit(np.stack([known[sentence] for sentence in sentences]))


def computed_features(backbone: Backbone, sentences: Sequence[str]) -> dict[str, Floats]:
    """Run the text tower on the sentences that the cache lacks."""
    keys = {sentence: digest("text", backbone.text_digest, sentence) for sentence in sentences}
    known = cache_get(list(keys.values()))
    if new := [sentence for sentence, key in keys.items() if key not in known]:
        tower = _text_tower(backbone)
        with progress("Reading the class names (once)", len(new)) as advance:
            for batch in batched(new, tower.batch_size):
                rows = tower.encode([each.encode(errors="replace").decode() for each in batch])
                fresh = {keys[each]: row.tobytes() for each, row in zip(batch, rows, strict=True)}
                cache_put(fresh)
                known |= fresh
                advance(len(batch))
    return {sentence: np.frombuffer(known[key], np.float32) for sentence, key in keys.items()}


def _text_tower(backbone: Backbone) -> TextTower:
    if backbone.text_digest == SIGLIP_TEXT_DIGEST:
        from sportlens.networks.graphs.siglip_text import SiglipTextTower

        return SiglipTextTower(backbone)
    require_torch(f"Reading class names with {backbone.info.name}")
    from sportlens.networks.with_torch.text_tower import TorchTextTower

    return TorchTextTower(backbone)


@cache
def shipped_features() -> dict[str, Floats]:
    """The default backbone's features of the built-in vocabulary, by sentence."""
    tensors = load(SHIPPED.read_bytes())
    sentences = json.loads(tensors["sentences"].tobytes())
    return dict(zip(sentences, tensors["features"].astype(np.float32), strict=True))


def packed_features(features: dict[str, Floats]) -> bytes:
    """The content of the shipped file, in the safetensors format and in half precision."""
    sentences = np.frombuffer(json.dumps(list(features)).encode(), np.uint8)
    rows = unit(np.stack(list(features.values()))).astype(np.float16)
    return save({"sentences": sentences, "features": rows})
