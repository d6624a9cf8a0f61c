"""Follows a set of streams, and classifies their screenshots in batches."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from PIL import Image

from sportlens.core.parallel import map_threads, thread_count
from sportlens.data.sketches import colours
from sportlens.media.images import to_jpeg
from sportlens.model.classifier import Classifier
from sportlens.monitor.following import Followers
from sportlens.monitor.inbox import Health, Inbox, PendingFrame, ReferenceFrame
from sportlens.monitor.settings import Stream
from sportlens.monitor.triage import Answer, Triage, Waiting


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
        self._triage = Triage()

    def follow(self, streams: Iterable[Stream]) -> None:
        """Follow these streams from now on, and stop following any others."""
        streams = list(streams)
        self._triage.keep_only({stream.name for stream in streams})
        self._following.follow(streams)

    def poll(self, wait_s: float) -> list[Observation]:
        """Return what has happened since the last call. Small batches keep the labels fresh."""
        triage, most = self._triage, max(4 * thread_count(), self._model.encoder.batch_size)
        news, shots = self._inbox.take(0 if len(triage) else wait_s)
        arrived = map_threads(lambda shot: Waiting(shot, colours(shot.frame.image)), shots)
        replaced = [each for new in arrived for each in triage.add(new)]
        alike, chosen = triage.take(most, time.time())
        answered = [(shot, answer, True) for shot, answer in (*replaced, *alike)]
        found = self._model.predict([each.shot.frame.image for each in chosen])
        for each, own in zip(chosen, found, strict=True):
            triage.remember(each, answer := (own.label, own.best, own.score))
            answered.append((each.shot, answer, False))
        seen = map_threads(lambda each: _screenshot(*each), answered)
        return sorted([*news, *seen], key=lambda each: getattr(each, "time", 0))

    def close(self) -> None:
        self._following.close()


def _screenshot(shot: PendingFrame, answer: Answer, is_carried: bool) -> Screenshot:
    jpeg, clock_s = to_jpeg(shot.frame.image), shot.frame.clock_s
    return Screenshot(shot.stream, shot.time, clock_s, jpeg, *answer, shot.dropped, is_carried)
