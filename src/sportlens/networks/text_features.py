"""Text features. Each sentence is encoded once and cached, so later runs load no text tower."""

import re
from collections.abc import Sequence

import numpy as np

from sportlens.core.arrays import Floats, unit
from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.core.parallel import batched
from sportlens.core.progress import progress
from sportlens.networks.backbone import Backbone

PROMPTS = ("a photo of {}.", "this is a photo of people playing {}.", "a tv broadcast of {}.")


def name_features(backbone: Backbone, names: Sequence[str]) -> Floats:
    """One unit vector for each class name: the mean over the prompts."""
    words = [re.sub(r"[\s_]+", " ", name).strip().lower() for name in names]
    sentences = [prompt.format(name) for name in words for prompt in PROMPTS]
    features = sentence_features(backbone, sentences)
    return unit(features.reshape(len(names), len(PROMPTS), -1).mean(axis=1))


def sentence_features(backbone: Backbone, sentences: Sequence[str]) -> Floats:
    keys = {sentence: digest("text", backbone.info.digest, sentence) for sentence in sentences}
    known = cache_get(list(keys.values()))
    if new := [sentence for sentence, key in keys.items() if key not in known]:
        from sportlens.networks.with_torch.text_tower import TextTower

        tower = TextTower(backbone)
        with progress("Reading the class names (once)", len(new)) as advance:
            for batch in batched(new, 16):
                rows = zip(batch, tower.encode(batch), strict=True)
                fresh = {keys[sentence]: row.tobytes() for sentence, row in rows}
                cache_put(fresh)
                known |= fresh
                advance(len(batch))
    return unit(np.stack([np.frombuffer(known[keys[s]], np.float32) for s in sentences]))
