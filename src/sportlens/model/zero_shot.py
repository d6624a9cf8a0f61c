"""Heads that are made from names alone: the built-in sports, or a user's labels."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sportlens.core.arrays import Floats, unit
from sportlens.core.errors import UsageError
from sportlens.data.samples import class_names
from sportlens.model.head import Head, UnknownTest
from sportlens.model.label_meanings import PLAIN_WORDS, Meaning, meanings
from sportlens.model.vocabulary import (
    EVENNESS_FOR_LABELS,
    EVENNESS_IN_CHOICE,
    MOST_FILMED,
    Vocabulary,
    built_in,
    logit_scale,
    term_features,
)
from sportlens.networks.backbone import Backbone
from sportlens.networks.text_features import name_features, name_sentences

MAX_LABELS = 10_000
# A few labels are weighed against hundreds of other things together, so a third is enough.
LEAST_LABEL_ODDS = 0.5
ASKED_FOR = 1.5  # what a user asks for starts this many times as likely as it otherwise would
# The logit of a sport that a label covers without naming it loses this for each step of rarity.
UNNAMED_RARITY_STEP = 1.6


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
    unknown_test = odds_test((weight[:count], bias[:count]), (weight[count:], bias[count:]))
    choices = vocabulary.entries(backbone, EVENNESS_IN_CHOICE)[0][:count]
    return Head.of_rows(choices, bias[:count], np.arange(count), unknown_test)


def labels_head(backbone: Backbone, vocabulary: Vocabulary, labels: list[str]) -> Head:
    """Make the head that chooses among `labels`, and "something else".

    These are two questions. The labels' own words choose, and the vocabulary only rejects.
    """
    found = meanings(backbone, vocabulary, labels)
    rows = _label_rows(backbone, vocabulary, labels, found)
    weight, bias, owners = map(np.array, zip(*rows, strict=True))
    return Head.of_rows(weight, bias, owners, _labels_test(backbone, vocabulary, found))


def _label_rows(
    backbone: Backbone, vocabulary: Vocabulary, labels: list[str], found: list[Meaning]
) -> list[tuple[Floats, float, int]]:
    """Give the rows that choose among the labels. Each has a weight, a bias and a label's number.

    A label is read as it is written, and is never evened out. A name of several sports, such as
    `racket sport`, is read as those sports. Another name of one sport is read together with the
    built-in name, since the text tower knows ice hockey better than `Eishockey`.
    """
    scale, texts = logit_scale(backbone), term_features(backbone, vocabulary.sports)
    rows: list[tuple[Floats, float, int]] = []
    written: dict[int, Floats] = {}  # by label, what is added to its own words
    for owner, sports in enumerate(_own_sports(vocabulary, labels, found)):
        named = found[owner].named
        if not sports:
            written[owner] = 0 * texts[0]
        for number in sports:
            sport = vocabulary.sports[number]
            if named == [number] and not sport.is_called(labels[owner]):
                written[owner] = texts[number]
            else:
                steps = 0 if number in named else MOST_FILMED - sport.filmed
                rows.append((scale * texts[number], -UNNAMED_RARITY_STEP * steps, owner))
    if written:
        words = name_features(backbone, [labels[owner] for owner in written])
        weights = scale * unit(words + np.stack(list(written.values())))
        rows += [(weight, 0, owner) for weight, owner in zip(weights, written, strict=True)]
    return rows


def _own_sports(vocabulary: Vocabulary, labels: list[str], found: list[Meaning]) -> list[list[int]]:
    """List the built-in sports that stand for each label. With none, its own words do."""
    # A sport goes to the label that covers the least, so that tennis goes before racket sports.
    narrowest: dict[int, int] = {}
    for meaning in sorted(found, key=lambda meaning: -len(meaning.covered)):
        if meaning.is_built_in:
            narrowest |= dict.fromkeys(meaning.covered, len(meaning.covered))
    claims = [
        [n for n in meaning.covered if narrowest[n] == len(meaning.covered)]
        if meaning.is_built_in
        else meaning.covered
        for meaning in found
    ]
    claimants = Counter(sport for sports in claims for sport in sports)

    def own(label: str, meaning: Meaning, sports: list[int]) -> list[int]:
        if not meaning.is_built_in:
            return []
        if meaning.named and any(claimants[sport] > 1 for sport in sports):
            # Rugby union and rugby league are both rugby, so only their words tell them apart.
            return [n for n in sports if vocabulary.sports[n].is_called(label)]
        return sports

    return list(map(own, labels, found, claims))


def _labels_test(backbone: Backbone, vocabulary: Vocabulary, found: list[Meaning]) -> UnknownTest:
    """Make the test that weighs the labels, and all that they cover, against everything else."""
    weight, bias = vocabulary.entries(backbone, EVENNESS_FOR_LABELS)
    common = bias[: len(vocabulary.sports)].max()  # what a user asks for is not rare to them
    bias[[sport for meaning in found for sport in meaning.named]] = common
    ours = sorted({sport for meaning in found for sport in meaning.covered})
    aside = [entry for meaning in found for entry in meaning.set_aside]
    others = np.setdiff1d(np.arange(len(bias)), [*ours, *aside])
    texts = [m.weight for m in found if m.weight is not None]
    our_bias = np.append(bias[ours], [common] * len(texts)) + np.log(ASKED_FOR)
    our_entries = np.vstack([weight[ours], *texts]), our_bias
    return odds_test(our_entries, (weight[others], bias[others]), LEAST_LABEL_ODDS)


def odds_test(
    ours: tuple[Floats, Floats], others: tuple[Floats, Floats], least_odds: float = 1
) -> UnknownTest:
    """Make a test that weighs our entries against the others. Each is a weight and a bias."""
    weight, bias = (
        np.concatenate(pair, dtype=np.float32) for pair in zip(ours, others, strict=True)
    )
    is_ours = (np.arange(len(bias)) < len(ours[1])).astype(np.float32)
    least = float(np.log(np.float32(least_odds)))
    return UnknownTest(weight, bias, is_ours[None], 1 - is_ours, order=1, slope=1, least=least)
