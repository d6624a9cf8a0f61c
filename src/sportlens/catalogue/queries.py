"""Turns words or a picture into a vector, and says how near a shot must be to fit it."""

import unicodedata
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from sportlens.catalogue.negation import split_negation
from sportlens.core.arrays import Floats, unit
from sportlens.core.errors import UsageError
from sportlens.core.options import DEFAULT_BACKBONE, Runtime
from sportlens.media.clips import Source, is_video, open_clip
from sportlens.media.images import FRAME_SIDE
from sportlens.model.encoders import Encoder, make_encoder
from sportlens.model.vocabulary import built_in, term_features
from sportlens.networks.backbone import Backbone, find_backbone
from sportlens.networks.graphs.siglip_text import SiglipTextTower

MOST_LETTERS = 1000
# These were chosen on training photos and clips, with descriptions of what is and is not there.
LEAST_FOR_WORDS, SPREAD_FOR_WORDS = 0.076, 0.015
LEAST_FOR_PICTURES, SPREAD_FOR_PICTURES = 0.75, 0.05
ANY_SPORT_SHARE = 0.3  # This much of the mean sport is taken off the words, as it fits every sport.
SPORT_BONUS = 0.1  # times the likeness of the words to the name of a shot's sport


@dataclass(frozen=True)
class Query:
    vector: Floats
    least: float
    """A shot fits from this cosine on."""
    spread: float
    """Cosines that differ by this much fit clearly differently."""
    bonuses: dict[str, float] = field(default_factory=dict)
    """A shot that fits, and surely has one of these labels, ranks as if its cosine were so much
    higher. The words may suit a sport in ways that one frame does not show."""
    note: str = ""
    """It tells the user which of their words were not understood."""

    def score(self, cosine: float) -> float:
        """Give a half for a shot that just fits, and nearly one for a clear fit."""
        return float(1 / (1 + np.exp((self.least - cosine) / self.spread)))


@cache
def _backbone() -> Backbone:
    return find_backbone(DEFAULT_BACKBONE)


@cache
def _text_tower() -> SiglipTextTower:
    return SiglipTextTower(_backbone())


@cache
def _encoder() -> Encoder:
    return make_encoder(_backbone(), Runtime("cpu"))


@cache
def _sports() -> Floats:
    return term_features(_backbone(), built_in().sports)


def of_words(words: str) -> Query:
    text, note = _understood(words)
    vector, sports = unit(_text_tower().encode_quickly(text)), _sports()
    centre = sports.mean(axis=0)
    likeness = np.maximum(unit(sports - centre) @ unit(vector - centre), 0)
    bonuses = dict(zip(built_in().names, (SPORT_BONUS * likeness).tolist(), strict=True))
    return Query(
        vector - ANY_SPORT_SHARE * centre, LEAST_FOR_WORDS, SPREAD_FOR_WORDS, bonuses, note
    )


def _understood(words: str) -> tuple[str, str]:
    """Give the text to search for, and a note of what was left out of it."""
    text = unicodedata.normalize("NFC", words.encode(errors="replace").decode())
    if not 0 < len(text := " ".join(text.lower().split())) <= MOST_LETTERS:
        raise UsageError(f"give from 1 to {MOST_LETTERS:,} letters to search for")
    (text, negated), notes = split_negation(text), []
    if negated:
        cause = f"“{' '.join(negated)}” is not understood, as a search cannot rule anything out."
        if not any(map(str.isalnum, text)):
            raise UsageError(f"{cause} Describe what is to be seen.")
        notes.append(f"{cause} Only “{text}” was searched for.")
    if unread := _text_tower().unread_end(text):
        notes.append(f"The words are too long, so their end is not understood: “{unread}”.")
    return text, " ".join(notes)


def of_features(features: Floats) -> Query:
    return Query(unit(features), LEAST_FOR_PICTURES, SPREAD_FOR_PICTURES)


def of_picture(like: Source, at_s: float | None) -> Query:
    """A video or a span stands for its middle frame, unless `at_s` names another."""
    if is_video(like):
        with open_clip(like, 2 * FRAME_SIDE) as clip:
            if at_s is not None and not 0 <= at_s <= clip.end_s:
                raise UsageError(f"{like!s}: --at must lie within its {clip.end_s:.1f} s")
            like = clip.frame_at((clip.start_s + clip.end_s) / 2 if at_s is None else at_s).image
    elif at_s is not None and Path(str(like)).is_file():
        raise UsageError(f"{like!s}: it is no video, so drop --at")
    return of_features(features_of(like))


def features_of(picture: Source) -> Floats:
    features: Floats = _encoder().encode([_encoder().prepare(picture)])[0]
    return features
