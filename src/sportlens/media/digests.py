"""Computes a digest of a file's content."""

import hashlib
import os
import threading
from functools import lru_cache
from pathlib import Path

from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.core.storage import file_state
from sportlens.media.images import open_file

LARGE_BYTES = 16 * 2**20
SAMPLES, SAMPLE_BYTES = 64, 2**16

_one_large_file = threading.Lock()


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with open_file(path) as file:
        if os.fstat(file.fileno()).st_size < LARGE_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()
    with _one_large_file:
        return _large_file_digest(path, digest("file", str(path.resolve()), str(file_state(path))))


def sampled_digest(path: Path) -> str:
    """Digest a large file's size and pieces from all over it, which takes no time.

    That tells any two recordings apart, but not a file from a copy with a few damaged bytes.
    """
    with open_file(path) as file:
        if (size := os.fstat(file.fileno()).st_size) < LARGE_BYTES:
            return file_digest(path)
        pieces = []
        for number in range(SAMPLES):
            file.seek((size - SAMPLE_BYTES) * number // (SAMPLES - 1))
            pieces.append(file.read(SAMPLE_BYTES))
    return digest(str(size), *pieces)


@lru_cache(maxsize=4096)
def _large_file_digest(path: Path, key: str) -> str:
    """Hash a large file only once, since a long video is asked about for each of its spans."""
    if not (known := cache_get([key])):
        with open_file(path) as file:
            cache_put(known := {key: hashlib.file_digest(file, "sha256").digest()})
    return known[key].hex()
