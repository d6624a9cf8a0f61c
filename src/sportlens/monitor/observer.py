"""Follows a set of streams, and classifies their screenshots in batches."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from PIL import Image

from sportlens.core.parallel import map_threads, thread_count
from sportlens.data.sketches import colours
from sportlens.media.images import to_jpeg
from sportlens.model.classifier import Classifier
from sportlens.monitor.following import Followers
from sportlens.monitor.inbox import Health, Inbox, PendingFrame, ReferenceFrame
from sportlens.monitor.resemblance import RecentAnswers
from sportlens.monitor.settings import Stream

BEHIND_S = 1.0  # The model is behind when a screenshot has waited this long for it.


@dataclass(frozen=True)
class Screenshot:
    stream: str
    time: float
    clock_s: float
    jpeg: bytes
    label: str | None
    best: str
    score: float
    dropped: int
    carried: bool = False
    """Whether the answer is that of an earlier picture, which this one resembles."""


Observation = Health | ReferenceFrame | Screenshot


class Observer:
    def __init__(self, model: Classifier) -> None:
        model.predict(Image.new("RGB", (64, 64)))  # This loads the weights before any stream opens.
        self._model, self._inbox = model, Inbox()
        self._following = Followers(self._inbox)
        self._answers: dict[str, RecentAnswers] = defaultdict(RecentAnswers)

    def follow(self, streams: Iterable[Stream]) -> None:
        """Follow these streams from now on, and stop following any others."""
        streams = list(streams)
        for name in self._answers.keys() - {stream.name for stream in streams}:
            del self._answers[name]
        self._following.follow(streams)

    def poll(self, wait_s: float) -> list[Observation]:
        """Return what has happened since the last call. Small batches keep the labels fresh."""
        news, shots = self._inbox.take(4 * thread_count(), wait_s)
        seen = map_threads(self._screenshot, shots)
        return sorted([*news, *seen], key=lambda each: getattr(each, "time", 0))

    def close(self) -> None:
        self._following.close()

    def _screenshot(self, shot: PendingFrame) -> Screenshot:
        image, recent = shot.frame.image, self._answers[shot.stream]
        picture, is_behind = colours(image), time.time() > shot.time + BEHIND_S
        answer = carried = recent.carried(shot.time, picture, is_behind=is_behind)
        if answer is None:
            found = self._model.predict(image)
            recent.add(shot.time, picture, answer := (found.label, found.best, found.score))
        jpeg, clock_s = to_jpeg(image), shot.frame.clock_s
        return Screenshot(
            shot.stream, shot.time, clock_s, jpeg, *answer, shot.dropped, bool(carried)
        )
