"""Runs all the followers in one event loop, in a thread of its own."""

import asyncio
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from sportlens.core.http import THREAD_NAME
from sportlens.monitor.follower import Follower
from sportlens.monitor.inbox import Inbox
from sportlens.monitor.lanes import Lanes
from sportlens.monitor.settings import Stream

MOST_URGENT = 50  # If no more streams than this are added at once, they are tried without a queue.
NAME_LOOKUPS = 64  # Looking up a host's name takes a thread, and dead names can be slow.
STOP_WAIT_S = 2.0


class Following:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox, self._lanes = inbox, Lanes()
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
            follower = Follower(stream, self._inbox, self._lanes)
            task = self._loop.create_task(follower.run(is_urgent=len(new) <= MOST_URGENT))
            self._tasks[stream.name] = stream, task
