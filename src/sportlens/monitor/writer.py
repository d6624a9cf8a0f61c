"""Writes to the store in batches, and loses no event when the disk is full."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress

from sportlens.core.errors import OutputError
from sportlens.core.messages import log
from sportlens.store.records import Store

RESERVE_BYTES = 64 * 2**20  # With less than this free, routine screenshots make room for events.
SHED_S = 5
MOST_WAITING = 20_000  # changes, which may each hold a screenshot
NOTICE_S = 600


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[tuple[Callable[[], object], bool]] = []
        self._next_shed = self._next_notice = 0.0
        self._failure: OutputError | None = None
        self.keeps_pictures = True
        """It is false during a last try, in which events are stored without their screenshots."""

    def add(self, change: Callable[[], object], *, is_routine: bool = False) -> None:
        """Queue a change. A routine one is given up if it cannot be written."""
        self._waiting.append((change, is_routine))

    def flush(self) -> None:
        """Write the queue in one transaction. What cannot be written waits for the next call."""
        if not self._waiting:
            return
        if time.monotonic() >= self._next_shed and self._is_nearly_full():
            self._shed(
                "the disk is nearly full, so only events' and the latest screenshots are kept"
            )
        if self._written():
            return
        self._shed(
            f"{self._failure}. Routine screenshots are dropped, and events wait if they must"
        )
        if self._written() or self._written(keeps_pictures=False):
            return
        self._waiting = [each for each in self._waiting if not each[1]]
        if self._failure and len(self._waiting) > MOST_WAITING:
            raise self._failure

    def close(self) -> None:
        self.flush()
        if self._waiting and self._failure:
            raise self._failure

    def _written(self, *, keeps_pictures: bool = True) -> bool:
        self.keeps_pictures = keeps_pictures
        try:
            with self._store.transaction():
                for change, _ in self._waiting:
                    change()
        except OutputError as error:
            self._failure = OutputError(str(error))
            return False
        self._waiting = []
        return True

    def _is_nearly_full(self) -> bool:
        self._next_shed = time.monotonic() + SHED_S
        with suppress(OSError):
            return shutil.disk_usage(self._store.folder).free < RESERVE_BYTES
        return False

    def _shed(self, problem: str) -> None:
        with suppress(OutputError):
            self._store.drop_routine_screenshots()
        if time.monotonic() >= self._next_notice:
            self._next_notice = time.monotonic() + NOTICE_S
            log.warning(
                "%s: %s.", self._store.folder, problem.removeprefix(f"{self._store.folder}: ")
            )
