"""Works out which entries of the vocabulary a user's label is about.

A built-in name must not take pictures from a label with the same or an overlapping meaning.
"""

from dataclasses import dataclass, field

import numpy as np

from sportlens.core.arrays import Floats, unit
from sportlens.model.vocabulary import (
    EVENNESS_FOR_LABELS,
    MOST_FILMED,
    Vocabulary,
    logit_scale,
    term_features,
)
from sportlens.networks.backbone import Backbone
from sportlens.networks.text_features import (
    PROMPTS,
    name_features,
    name_sentences,
    sentence_features,
)

# Any plain word in a prompt about sport lands near a few sports, such as running. These words
# measure that pull, so that it can be taken off.
PLAIN_WORDS = (
    "weather politics kitchen forest office movie fashion traffic science shopping history "
    "flower dog concert interview logo computer village holiday furniture"
).split()
LEAST_SPORT_SIMILARITY = 0.25
LEAST_SUBJECT_SIMILARITY = 0.33
NEARLY_AS_SIMILAR = 0.05
RARITY_STEP = 0.03  # a word more likely means a common sport than a rare one that sounds like it


@dataclass(frozen=True)
class Meaning:
    named: list[int] = field(default_factory=list)
    """The sports that have this very name."""
    covered: list[int] = field(default_factory=list)
    """The sports whose pictures count for the label."""
    set_aside: list[int] = field(default_factory=list)
    """The entries that do not compete with it."""
    weight: Floats | None = None
    """The weight of its own words in the unknown test, unless the vocabulary has the label."""

    @property
    def is_built_in(self) -> bool:
        return self.weight is None


def meanings(backbone: Backbone, vocabulary: Vocabulary, labels: list[str]) -> list[Meaning]:
    found = {}
    for label in labels:
        if terms := vocabulary.named(label):
            named = [vocabulary.sports.index(t) for t in terms if t in vocabulary.sports]
            found[label] = Meaning(named, sorted({n for t in terms for n in vocabulary.members(t)}))
    if new := [label for label in labels if label not in found]:
        found |= dict(zip(new, _by_their_words(backbone, vocabulary, new), strict=True))
    return [found[label] for label in labels]


def _by_their_words(backbone: Backbone, vocabulary: Vocabulary, labels: list[str]) -> list[Meaning]:
    """Find the nearest sports and the nearest group of subjects by the text tower."""
    texts = name_features(backbone, labels)
    plain_texts = sentence_features(backbone, name_sentences(labels))[:: len(PROMPTS)]
    terms = (*vocabulary.sports, *vocabulary.kinds)
    term_texts = term_features(backbone, terms)
    pull = _similarities(name_features(backbone, PLAIN_WORDS), term_texts).mean(axis=0)
    rarity = RARITY_STEP * (MOST_FILMED - np.array([term.filmed for term in terms]))
    to_terms = _similarities(texts, term_texts) - pull.clip(min=0) - rarity
    to_subjects = _similarities(plain_texts, vocabulary.subject_features(backbone))
    as_sports = vocabulary.sport_weights(backbone, texts, EVENNESS_FOR_LABELS)
    as_subjects = logit_scale(backbone) * plain_texts
    groups = np.array([group for group, _ in vocabulary.subjects])

    def meaning(number: int) -> Meaning:
        least = max(to_terms[number].max() - NEARLY_AS_SIMILAR, LEAST_SPORT_SIMILARITY)
        nearest = [terms[index] for index in np.flatnonzero(to_terms[number] >= least)]
        about = vocabulary.named_within(labels[number]) or nearest
        covered = sorted({member for term in about for member in vocabulary.members(term)})
        aside: list[int] = []
        if not about or to_subjects[number].max() >= LEAST_SUBJECT_SIMILARITY:
            near = to_subjects[number] >= to_subjects[number].max() - NEARLY_AS_SIMILAR
            aside = (
                len(vocabulary.sports) + np.flatnonzero(np.isin(groups, groups[near]))
            ).tolist()
        return Meaning([], covered, aside, (as_sports if about else as_subjects)[number])

    return [meaning(number) for number in range(len(labels))]


def _similarities(texts: Floats, references: Floats) -> Floats:
    """Give cosines about the references' mean, which all texts of one prompt have in common."""
    centre = references.mean(axis=0)
    return unit(texts - centre) @ unit(references - centre).T
