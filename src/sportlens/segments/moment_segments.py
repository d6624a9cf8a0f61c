"""A timeline by a model of moments: each stroke, with who played it and its tags."""

from pathlib import Path

import numpy as np

from sportlens.athletes.steps import RATE
from sportlens.core.arrays import Floats
from sportlens.core.progress import Advance
from sportlens.data.samples import PLAYER
from sportlens.media.video import open_video
from sportlens.model.moment_encoder import MomentEncoder, with_flag
from sportlens.model.predictor import Model
from sportlens.model.spotter import Spotted
from sportlens.segments.segment import MomentSegment


def find_moments(model: Model, path: str, advance: Advance) -> list[MomentSegment]:
    encoder = model.encoder
    assert isinstance(encoder, MomentEncoder)
    segments = []
    spotted = encoder.spot(Path(path), advance)
    with open_video(Path(path)) as video:
        size, duration_s = np.array(video.frame_at(0).image.size), video.duration_s
    for each, scores in zip(spotted, label_scores(model, spotted), strict=True):
        moment, best, tags = each.moment, int(scores.argmax()), encoder.tags(each)
        time_s, reach_s = moment.step / RATE, encoder.settings.reach_s[best]
        corners = moment.track.box(moment.row)
        left, top, right, bottom = np.clip(corners * size[1] + size / 2, 0, size).round().ravel()
        segments.append(
            MomentSegment(
                path,
                start_s=round(max(time_s - reach_s, 0), 3),
                end_s=round(min(time_s + reach_s, duration_s), 3),
                label=model.classes[best],
                score=float(scores[best] * sureness(each.chance)),
                time_s=round(time_s, 3),
                player=tags.pop(PLAYER, None),
                tags=tags,
                box=[int(left), int(top), int(right), int(bottom)],
            )
        )
    return segments


def label_scores(model: Model, spotted: list[Spotted]) -> Floats:
    """Give each moment's probability of each class, supposing that it is a moment."""
    rows = [with_flag(each.features, is_found=True) for each in spotted]
    return model.parts.head.scores(np.array(rows)) if rows else np.zeros((0, len(model.classes)))


def sureness(chance: float) -> float:
    """Turn a peak's height into the probability that it is a real moment.

    The networks learn a bell curve, whose top they seldom reach even when they are sure.
    """
    return float(1 - (1 - chance) ** 2)
