"""Spreads work over the processor's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 16  # each thread may hold a decoded photo


def thread_count() -> int:
    if (given := os.environ.get("SPORTLENS_THREADS", "")).isdecimal():
        return max(int(given), 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


def map_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `work` to every item in threads, and return the results in order.

    This is faster only for work that releases the interpreter lock.
    """
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, items))


def batched(items: Iterable[T], size: int = 32) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def prefetched(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Apply `work` to each item in a background thread, one item ahead of the caller."""
    with ThreadPoolExecutor(1) as pool:
        waiting = None
        for item in items:
            ready, waiting = waiting, pool.submit(work, item)
            if ready:
                yield ready.result()
        if waiting:
            yield waiting.result()


def in_order(
    work: Callable[[T], R],
    items: Iterable[T],
    threads: int,
    stop: Callable[[], None] = lambda: None,
) -> Iterator[R]:
    """Apply `work` in threads, a few items ahead of the caller, and yield the results in order.

    `stop` is called when the caller leaves, so that work which is under way can end early.
    """
    waiting: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        stop()
        pool.shutdown(cancel_futures=True)


def launch_number(name: str) -> int:
    """Return `RANK`, `LOCAL_RANK` or `WORLD_SIZE` as `torchrun` set it, or 0 without it."""
    return int(os.environ.get(name, 0)) if "LOCAL_RANK" in os.environ else 0
