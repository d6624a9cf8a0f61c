"""The pipeline that every job runs in: a bounded number of items at once, with results in order.

Each item goes through all of its steps in one thread, so one batch is decoded while another is in
the network. The outermost call has a thread for each core, and the calls inside its work share
those threads. So many small items and one large item both fill the cores, and no more than them.

This is faster only for work that releases the interpreter's lock, as decoders and networks do.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 16  # each thread may hold a decoded photo


@dataclass(frozen=True)
class _Scope:
    """The threads that some work runs in, and a test for each caller of whether it has left."""

    pool: ThreadPoolExecutor | None = None
    stops: tuple[Callable[[], bool], ...] = ()


_OUTERMOST = _Scope()
_scope = ContextVar("scope", default=_OUTERMOST)


def thread_count() -> int:
    if (given := os.environ.get("SPORTLENS_THREADS", "")).isdecimal():
        return max(int(given), 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


def usual_ahead() -> int:
    """With this many items under way, no thread waits for the caller to take a result."""
    return 2 * thread_count()


def check_stopped() -> None:
    """Raise `CancelledError` in work whose caller has left, as it does after Ctrl+C."""
    if any(has_left() for has_left in _scope.get().stops):
        raise CancelledError


@contextmanager
def stopped_when(has_left: Callable[[], bool]) -> Iterator[None]:
    """Have the block's work stop at its next check. This is for threads that Ctrl+C misses."""
    outer = _scope.get()
    token = _scope.set(_Scope(outer.pool, (*outer.stops, has_left)))
    try:
        yield
    finally:
        _scope.reset(token)


class _Task(Generic[T, R]):
    """One item's work. The first thread that asks for it runs it."""

    def __init__(self, scope: _Scope, work: Callable[[T], R], item: T) -> None:
        self.future: Future[R] = Future()
        # The pool's queue holds only this list, so it keeps no item or result in memory.
        self.claim = [(self.future, copy_context(), scope, work, item)]

    @staticmethod
    def run(claim: list[tuple]) -> None:  # type: ignore[type-arg]
        try:
            future, context, scope, work, item = claim.pop()
        except IndexError:
            return
        try:
            context.run(_scope.set, scope)
            context.run(check_stopped)
            future.set_result(context.run(work, item))
        except BaseException as error:
            future.set_exception(error)

    def withdraw(self) -> None:
        """Give the work up if it has not begun, and otherwise wait for its end."""
        try:
            self.claim.pop()
        except IndexError:
            wait([self.future])


def in_order(work: Callable[[T], R], items: Iterable[T], ahead: int | None = None) -> Generator[R]:
    """Yield `work(item)` for each item, in order, with at most `ahead` items under way.

    With `ahead=1` the work runs beside the caller, but never beside itself. When the caller
    leaves, the work that has begun ends at its next `check_stopped` or item, and is waited for.
    """
    outer, stop, waiting = _scope.get(), threading.Event(), iter(items)
    pool = outer.pool or ThreadPoolExecutor(thread_count())
    scope, tasks = _Scope(pool, (*outer.stops, stop.is_set)), deque[_Task[T, R]]()

    def start(count: int) -> None:
        for item in islice(waiting, count):
            tasks.append(_Task(scope, work, item))
            pool.submit(_Task.run, tasks[-1].claim)

    try:
        start(ahead or usual_ahead())
        while tasks:
            # A thread of the pool must not wait for work that no thread has begun.
            for task in tasks if outer.pool else ():
                if tasks[0].future.done():
                    break
                task.run(task.claim)
            result = tasks[0].future.result()
            tasks.popleft()
            start(1)
            yield result
            del result
    finally:
        stop.set()
        while tasks:
            tasks.pop().withdraw()
        if not outer.pool:
            with suppress(RuntimeError):  # The garbage collector may close it in its own thread.
                pool.shutdown()


def map_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `work` to every item at once, and return the results in order."""
    if len(items := list(items)) > 1:
        return list(in_order(work, items, min(len(items), 16 * usual_ahead())))
    check_stopped()
    return list(map(work, items))


def batched(items: Iterable[T], size: int = 32) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def prefetched(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Apply `work` to each item in the background, one item ahead of the caller."""
    return in_order(work, items, 1)


def launch_number(name: str) -> int:
    """Return `RANK`, `LOCAL_RANK` or `WORLD_SIZE` as `torchrun` set it, or 0 without it."""
    return int(os.environ.get(name, 0)) if "LOCAL_RANK" in os.environ else 0
