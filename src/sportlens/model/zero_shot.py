"""Heads that are made from names alone: the built-in sports, or a user's labels."""

from collections.abc import Sequence

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.core.errors import UsageError
from sportlens.data.samples import class_names
from sportlens.model.gate import Gate
from sportlens.model.head import Head
from sportlens.model.label_meanings import PLAIN_WORDS, meanings
from sportlens.model.vocabulary import Vocabulary, built_in
from sportlens.networks.backbone import Backbone
from sportlens.networks.text_features import name_sentences

MAX_LABELS = 10_000
# A few labels are weighed against hundreds of other things together, so a third is enough.
LEAST_LABEL_ODDS = 0.5


def built_in_sentences() -> list[str]:
    """List the sentences whose features ship with the package."""
    return list(dict.fromkeys([*built_in().sentences(), *name_sentences(PLAIN_WORDS)]))


def checked_labels(labels: Sequence[str]) -> list[str]:
    if isinstance(labels, str):
        raise UsageError("labels must be a list of names, not one string")
    names = [label.strip() for label in labels if label.strip()]
    if not 1 <= len(names) <= MAX_LABELS:
        raise UsageError(f"give between 1 and {MAX_LABELS:,} labels, such as tennis,squash")
    if len(class_names(names)) < len(names):
        raise UsageError("a label is given twice (letter case, spaces and _ do not count)")
    return names


def check_reads_names(backbone: Backbone) -> None:
    if not backbone.has_text_tower:
        raise UsageError(
            f"{backbone.info.name} cannot read class names. Use a SigLIP or CLIP backbone, "
            "or train a model of your own classes on this one."
        )


def sports_head(backbone: Backbone, vocabulary: Vocabulary) -> Head:
    """Make the head that chooses among all sports, and "no sport"."""
    weight, bias = vocabulary.entries(backbone)
    count = len(vocabulary.sports)
    gate = odds_gate((weight[:count], bias[:count]), (weight[count:], bias[count:]))
    return Head.of_rows(weight[:count], bias[:count], np.arange(count), gate)


def labels_head(backbone: Backbone, vocabulary: Vocabulary, labels: list[str]) -> Head:
    """Make the head that chooses among `labels`, and "something else"."""
    weight, bias = vocabulary.entries(backbone)
    found = meanings(backbone, vocabulary, labels)
    common = bias[: len(vocabulary.sports)].max()  # what a user asks for is not rare to them
    bias[[sport for meaning in found for sport in meaning.named]] = common
    # A sport goes to the label that covers the least, so that tennis goes before racket sports.
    narrowest: dict[int, int] = {}
    for meaning in sorted(found, key=lambda meaning: -len(meaning.covered)):
        if meaning.weight is None:
            narrowest |= dict.fromkeys(meaning.covered, len(meaning.covered))
    rows: list[tuple[Floats, float, int]] = []
    for owner, meaning in enumerate(found):
        if meaning.weight is not None:
            rows.append((meaning.weight, common, owner))
        else:
            own = [n for n in meaning.covered if narrowest[n] == len(meaning.covered)]
            rows += [(weight[n], bias[n], owner) for n in own or meaning.covered]
    ours = sorted({sport for meaning in found for sport in meaning.covered})
    aside = [entry for meaning in found for entry in meaning.set_aside]
    others = np.setdiff1d(np.arange(len(bias)), [*ours, *aside])
    texts = [m.weight for m in found if m.weight is not None]
    our_entries = np.vstack([weight[ours], *texts]), np.append(bias[ours], [common] * len(texts))
    gate = odds_gate(our_entries, (weight[others], bias[others]), LEAST_LABEL_ODDS)
    row_weight, row_bias, owners = map(np.array, zip(*rows, strict=True))
    return Head.of_rows(row_weight, row_bias, owners, gate)


def odds_gate(
    ours: tuple[Floats, Floats], others: tuple[Floats, Floats], least_odds: float = 1
) -> Gate:
    """Make a gate that weighs our entries against the others. Each is a weight and a bias."""
    weight, bias = (
        np.concatenate(pair, dtype=np.float32) for pair in zip(ours, others, strict=True)
    )
    is_ours = (np.arange(len(bias)) < len(ours[1])).astype(np.float32)
    least = float(np.log(np.float32(least_odds)))
    return Gate(weight, bias, is_ours[None], 1 - is_ours, order=1, slope=1, least=least)
