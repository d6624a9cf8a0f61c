"""A head made from class names alone."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from sportlens.core.errors import UsageError
from sportlens.data.samples import class_names
from sportlens.model.head import Head
from sportlens.networks.backbone import Backbone
from sportlens.networks.text_features import name_features, name_sentences, sentence_features

MAX_LABELS = 10_000

# Cosine similarity between an image and its best name. Of the sports training photos that were
# measured on SigLIP 2, under 1% fall below this.
LEAST_SIMILARITY = 0.06

# Among a hundred sports one always comes near, so the built-in list also competes with these.
NOT_SPORT = (
    "an advertisement.",
    "a tv commercial for a product.",
    "a presenter in a tv studio.",
    "a person being interviewed.",
    "a scene from a film.",
    "a screenshot of a computer screen.",
    "a page of text.",
    "a company logo.",
    "a blank screen.",
    "a tv test card.",
    "a cartoon.",
    "a photo of an animal.",
    "a photo of a pet.",
    "a photo of wildlife.",
    "a photo of food.",
    "a photo of a plant.",
    "a photo of a landscape.",
    "a photo of a building.",
    "a photo of a room.",
    "a photo of a parked vehicle.",
    "a photo of an everyday object.",
    "a portrait of a person.",
)


def built_in_sports() -> list[str]:
    return (files(__package__) / "sports.txt").read_text(encoding="utf-8").splitlines()


def built_in_sentences() -> list[str]:
    """Every sentence that the built-in vocabulary gives the text tower."""
    return [*name_sentences(built_in_sports()), *NOT_SPORT]


def checked_labels(labels: Sequence[str]) -> list[str]:
    if isinstance(labels, str):
        raise UsageError("labels must be a list of names, not one string")
    names = [label.strip() for label in labels if label.strip()]
    if not 1 <= len(names) <= MAX_LABELS:
        raise UsageError(f"give between 1 and {MAX_LABELS:,} labels, such as tennis,squash")
    if len(class_names(names)) < len(names):
        raise UsageError("a label is given twice (letter case, spaces and _ do not count)")
    return names


def zero_shot_head(backbone: Backbone, names: Sequence[str], *, built_in: bool) -> Head:
    if not backbone.has_text_tower:
        raise UsageError(
            f"{backbone.info.name} cannot read class names. Use a SigLIP or CLIP backbone, "
            "or train a model on this one."
        )
    texts = name_features(backbone, names)
    rivals = sentence_features(backbone, NOT_SPORT) if built_in else texts[:0]
    scale = backbone.logit_scale
    return Head(
        weight=scale * texts,
        bias=np.zeros(len(names), np.float32),
        likeness_weight=texts[None],
        likeness_bias=np.full((1, len(names)), -LEAST_SIMILARITY, np.float32),
        rivals=scale * rivals,
    )
