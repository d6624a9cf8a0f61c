"""Work spread over the processor's cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 16  # each thread may hold a decoded photo


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


def map_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `work` to every item, in order. For work that releases the interpreter lock."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, items))


def batched(items: Iterable[T], size: int = 32) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
