"""Follows one stream for ever: it reports its health, and tries again when it is down."""

import asyncio
import random
import time

from PIL import Image

from sportlens.media.images import to_jpeg
from sportlens.media.live import LiveFrame
from sportlens.media.streams import StreamError
from sportlens.monitor.connection import Connection
from sportlens.monitor.inbox import Health, Inbox, ReferenceFrame
from sportlens.monitor.lanes import Lanes, Turn
from sportlens.monitor.settings import Stream

FIRST_RETRY_S, LAST_RETRY_S = 0.5, 300.0
RECENT_S = 600  # A stream that was up within this time is likely to come back.
# The wait is a share of the time for which a stream has been down.
RECENT_SHARE, DEAD_SHARE = 0.1, 0.4
REFERENCE_SIDE = 384


def retry_wait_s(down_s: float, *, is_recent: bool) -> float:
    """The jitter keeps streams that failed together from all being asked at once."""
    wait_s = FIRST_RETRY_S + down_s * (RECENT_SHARE if is_recent else DEAD_SHARE)
    return min(wait_s, LAST_RETRY_S) * random.uniform(0.7, 1)


class Follower:
    """`run` is a task of the event loop, so a stream that waits costs no thread."""

    def __init__(self, stream: Stream, inbox: Inbox, lanes: Lanes) -> None:
        self.stream, self._inbox, self._lanes = stream, inbox, lanes
        self._connection = Connection(stream, self._take, self._report)
        self._problem: str | None = ""  # It is None while the stream is up.
        self._last_up, self._has_been_up = time.monotonic(), False
        self._turn, self._next_screenshot = Turn(), 0.0

    async def run(self, *, is_urgent: bool) -> None:
        """An urgent stream does not queue behind the others that have not been tried yet."""
        lane, failures = None if is_urgent else self._lanes.new, 0
        while True:
            before = self._last_up
            with Turn() as self._turn:
                if lane:
                    await self._turn.wait_for(lane)
                problem, is_stall = await self._attempt(needs_turn=lane is not None)
            failures = 1 if self._last_up > before else failures + 1
            # One lost segment or connection is no outage, if the next try works.
            if is_stall or failures > 1 or not self._has_been_up:
                self._report(problem)
            down_s = time.monotonic() - self._last_up if failures > 1 else 0
            is_recent = self._has_been_up and down_s < RECENT_S
            lane = None if is_recent else self._lanes.dead
            await asyncio.sleep(retry_wait_s(down_s, is_recent=is_recent))

    async def _attempt(self, *, needs_turn: bool) -> tuple[str, bool]:
        """Follow the stream until it fails. Give the reason, and whether it stalled."""

        async def before_thread() -> None:
            if needs_turn:
                await self._turn.wait_for(self._lanes.threads)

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
