"""Naming a file by its content."""

import hashlib
import os
import threading
from pathlib import Path

from sportlens.cache import cache_get, cache_put, digest
from sportlens.media.images import open_file

LARGE_BYTES = 16 * 2**20

_one_large_file = threading.Lock()


def file_digest(path: Path) -> str:
    with open_file(path) as file:
        status = os.fstat(file.fileno())
        if status.st_size < LARGE_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()
        # A long video is asked about once for each of its spans.
        key = digest("file", str(path.resolve()), f"{status.st_size}:{status.st_ctime_ns}")
        with _one_large_file:
            if not (known := cache_get([key])):
                cache_put(known := {key: hashlib.file_digest(file, "sha256").digest()})
        return known[key].hex()
