"""Decides which screenshots the model looks at next, and which reuse an earlier answer."""

import math
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import partial

from sportlens.core.arrays import Floats
from sportlens.model.reuse import RecentPictures
from sportlens.monitor.inbox import PendingFrame

MOST_CARRIED_S = 30  # No answer is reused for longer than this after the model gave it.
REMEMBERED = 4  # A broadcast cuts back and forth between a few cameras.
# An answer is reused up to a share of colour that differs. That share grows with the seconds for
# which the screenshot has waited, since it is dropped if the model never gets to it.
NEAR_AFTER_S = {0: 0.06, 1: 0.2, 3: 0.5}
FARTHEST = max(NEAR_AFTER_S.values())

Answer = tuple[str | None, str, float]
"""The label, the best class and the score."""


@dataclass(frozen=True)
class Waiting:
    shot: PendingFrame
    colours: Floats


class Triage:
    """Each stream has at most one screenshot that waits for the model."""

    def __init__(self) -> None:
        self._waiting: dict[str, Waiting] = {}
        self._recent: dict[str, RecentPictures[Answer]] = defaultdict(
            partial(RecentPictures, REMEMBERED, MOST_CARRIED_S)
        )

    def __len__(self) -> int:
        return len(self._waiting)

    def keep_only(self, streams: Container[str]) -> None:
        for known in (self._waiting, self._recent):
            for name in [name for name in known if name not in streams]:
                del known[name]

    def add(self, new: Waiting) -> list[tuple[PendingFrame, Answer]]:
        """Take a screenshot. The one that it replaces gets a reused answer, or is dropped."""
        name, settled = new.shot.stream, []
        if old := self._waiting.get(name):
            distance, answer = self._nearest(old)
            if answer and distance <= FARTHEST:
                settled.append((self._waiting.pop(name).shot, answer))
            else:  # The new one keeps the old one's place in the queue.
                dropped = new.shot.dropped + old.shot.dropped + 1
                new = replace(new, shot=replace(new.shot, dropped=dropped))
        self._waiting[name] = new
        return settled

    def take(
        self, most: int, now: float
    ) -> tuple[list[tuple[PendingFrame, Answer]], list[Waiting]]:
        """Give the screenshots that reuse an answer now, and up to `most` for the model.

        The model gets those that have changed most. Those that need it in any case take turns.
        """
        settled, needs = [], {}
        for name, each in list(self._waiting.items()):
            distance, answer = self._nearest(each)
            waited_s = max(now - each.shot.time, 0)
            near = max(share for after_s, share in NEAR_AFTER_S.items() if waited_s >= after_s)
            if answer and distance <= near:
                settled.append((self._waiting.pop(name).shot, answer))
            else:
                needs[name] = min(distance, FARTHEST)
        chosen = sorted(needs, key=lambda name: -needs[name])[:most]
        return settled, [self._waiting.pop(name) for name in chosen]

    def remember(self, seen: Waiting, answer: Answer) -> None:
        self._recent[seen.shot.stream].add(seen.shot.time, seen.colours, answer)

    def _nearest(self, waiting: Waiting) -> tuple[float, Answer | None]:
        """Give the most similar picture's answer, if the model's last two answers agree with it.

        So a new label is always confirmed by the model itself, and never by a reused answer.
        """
        recent = self._recent[waiting.shot.stream]
        distance, answer = recent.nearest(waiting.shot.time, waiting.colours)
        if answer and [label for label, _, _ in recent.answers[-2:]] == 2 * [answer[0]]:
            return distance, answer
        return math.inf, None
