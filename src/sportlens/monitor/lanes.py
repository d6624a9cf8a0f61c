"""Limits how fast and how many untried or dead links are asked, so that live ones do not suffer."""

import asyncio
import sys
import time
from contextlib import suppress
from typing import Self

WANTED_DESCRIPTORS = 65_536
NEW_A_SECOND, DEAD_A_SECOND = 200, 20
MOST_NEW, MOST_DEAD = 500, 200  # links that are being asked at one time
MOST_OPENING = 32  # threads in which FFmpeg waits for such a link's first picture


class Lane:
    def __init__(self, at_once: int, a_second: float) -> None:
        self.places, self._gap_s, self._next = asyncio.Semaphore(at_once), 1 / a_second, 0.0

    def wait_s(self) -> float:
        """Book the next start, and give the time until then."""
        now = time.monotonic()
        self._next = max(self._next + self._gap_s, now)
        return self._next - now


class Lanes:
    def __init__(self) -> None:
        descriptors = _raised_descriptor_limit()
        self.new = Lane(min(MOST_NEW, descriptors // 4), NEW_A_SECOND)
        self.dead = Lane(min(MOST_DEAD, descriptors // 8), DEAD_A_SECOND)
        self.threads = Lane(MOST_OPENING, NEW_A_SECOND)


class Turn:
    """The places that one attempt holds. They are given back when it fails or shows a picture."""

    def __init__(self) -> None:
        self._lanes: list[Lane] = []

    async def wait_for(self, lane: Lane) -> None:
        await lane.places.acquire()
        self._lanes.append(lane)
        await asyncio.sleep(lane.wait_s())

    def end(self) -> None:
        while self._lanes:
            self._lanes.pop().places.release()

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
