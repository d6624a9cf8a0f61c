"""Spares the model a picture that resembles one which it has just seen on the same stream."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from PIL import Image

from sportlens.core.arrays import Floats

MOST_CARRIED_S = 30  # No answer is carried for longer than this after the model gave it.
REMEMBERED = 4  # A broadcast cuts back and forth between a few cameras.
LEVELS = 4  # of red, of green and of blue
# Distances run from 0, for the same picture, to 1. The second holds while the model is behind.
NEAR, NEAR_WHEN_BEHIND = 0.04, 0.2

Answer = tuple[str | None, str, float]
"""The label, the best class and the score."""


def colours(image: Image.Image) -> Floats:
    """Describe the colours in each quarter of a picture. They tell a ground, and ignore players."""
    pixels = np.asarray(image.resize((32, 18), Image.Resampling.NEAREST), np.float32)
    quarters = pixels.reshape(2, 9, 2, 16, 3).transpose(0, 2, 1, 3, 4).reshape(4, -1, 3)
    # Each value is shared between its two nearest levels, so that noise moves little.
    near = (1 - np.abs(quarters[..., None] * (LEVELS - 1) / 255 - np.arange(LEVELS))).clip(min=0)
    counts = np.einsum("qpr,qpg,qpb->qrgb", *near.transpose(2, 0, 1, 3))
    return np.asarray(counts.ravel() / counts.sum(), np.float32)


@dataclass(frozen=True)
class _Seen:
    time: float
    colours: Floats
    answer: Answer


class RecentAnswers:
    """The model's latest answers for one stream."""

    def __init__(self) -> None:
        self._seen: deque[_Seen] = deque(maxlen=REMEMBERED)

    def add(self, time: float, picture: Floats, answer: Answer) -> None:
        self._seen.append(_Seen(time, picture, answer))

    def carried(self, time: float, picture: Floats, *, is_behind: bool) -> Answer | None:
        """Give the answer for the most similar picture, if it can stand in for a new one.

        The model's last two answers must agree with it. So a stream on which the model wavers gets
        none, and a change of label is never confirmed by a copy of its first sign.
        """
        recent = [seen for seen in self._seen if time - seen.time <= MOST_CARRIED_S]
        if not recent or len(self._seen) < 2:
            return None
        distances = [np.abs(seen.colours - picture).sum() / 2 for seen in recent]
        answer = recent[int(np.argmin(distances))].answer
        is_near = min(distances) <= (NEAR_WHEN_BEHIND if is_behind else NEAR)
        is_steady = answer[0] == self._seen[-1].answer[0] == self._seen[-2].answer[0]
        return answer if is_near and is_steady else None
