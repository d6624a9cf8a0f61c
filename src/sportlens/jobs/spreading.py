"""Runs batches of files here, or on a Ray cluster whose machines have them at the same path."""

import logging
import socket
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from itertools import chain, islice
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sportlens.core.errors import ClusterError
from sportlens.core.messages import counted, log
from sportlens.core.parallel import in_order
from sportlens.core.ray_connection import connect, named_errors
from sportlens.jobs.worker_models import worker_model_of
from sportlens.model.encoders import Encoder

T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S", covariant=True)

RETRIES = 5  # a task whose worker died is retried this often
NOTICE_S = 60


class Shipment(Protocol[S]):
    """What the workers need beside the files, such as a network, on its way to them."""

    @property
    def needs(self) -> dict[str, int]:
        """The resources of one task."""

    def opened(self) -> S:
        """This runs on a worker."""


def file_sizes(paths: Iterable[Path]) -> dict[Path, int]:
    """Return the size of each of the files that exist."""
    sizes = {}
    for path in paths:
        with suppress(OSError):
            sizes[path] = path.stat().st_size
    return sizes


def check_shared(sizes: dict[Path, int]) -> None:
    """Raise on a worker that lacks a file, so that the file is not reported as damaged.

    A larger file is accepted, since a recording may still be growing.
    """
    own = file_sizes(sizes)
    if lacking := [path for path, size in sizes.items() if own.get(path, -1) < size]:
        raise ClusterError(
            f"{lacking[0]}: {socket.gethostname()} does not have this file. "
            "Mount the media at the same path on every machine."
        )


def spread(
    encoder: Encoder,
    work: Callable[[Encoder, list[T]], R],
    batches: Iterable[list[T]],
    file_of: Callable[[T], Path],
    *,
    keep: Callable[[R], object] = lambda _: None,
    one_by_one: bool = False,
) -> Generator[R]:
    """Yield the batches' results, in order on this machine or as they finish on a cluster.

    Args:
        encoder: What `work` is given. Its runtime says whether there is a cluster.
        work: The work on one batch.
        batches: The items, in batches.
        file_of: Gives the file that a worker needs for an item.
        keep: It gets each result as soon as that is there, in any of this process's threads.
        one_by_one: Whether this machine finishes each batch before it starts the next.
    """

    def kept(result: R) -> R:
        keep(result)
        return result

    if encoder.runtime.ray is None:
        each = map if one_by_one else in_order
        yield from each(lambda batch: kept(work(encoder, batch)), batches)
    elif first := list(islice(waiting := iter(batches), 1)):  # Nothing is shipped for no work.
        model = worker_model_of(encoder, connect(encoder.runtime.ray))
        results = spread_work(encoder.runtime.ray, model, work, chain(first, waiting), file_of)
        with closing(results):
            yield from map(kept, results)


def spread_work(
    address: str,
    shipment: Shipment[S],
    work: Callable[[S, list[T]], R],
    batches: Iterable[list[T]],
    file_of: Callable[[T], Path],
) -> Generator[R]:
    """Yield the batches' results as a cluster finishes them."""
    ray, waiting = connect(address), iter(batches)
    running: dict[Any, tuple[list[T], int]] = {}
    shared_work, is_quiet = ray.put(work), False

    def start(batch: list[T], retries: int = 0) -> None:
        sizes = file_sizes(map(file_of, batch))
        task = remote.options(**shipment.needs).remote(shipment, shared_work, batch, sizes)
        running[task] = batch, retries

    # If Ray may retry at all, it retries a task that was killed for memory without end.
    remote = ray.remote(max_retries=0)(_run)
    try:
        while True:
            cores = int(ray.cluster_resources().get("CPU", 0))
            for batch in islice(waiting, max(2 * cores + 2 - len(running), 0)):
                start(batch)
            if not running:
                return
            was_quiet, is_quiet = is_quiet, not ray.wait(list(running), timeout=NOTICE_S)[0]
            if is_quiet and not was_quiet:
                log.info("Waiting for the cluster's %s. See `ray status`.", counted(cores, "core"))
            for done in ray.wait(list(running), num_returns=len(running), timeout=0)[0]:
                batch, retries = running.pop(done)
                try:
                    with named_errors(ray, str(file_of(batch[0]))):
                        result, warnings = ray.get(done)
                except ClusterError:
                    # Retry each file alone, to find the faulty one or one that was just deleted.
                    if retries >= RETRIES:
                        raise
                    for item in batch:
                        start([item], retries + 1)
                    continue
                for warning in warnings:
                    log.warning("%s", warning)
                yield result
    finally:
        for left in running if ray.is_initialized() else ():
            ray.cancel(left)


def _run(
    shipment: Shipment[S],
    work: Callable[[S, list[T]], R],
    batch: list[T],
    sizes: dict[Path, int],
) -> tuple[R, list[str]]:
    check_shared(sizes)
    log.addHandler(kept := BufferingHandler(10_000))
    try:
        result = work(shipment.opened(), batch)
        return result, [r.getMessage() for r in kept.buffer if r.levelno >= logging.WARNING]
    finally:
        log.removeHandler(kept)
