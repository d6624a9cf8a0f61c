"""Joins a Ray cluster, and turns its errors into clear messages."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from sportlens.core.errors import ClusterError, SportlensError, UsageError, first_line

CONNECT_S = 10


def connect(address: str) -> Any:
    """Join the cluster and return the `ray` module. A program that has joined one keeps it."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise UsageError("--ray needs Ray: install sportlens with its [ray] extra") from None
    if ray.is_initialized():
        return ray
    if address != "auto":
        _check_reachable(address)  # Ray itself would keep trying for minutes
    # Ray prints the death of a node to standard output, among the results.
    vars(ray._private.worker)["print_to_stdstream"] = lambda *_, **__: None
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except Exception as error:  # its errors share no base class
        raise ClusterError(
            f"cannot join the Ray cluster at {address}: {first_line(error)}"
        ) from error
    return ray


def _check_reachable(address: str) -> None:
    try:
        parts = urlsplit(f"//{address.removeprefix('ray://')}")
        if not (parts.hostname and parts.port) or parts.username or parts.path or parts.query:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), CONNECT_S).close()
    except ValueError:
        raise UsageError("--ray takes auto, HOST:PORT or ray://HOST:PORT") from None
    except OSError as error:
        cause = error.strerror or error
        raise ClusterError(f"no Ray cluster answers at {address}: {cause}") from error


@contextmanager
def named_errors(ray: Any, doing: str) -> Iterator[None]:
    """Raise a worker's error as a sportlens error, without Ray's traceback around it."""
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        if isinstance(cause, SportlensError):
            raise cause from None
        if isinstance(cause, ray.exceptions.WorkerCrashedError | ray.exceptions.OutOfMemoryError):
            said = "it crashed or ran out of memory, each time that it was tried"
        elif isinstance(cause, ray.exceptions.RayActorError):
            said = "it died, or cannot be reached"
        elif isinstance(cause, ImportError) or "No module named" in str(cause):
            said = "it lacks a module. Install this version of sportlens on every machine."
        else:
            said = str(cause).strip().split("\n")[-1]
        raise ClusterError(f"{doing}: a Ray worker failed: {said}") from error
