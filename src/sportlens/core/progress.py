"""Shows progress on standard error when the `sportlens` logger is at INFO, as in the command."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from sportlens.core.messages import log

console = Console(stderr=True)

FIRST_LINE_S = 3.0
LINE_INTERVAL_S = 15.0

Advance = Callable[[int], None]
_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


@contextmanager
def progress_to(listener: Callable[[float], None]) -> Iterator[None]:
    """Within the block, tell `listener` the share that is done. It may raise to stop the work."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress(what: str, total: int) -> Iterator[Advance]:
    """Yield a function that counts finished items: a bar on a terminal, and lines in a log.

    A negative count takes items that turned out not to be needed off the total.
    """
    if listener := _listener.get():
        yield _shares(listener, total)
        return
    if not (console.is_terminal and log.isEnabledFor(logging.INFO)):
        yield _log_lines(what, total)
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # results sent to a file must stay out of the display
    ) as bar:
        task = bar.add_task(what, total=total)

        def advance(count: int) -> None:
            nonlocal total
            total += min(count, 0)
            bar.update(task, total=total, advance=max(count, 0))

        yield advance


def _shares(listener: Callable[[float], None], total: int) -> Advance:
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += abs(count)
        listener(min(done / max(total, 1), 1))

    advance(0)
    return advance


def _log_lines(what: str, total: int) -> Advance:
    last_time, last_done, done = time.monotonic(), 0, 0

    def advance(count: int) -> None:
        nonlocal last_time, last_done, done, total
        done, total = done + max(count, 0), total + min(count, 0)
        elapsed = time.monotonic() - last_time
        if elapsed >= (LINE_INTERVAL_S if last_done else FIRST_LINE_S) and last_done < done < total:
            # The estimate uses the latest rate, since a recipe's steps differ in speed. The first
            # line has none, as most of its time went to loading the model.
            left = timedelta(seconds=round(elapsed * (total - done) / (done - last_done)))
            log.info("%s: %d/%d%s", what, done, total, f", {left} left" if last_done else "")
            last_time, last_done = last_time + elapsed, done

    return advance
