"""Ending a command that runs until it is stopped."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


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
        if not received:
            raise
