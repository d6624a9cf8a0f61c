"""Following each stream in a thread that reconnects for ever and hands over its latest frame."""

import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from PIL import Image

from sportlens.media.images import to_jpeg
from sportlens.media.live import LiveFrame, LiveVideo
from sportlens.media.streams import StreamError, open_stream
from sportlens.monitor.settings import Stream

FIRST_RETRY_S, LAST_RETRY_S = 0.5, 3.0
SEEN_PACKETS = 600
REFERENCE_GAP_S = 0.25
REFERENCE_SIDE = 384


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
    """The number of earlier frames that this one replaced while they waited for the model."""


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
            dropped = waiting.dropped + 1 if (waiting := self._shots.get(stream)) else 0
            # A replacement keeps its stream's place in the queue, so that all get their turn.
            self._shots[stream] = PendingFrame(stream, time.time(), frame, dropped)
            self._changed.notify()

    def take(
        self, most: int, wait_s: float
    ) -> tuple[list[Health | ReferenceFrame], list[PendingFrame]]:
        with self._changed:
            self._changed.wait_for(lambda: self.news or self._shots, wait_s)
            news = [self.news.popleft() for _ in range(len(self.news))]
            return news, [self._shots.pop(name) for name in list(self._shots)[:most]]


class Follower(threading.Thread):
    def __init__(self, stream: Stream, inbox: Inbox) -> None:
        super().__init__(name=f"sportlens {stream.name}", daemon=True)
        self.stopped = threading.Event()
        self._stream, self._inbox = stream, inbox
        self._is_up: bool | None = None
        self._heard = time.monotonic()
        self._seen: deque[object] = deque(maxlen=SEEN_PACKETS)
        self._reporting = threading.Lock()

    def check(self) -> None:
        """Report a stall as soon as it is due, since FFmpeg may take twice as long to give up."""
        if self._is_up and time.monotonic() > self._heard + self._stream.stall_timeout:
            self._report("it sends nothing")

    def run(self) -> None:
        retry_s = FIRST_RETRY_S
        while not self.stopped.is_set():
            began = time.monotonic()
            try:
                self._follow()
            except Exception as error:  # A stream is tried again, whatever it has sent.
                if self._is_up and time.monotonic() - began > 2 * LAST_RETRY_S:
                    retry_s = FIRST_RETRY_S
                # Only a StreamError is sure not to quote the URL.
                self._report(str(error) if isinstance(error, StreamError) else type(error).__name__)
            # The jitter keeps streams that failed together from all reconnecting at once.
            self.stopped.wait(retry_s * random.uniform(0.7, 1))
            retry_s = min(2 * retry_s, LAST_RETRY_S)

    def _follow(self) -> None:
        stream = self._stream
        with open_stream(stream.url, stream.connect_timeout, stream.stall_timeout) as container:
            video = LiveVideo(container, stream.stall_timeout, self._seen)
            frames = (
                self._forward_reference_frames(video)
                if stream.reference
                else video.screenshots(stream.interval)
            )
            for frame in frames:
                self._heard = time.monotonic()
                if self.stopped.is_set():
                    return
                if frame:
                    self._report(None)
                    self._inbox.offer(stream.name, frame)

    def _forward_reference_frames(self, video: LiveVideo) -> Iterator[LiveFrame | None]:
        due = 0.0
        for frame in video.every_frame(REFERENCE_GAP_S):
            if frame:
                small = frame.image.copy()
                small.thumbnail((REFERENCE_SIDE, REFERENCE_SIDE), Image.Resampling.BOX)
                self._inbox.tell(ReferenceFrame(self._stream.name, frame.clock_s, to_jpeg(small)))
            if frame and time.monotonic() >= due:
                due = time.monotonic() + self._stream.interval - REFERENCE_GAP_S / 2
                yield frame
            else:
                yield None

    def _report(self, problem: str | None) -> None:
        with self._reporting:
            if self._is_up != (problem is None) and not self.stopped.is_set():
                self._is_up = problem is None
                self._inbox.tell(Health(self._stream.name, time.time(), problem))
