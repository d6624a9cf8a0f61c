"""Follows streams for ever, tries again those that are down, and says which outages are news."""

import asyncio
import random
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from PIL import Image

from sportlens.core.http import THREAD_NAME
from sportlens.media.images import to_jpeg
from sportlens.media.live import LiveFrame
from sportlens.media.streams import StreamError
from sportlens.monitor.connection import Connection
from sportlens.monitor.inbox import Health, Inbox, ReferenceFrame
from sportlens.monitor.settings import Stream

MOST_URGENT = 50  # If no more streams than this are added at once, they are tried without a queue.
NAME_LOOKUPS = 64  # Looking up a host's name takes a thread, and dead names can be slow.
STOP_WAIT_S = 2.0

FIRST_RETRY_S, LAST_RETRY_S = 0.5, 300.0
RECENT_S = 600  # A stream that was up within this time is likely to come back.
# The wait is a share of the time for which a stream has been down.
RECENT_SHARE, DEAD_SHARE = 0.1, 0.4
REFERENCE_SIDE = 384

WANTED_DESCRIPTORS = 65_536
NEW_A_SECOND, DEAD_A_SECOND = 200, 20
MOST_NEW, MOST_DEAD = 500, 200  # links that are being asked at one time
MOST_OPENING = 32  # threads in which FFmpeg waits for such a link's first picture

FLAPPING_OUTAGES, FLAPPING_WITHIN_S = 3, 600
LEAST_STEADY_S = 30


class Throttle:
    """Limits how many links are being asked at once, and how many start in a second."""

    def __init__(self, at_once: int, a_second: float) -> None:
        self.places, self._gap_s, self._next = asyncio.Semaphore(at_once), 1 / a_second, 0.0

    def wait_s(self) -> float:
        """Book the next start, and give the time until then."""
        now = time.monotonic()
        self._next = max(self._next + self._gap_s, now)
        return self._next - now


