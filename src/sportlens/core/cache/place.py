"""Finds the cache's folder and size limit, and warns when the cache cannot be used."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from sportlens.core.messages import log

DEFAULT_MB = 10_000
LONGEST_WAIT_S = 600

_unusable: set[Path] = set()


def cache_folder() -> Path:
    return Path(os.environ.get("SPORTLENS_CACHE") or user_cache_path("sportlens")).expanduser()


def made_cache_folder() -> Path:
    """Return the cache's folder, after making it, as a private one, if it is missing."""
    (folder := cache_folder()).mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def limit_bytes() -> int:
    given = os.environ.get("SPORTLENS_CACHE_MB", "").strip()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", given):
        return int(float(given) * 1e6)
    if given:
        warn_once(f"SPORTLENS_CACHE_MB must be a number of megabytes. Using {DEFAULT_MB}.")
    return DEFAULT_MB * 10**6


@cache
def warn_once(message: str) -> None:
    log.warning("%s", message)


def warn_unusable(error: Exception) -> None:
    if (folder := cache_folder()) not in _unusable:
        _unusable.add(folder)
        log.warning(
            "Going on without the cache in %s: %s. SPORTLENS_CACHE names another folder for it.",
            *(folder, getattr(error, "strerror", None) or error),
        )


@contextmanager
def one_process(job: str) -> Iterator[None]:
    """Let one process at a time run the block, so that workers make a missing entry only once."""
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # Without the lock, each makes its own.
            stack.enter_context(FileLock(made_cache_folder() / f"{job}.lock", LONGEST_WAIT_S))
        yield
