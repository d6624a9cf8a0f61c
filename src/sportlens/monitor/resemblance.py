"""Spares the model a picture that resembles one which it has just seen on the same stream."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.data.sketches import colour_distance

MOST_CARRIED_S = 30  # No answer is carried for longer than this after the model gave it.
REMEMBERED = 4  # A broadcast cuts back and forth between a few cameras.
# These are distances of colours. The second holds while the model is behind.
NEAR, NEAR_WHEN_BEHIND = 0.06, 0.2

Answer = tuple[str | None, str, float]
"""The label, the best class and the score."""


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
        distances = [colour_distance(seen.colours, picture) for seen in recent]
        answer = recent[int(np.argmin(distances))].answer
        is_near = min(distances) <= (NEAR_WHEN_BEHIND if is_behind else NEAR)
        is_steady = answer[0] == self._seen[-1].answer[0] == self._seen[-2].answer[0]
        return answer if is_near and is_steady else None