class Throttles:
    """Untried and dead links are throttled, so that live ones do not suffer."""

    def __init__(self) -> None:
        descriptors = _raised_descriptor_limit()
        self.new = Throttle(min(MOST_NEW, descriptors // 4), NEW_A_SECOND)
        self.dead = Throttle(min(MOST_DEAD, descriptors // 8), DEAD_A_SECOND)
        self.threads = Throttle(MOST_OPENING, NEW_A_SECOND)


class Turn:
    """The places that one attempt holds. They are given back when it fails or shows a picture."""

    def __init__(self) -> None:
        self._throttles: list[Throttle] = []

    async def wait_for(self, throttle: Throttle) -> None:
        await throttle.places.acquire()
        self._throttles.append(throttle)
        await asyncio.sleep(throttle.wait_s())

    def end(self) -> None:
        while self._throttles:
            self._throttles.pop().places.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()


def _raised_descriptor_limit() -> int:
    """Each connection needs a descriptor, and the usual soft limit is only 1,024, or 256."""
    if sys.platform == "win32":
        return WANTED_DESCRIPTORS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (WANTED_DESCRIPTORS, 10_240):  # macOS allows less than its hard limit says.
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
    return soft if soft > 0 else WANTED_DESCRIPTORS


def retry_wait_s(down_s: float, *, is_recent: bool) -> float:
    """The jitter keeps streams that failed together from all being asked at once."""
    wait_s = FIRST_RETRY_S + down_s * (RECENT_SHARE if is_recent else DEAD_SHARE)
    return min(wait_s, LAST_RETRY_S) * random.uniform(0.7, 1)


class Follower:
    """Follows one stream. `run` is a task of the event loop, so waiting costs no thread."""

    def __init__(self, stream: Stream, inbox: Inbox, throttles: Throttles) -> None:
        self.stream, self._inbox, self._throttles = stream, inbox, throttles
        self._connection = Connection(stream, self._take, self._report)
        self._problem: str | None = ""  # It is None while the stream is up.
        self._last_up, self._has_been_up = time.monotonic(), False
        self._turn, self._next_screenshot = Turn(), 0.0

    async def run(self, *, is_urgent: bool) -> None:
        """An urgent stream does not queue behind the others that have not been tried yet."""
        throttle, failures = None if is_urgent else self._throttles.new, 0
        while True:
            before = self._last_up
            with Turn() as self._turn:
                if throttle:
                    await self._turn.wait_for(throttle)
                problem, is_stall = await self._attempt(needs_turn=throttle is not None)
            failures = 1 if self._last_up > before else failures + 1
            # One lost segment or connection is no outage, if the next try works.
            if is_stall or failures > 1 or not self._has_been_up:
                self._report(problem)
            down_s = time.monotonic() - self._last_up if failures > 1 else 0
            is_recent = self._has_been_up and down_s < RECENT_S
            throttle = None if is_recent else self._throttles.dead
            await asyncio.sleep(retry_wait_s(down_s, is_recent=is_recent))

    async def _attempt(self, *, needs_turn: bool) -> tuple[str, bool]:
        """Follow the stream until it fails. Give the reason, and whether it stalled."""

        async def before_thread() -> None:
            if needs_turn:
                await self._turn.wait_for(self._throttles.threads)

        try:
            while True:
                await self._connection.follow(before_thread)
                needs_turn = False  # A recording has reached its end, and is played again.
        except StreamError as error:
            return str(error), error.is_stall
        except Exception as error:  # A stream is tried again, whatever it has sent.
            return type(error).__name__, False  # The error's text may quote the URL.

    def _take(self, frame: LiveFrame) -> None:
        stream, now = self.stream, time.monotonic()
        self._turn.end()
        self._last_up, self._has_been_up = now, True
        self._report(None)
        if stream.reference:
            small = frame.image.copy()
            small.thumbnail((REFERENCE_SIDE, REFERENCE_SIDE), Image.Resampling.BOX)
            self._inbox.tell(ReferenceFrame(stream.name, frame.clock_s, to_jpeg(small)))
            if abs(frame.clock_s - self._next_screenshot + stream.interval) < stream.interval:
                return
            self._next_screenshot = frame.clock_s + stream.interval
        self._inbox.offer(stream.name, frame)

    def _report(self, problem: str | None) -> None:
        if problem != self._problem:
            self._problem = problem
            self._inbox.tell(Health(self.stream.name, time.time(), problem))


class Followers:
    """Runs all the followers in one event loop, in a thread of its own."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox, self._throttles = inbox, Throttles()
        self._tasks: dict[str, tuple[Stream, asyncio.Task[None]]] = {}
        self._loop, self._stopped = asyncio.new_event_loop(), asyncio.Event()
        self._loop.set_default_executor(ThreadPoolExecutor(NAME_LOOKUPS, f"{THREAD_NAME} lookup"))
        # asyncio would print what goes wrong while a connection closes, with its address.
        self._loop.set_exception_handler(lambda *_: None)
        self._thread = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
        self._thread.start()

    def follow(self, streams: Iterable[Stream]) -> None:
        """Follow these streams from now on. One that has not changed is not disturbed."""
        self._loop.call_soon_threadsafe(self._change_to, {s.name: s for s in streams})

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join(STOP_WAIT_S)

    def _run(self) -> None:
        with asyncio.Runner(
            loop_factory=lambda: self._loop
        ) as runner:  # It cancels all at the end.
            runner.run(self._stopped.wait())

    def _change_to(self, wanted: dict[str, Stream]) -> None:
        for name, (stream, task) in list(self._tasks.items()):
            if name not in wanted or not stream.is_reached_as(wanted[name]):
                task.cancel()
                del self._tasks[name]
        new = [stream for name, stream in wanted.items() if name not in self._tasks]
        for stream in new:
            follower = Follower(stream, self._inbox, self._throttles)
            task = self._loop.create_task(follower.run(is_urgent=len(new) <= MOST_URGENT))
            self._tasks[stream.name] = stream, task


@dataclass
class HealthReports:
    """A stream that keeps dropping out is reported once, and as back when it has been steady."""

    told_down: bool = False
    """The last event said that it is down, perhaps in an earlier run."""
    is_up: bool | None = None
    _outages: deque[float] = field(default_factory=lambda: deque(maxlen=FLAPPING_OUTAGES))
    _changed: float = 0
    _steady_s: float = 0
    """While it flaps, it must stay as it is for this long. Otherwise this is zero."""

    @property
    def is_flapping(self) -> bool:
        return bool(self._steady_s)

    def change(self, time: float, *, is_up: bool) -> str | None:
        """Take the stream's state, and give `up`, `down` or `flapping` if there is an event."""
        was_up, self.is_up = self.is_up, is_up
        if was_up == is_up:
            return None
        self._changed, was_flapping = time, self.is_flapping
        if was_up:
            self._outages.append(time)
            span_s = time - self._outages[0]
            if len(self._outages) == FLAPPING_OUTAGES and span_s <= FLAPPING_WITHIN_S:
                self._steady_s = max(span_s, LEAST_STEADY_S)  # which is two of its cycles
        if was_flapping:
            return None
        told_down, self.told_down = self.told_down, not is_up
        if is_up:
            return "up" if told_down else None
        return "flapping" if self.is_flapping else "down"

    def settle(self, time: float) -> str | None:
        """End the flapping if the stream has been steady, and give `up` if it is."""
        if not self.is_flapping or time < self._changed + self._steady_s:
            return None
        self._steady_s, self.told_down = 0, not self.is_up
        self._outages.clear()
        return "up" if self.is_up else None
