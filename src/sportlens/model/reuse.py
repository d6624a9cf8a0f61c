"""Spares the model a picture whose colours are those of one that it has just seen."""

import math
from collections import deque
from typing import Generic, TypeVar

from sportlens.core.arrays import Floats
from sportlens.data.sketches import colour_distance

T = TypeVar("T")


class RecentPictures(Generic[T]):
    """The last `count` pictures of one video that the model has seen, each with its answer."""

    def __init__(self, count: int, most_age_s: float) -> None:
        self._seen: deque[tuple[float, Floats, T]] = deque(maxlen=count)
        self._most_age_s = most_age_s

    @property
    def answers(self) -> list[T]:
        """The latest comes last."""
        return [answer for _, _, answer in self._seen]

    def add(self, time_s: float, colours: Floats, answer: T) -> None:
        self._seen.append((time_s, colours, answer))

    def clear(self) -> None:
        self._seen.clear()

    def nearest(self, time_s: float, colours: Floats) -> tuple[float, T | None]:
        """Give the distance to the most similar picture that is recent enough, and its answer."""
        found = (
            (colour_distance(own, colours), answer)
            for seen_s, own, answer in self._seen
            if time_s - seen_s <= self._most_age_s
        )
        return min(found, key=lambda each: each[0], default=(math.inf, None))
