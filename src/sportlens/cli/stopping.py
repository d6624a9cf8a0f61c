"""Ending a command that runs until it is stopped."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def until_terminated() -> Iterator[None]:
    """SIGTERM ends the block as a success. Ray would turn `sys.exit(0)` into a failure."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        if not received:
            raise
