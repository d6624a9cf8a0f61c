"""Says what each moment in a record is: its class, its tags, and who acted where."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sportlens.athletes.record import Record
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats, softmax
from sportlens.data.samples import PLAYER
from sportlens.spotting.curves import Curves
from sportlens.spotting.decoding import Peak
from sportlens.spotting.kits import kits_at, names_by_kit
from sportlens.spotting.places import Moment, identity_features, rally_features
from sportlens.spotting.settings import SpotterSettings

LABEL = ""  # This is the label's name among the tags' heads.
LEAST_SURE = 0.7  # A class needs this share of the scores among which a model may be unsure.

Heads = Mapping[str, tuple[Floats, Floats]]
"""The weight and the bias that turn a moment's features into each tag's logits."""


@dataclass(frozen=True, eq=False)
class Spotted:
    """A moment that was found. It holds no track, so ten hours of them take little memory."""

    time_s: float
    height: float
    """The height of its peak."""
    scores: Floats
    """The probability of each class, supposing that it is a moment."""
    tags: dict[str, str]
    athlete: int
    side: str | None
    box: list[int]
    features: Floats
    kits: Floats
    """What the athlete and the other side wear, as `kits_at` gives it."""

    @property
    def score(self) -> float:
        """The probability that it is a moment, and of its best class.

        The networks learn a bell curve, whose top they seldom reach even when they are sure.
        """
        return float(self.scores.max() * (1 - (1 - self.height) ** 2))


def moment_features(moments: Sequence[Moment], curves: dict[Track, Curves]) -> Floats:
    """Give the networks' logits, and then the rally's and the identity's features.

    The moments are those of one record, in the order of time.
    """
    tracks = list(curves)
    return np.array(
        [
            [*curves[moment.track].logits[moment.row], *rally, *identity_features(moment, tracks)]
            for moment, rally in zip(moments, rally_features(moments, tracks), strict=True)
        ],
        np.float32,
    )


def described(
    peaks: Sequence[Peak],
    curves: dict[Track, Curves],
    record: Record,
    settings: SpotterSettings,
    heads: Heads,
) -> list[Spotted]:
    found = []
    for peak, row in zip(peaks, moment_features([p.moment for p in peaks], curves), strict=True):
        moment, logits = peak.moment, {name: w @ row + bias for name, (w, bias) in heads.items()}
        scores = softmax(logits[LABEL])
        if settings.curves > 1:
            scores = np.eye(settings.curves, dtype=np.float32)[moment.curve]
        scores = _with_doubt(scores, settings)
        corners = moment.track.between(step := moment.track.first + moment.row, step + 1).boxes[0]
        found.append(
            Spotted(
                time_s=moment.step / record.rate,
                height=peak.height,
                scores=scores,
                tags={name: own[logits[name].argmax()] for name, own in settings.tags.items()},
                athlete=moment.track.athlete,
                side=peak.side,
                box=np.clip(record.in_pixels(corners), 0, record.size)
                .round()
                .astype(int)
                .ravel()
                .tolist(),
                features=row,
                kits=kits_at(moment, list(curves)),
            )
        )
    if settings.kits:
        names = names_by_kit(np.array([each.kits for each in found]), settings.kits)
        for each, name in zip(found, names, strict=True):
            each.tags.update({PLAYER: name}) if name else each.tags.pop(PLAYER)
    return found


def _with_doubt(scores: Floats, settings: SpotterSettings) -> Floats:
    among = settings.unsure_among
    if settings.unsure_class is not None and scores[among].max() < LEAST_SURE * scores[among].sum():
        scores[settings.unsure_class], scores[among] = scores[among].sum(), 0
    return scores
