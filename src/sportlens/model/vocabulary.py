"""The built-in vocabulary: the sports and other subjects that every answer competes with."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files

import numpy as np

from sportlens.core.arrays import Floats, unit
from sportlens.data.samples import name_key
from sportlens.networks.backbone import Backbone
from sportlens.networks.text_features import name_features, name_sentences, sentence_features

# These three were chosen on training photos, so that a score is the share of right answers.
SHARPNESS = 1.6  # times the backbone's own scale
RARITY_STEP = 0.8  # a sport's logit loses this for each step that it is filmed less
LEAST_SIMILARITY = 0.06  # fewer than 1% of sports photos are less like their best name
# Where one sport is weighed against another, their names are evened out only in part. That is as
# accurate on the common sports, and a rare sport loses less often to its common neighbour.
EVENNESS_IN_CHOICE = 0.75  # among the built-in sports
EVENNESS_FOR_LABELS = 0.5  # between a user's labels and the rest
MOST_FILMED = 3
ANY_SPORT = "sport"


@dataclass(frozen=True)
class Term:
    """A sport, or a kind of sport."""

    name: str
    meaning: str
    """The words that the text tower reads beside the name, where the name alone is ambiguous."""
    kinds: tuple[str, ...]
    other_names: tuple[str, ...]
    filmed: int = MOST_FILMED

    def is_called(self, label: str) -> bool:
        """Tell whether a label is this term's first name."""
        return loose_key(label) == loose_key(self.name)


@dataclass(frozen=True)
class Vocabulary:
    """Its entries are the sports, the other subjects, and last one for "nothing like these"."""

    sports: tuple[Term, ...]
    kinds: tuple[Term, ...]
    subjects: tuple[tuple[int, str], ...]
    """Each sentence, with the number of its group."""

    @property
    def names(self) -> list[str]:
        return [sport.name for sport in self.sports]

    def without(self, *names: str) -> "Vocabulary":
        """Leave out some sports, as a benchmark of teaching new ones must."""
        return replace(self, sports=tuple(s for s in self.sports if s.name not in names))

    def sentences(self) -> list[str]:
        """List everything that the text tower reads for this vocabulary."""
        words = [word for t in (*self.sports, *self.kinds) for word in (t.name, t.meaning)]
        return [*dict.fromkeys(name_sentences(words)), *(text for _, text in self.subjects)]

    def named(self, label: str) -> list[Term]:
        """Find the terms that have this name, or else have it among their other names."""
        return self._by_name.get(loose_key(label), [])

    def named_within(self, label: str) -> list[Term]:
        """Find the sports whose name is the longest one among a label's words."""
        key, names = f" {loose_key(label)} ", {loose_key(name) for name in self.names}
        found = [name for name in self._by_name if f" {name} " in key]
        if not (
            sure := [name for name in found if name in names or name in ("football", "hockey")]
        ):
            return []
        # A longer name may hold it, as "indoor soccer" does.
        longest = max(sure, key=len)
        return self._by_name[max((name for name in found if longest in name), key=len)]

    def members(self, term: Term) -> list[int]:
        """List the sports that a term covers: itself, and those of its kind."""
        broader = {each.name: each.kinds for each in (*self.sports, *self.kinds)}

        def is_under(name: str) -> bool:
            return term.name in (name, ANY_SPORT) or any(map(is_under, broader.get(name, ())))

        return [number for number, name in enumerate(self.names) if is_under(name)]

    def entries(self, backbone: Backbone, evenness: float = 1) -> tuple[Floats, Floats]:
        """Give the weight and the bias that turn unit features into each entry's logit."""
        sports = self.sport_weights(backbone, term_features(backbone, self.sports), evenness)
        scale = logit_scale(backbone)
        subjects = scale * self.subject_features(backbone)
        rarity = RARITY_STEP * np.array([sport.filmed for sport in self.sports])
        # Before the picture is seen, all sports together are as likely as all other subjects.
        rarity += np.log(len(subjects)) - np.logaddexp.reduce(rarity)
        bias = np.array([*rarity, *[0] * len(subjects), scale * LEAST_SIMILARITY], np.float32)
        return np.vstack([sports, subjects, 0 * subjects[:1]]), bias

    def sport_weights(self, backbone: Backbone, texts: Floats, evenness: float = 1) -> Floats:
        """Turn the text features of sports into weights, and even out their distances.

        A familiar name such as tennis lies near the sports' mean, and an odd one such as pickleball
        far from it. Left so, at an `evenness` of 0, the odd name claims some pictures of the
        familiar sport. At 1 all are equally far, and the odd name loses some of its own.
        """
        sports = term_features(backbone, self.sports)
        centre = sports.mean(axis=0)
        usual = np.linalg.norm(sports - centre, axis=1).mean()
        own = np.linalg.norm(texts - centre, axis=1, keepdims=True)
        distances = usual**evenness * own ** (1 - evenness)
        weights: Floats = logit_scale(backbone) * (centre + distances * unit(texts - centre))
        return weights

    def subject_features(self, backbone: Backbone) -> Floats:
        return sentence_features(backbone, [text for _, text in self.subjects])

    @cached_property
    def _by_name(self) -> dict[str, list[Term]]:
        terms, found = (*self.sports, *self.kinds), dict[str, list[Term]]()
        for term in terms:
            for key in dict.fromkeys(map(loose_key, term.other_names)):
                found.setdefault(key, []).append(term)
        return found | {loose_key(term.name): [term] for term in terms}


def logit_scale(backbone: Backbone) -> float:
    return SHARPNESS * backbone.logit_scale


def term_features(backbone: Backbone, terms: tuple[Term, ...]) -> Floats:
    names, meanings = [term.name for term in terms], [term.meaning for term in terms]
    return unit(name_features(backbone, names) + name_features(backbone, meanings))


def loose_key(label: str) -> str:
    """Ignore letter case, accents, hyphens, a leading article and plural endings."""
    letters = unicodedata.normalize("NFD", name_key(label))
    plain = re.sub(r"[\u0300-\u036f]", "", letters).replace("-", " ")
    return re.sub(r"^(an?|the) |(?<=[a-z]{2}[a-rt-z])s\b", "", plain)


@cache
def built_in() -> Vocabulary:
    sports = [_term(name, *rest, int(filmed)) for name, filmed, *rest in _rows("sports.txt")]
    groups = _text("subjects.txt").strip().split("\n\n")
    subjects = [(n, f"{line}.") for n, group in enumerate(groups) for line in group.split("\n")]
    kinds = [_term(*row) for row in _rows("kinds.txt")]
    return Vocabulary(tuple(sports), tuple(kinds), tuple(subjects))


def _term(*cells: str | int) -> Term:
    title, kinds, others, *filmed = cells
    name, _, meaning = str(title).rstrip(")").partition(" (")
    lists = (tuple(filter(None, str(cell).split(", "))) for cell in (kinds, others))
    return Term(name, meaning or name, next(lists), next(lists), *map(int, filmed))


def _rows(name: str) -> list[list[str]]:
    return [[cell.strip() for cell in line.split("|")] for line in _text(name).splitlines()]


def _text(name: str) -> str:
    text = (files(__package__) / "words" / name).read_text(encoding="utf-8")
    return re.sub(r"(?m)^#.*\n", "", text)
