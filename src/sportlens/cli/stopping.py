"""Ending a command that runs until it is stopped."""

import os
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def until_terminated() -> Iterator[None]:
    """End the block normally on SIGTERM.

    The handler cannot call `sys.exit(0)`, since Ray would turn that into a failure.
    """
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        _drop_unread_output()
        if not received:
            raise


def _drop_unread_output() -> None:
    """If nobody reads standard output, flushing it at the exit would wait for ever."""
    with suppress(OSError, ValueError):
        if not select.select([], [sys.stdout], [], 0)[1]:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
