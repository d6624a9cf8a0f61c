"""Following a set of streams, and classifying their screenshots in batches."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from PIL import Image

from sportlens.core.parallel import map_threads, thread_count
from sportlens.media.images import to_jpeg
from sportlens.model.predictor import Model
from sportlens.monitor.follower import Follower, Health, Inbox, ReferenceFrame
from sportlens.monitor.settings import Stream

STOP_WAIT_S = 1.0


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


Observation = Health | ReferenceFrame | Screenshot


class Observer:
    def __init__(self, model: Model) -> None:
        model.predict(Image.new("RGB", (64, 64)))  # This loads the weights before any stream opens.
        self._model, self._inbox = model, Inbox()
        self._followers: dict[str, Follower] = {}

    def follow(self, streams: Iterable[Stream]) -> None:
        """Follow these streams from now on, and stop following any others."""
        wanted = {stream.name: stream for stream in streams}
        for name in self._followers.keys() - wanted.keys():
            self._followers.pop(name).stopped.set()
        for name, stream in wanted.items():
            if name not in self._followers:
                self._followers[name] = Follower(stream, self._inbox)
                self._followers[name].start()

    def poll(self, wait_s: float) -> list[Observation]:
        """Return what has happened since the last call. Small batches keep the labels fresh."""
        for follower in self._followers.values():
            follower.check()
        news, shots = self._inbox.take(4 * thread_count(), wait_s)
        images = [shot.frame.image for shot in shots]
        answers = zip(shots, map_threads(to_jpeg, images), self._model.predict(images), strict=True)
        seen = [
            Screenshot(s.stream, s.time, s.frame.clock_s, jpeg, p.label, p.best, p.score, s.dropped)
            for s, jpeg, p in answers
        ]
        return sorted([*news, *seen], key=lambda each: getattr(each, "time", 0))

    def close(self) -> None:
        for follower in self._followers.values():
            follower.stopped.set()
        deadline = time.monotonic() + STOP_WAIT_S
        for follower in self._followers.values():
            follower.join(max(deadline - time.monotonic(), 0))
