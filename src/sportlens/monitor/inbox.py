"""What the followers tell, and the queue in which it waits for the model."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field

from sportlens.media.live import LiveFrame


@dataclass(frozen=True)
class Health:
    stream: str
    time: float
    problem: str | None
    """This says why the stream is down. It is None when the stream is up."""


@dataclass(frozen=True)
class ReferenceFrame:
    """A small frame of a reference stream. These are taken far more often than screenshots."""

    stream: str
    clock_s: float
    jpeg: bytes


@dataclass(frozen=True)
class PendingFrame:
    stream: str
    time: float
    frame: LiveFrame
    dropped: int
    """The number of earlier screenshots that were missed, or replaced while they waited."""


@dataclass
class Inbox:
    """The queue from the followers to the model. It holds only the latest frame of each stream."""

    news: deque[Health | ReferenceFrame] = field(default_factory=deque)
    _shots: dict[str, PendingFrame] = field(default_factory=dict)
    _changed: threading.Condition = field(default_factory=threading.Condition)

    def tell(self, item: Health | ReferenceFrame) -> None:
        with self._changed:
            self.news.append(item)
            self._changed.notify()

    def offer(self, stream: str, frame: LiveFrame) -> None:
        with self._changed:
            waiting = self._shots.get(stream)
            dropped = frame.missed + (waiting.dropped + 1 if waiting else 0)
            self._shots[stream] = PendingFrame(stream, time.time(), frame, dropped)
            self._changed.notify()

    def take(self, wait_s: float) -> tuple[list[Health | ReferenceFrame], list[PendingFrame]]:
        with self._changed:
            self._changed.wait_for(lambda: self.news or self._shots, wait_s)
            news = [self.news.popleft() for _ in range(len(self.news))]
            return news, [self._shots.pop(name) for name in list(self._shots)]
