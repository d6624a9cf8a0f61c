"""Keeps the cache within its size limit, by deleting what has gone unused for longest."""

import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sportlens.core.cache.database import RESULTS, VALUES, failures_ignored, opened
from sportlens.core.cache.place import cache_folder, limit_bytes

ROW_BYTES = 170  # what a row and its indexes take beside the value
SLACK = 0.1  # The size is measured again once this share of the limit has been written.
# SPORTLENS_CACHE may name a folder with other things in it, so only these names are ours.
OWN_NAMES = {
    ".": r"(cache|results)-1\.sqlite",
    "references": r"store\.sqlite(-wal|-shm)?",
    "graphs": r"[0-9a-f]{16}-(int8|fp32)-.+",
    "stages": r"[0-9a-f]{24}",
    "frames": r"[0-9a-f]{24}",
    "backbones": r"(shipped-)?[0-9a-f]{24}|video-swin-[bst]-(kinetics\d00|imagenet)",
}

_unmeasured: dict[tuple[Path, int], int] = {}
_one_thread = threading.Lock()


class _Entry(NamedTuple):
    used: float
    size: int
    place: Path
    row: int | None = None


def count_written(size: int) -> None:
    """Trim the cache after a process's first write, and then whenever it may have grown enough."""
    setting = folder, limit = cache_folder(), limit_bytes()
    with _one_thread:
        _unmeasured[setting] = _unmeasured.get(setting, limit) + size
        if _unmeasured[setting] >= SLACK * limit / 2:
            _unmeasured[setting] = 0
            with suppress(OSError):
                _trim(folder, (1 - SLACK) * limit)


def _trim(folder: Path, most_bytes: float) -> None:
    entries = list(_file_entries(folder))
    databases = [path for name in (VALUES, RESULTS) if (path := folder / name).is_file()]
    size = sum(entry.size for entry in entries) + sum(path.stat().st_size for path in databases)
    if (excess := size - most_bytes) <= 0:
        return
    for path in databases:
        entries += _oldest_rows(path, excess)
    rows: dict[Path, list[tuple[int]]] = {}
    for entry in sorted(entries, key=lambda entry: entry.used):
        if excess <= 0:
            break
        excess -= entry.size
        if entry.row is not None:
            rows.setdefault(entry.place, []).append((entry.row,))
        else:
            remove_entry(entry.place)
    for path, numbers in rows.items():
        with failures_ignored(path.name), opened(path.name) as database:
            database.executemany("DELETE FROM entries WHERE rowid = ?", numbers)


def remove_entry(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _file_entries(folder: Path) -> Iterator[_Entry]:
    for kind, pattern in OWN_NAMES.items():
        for path in (folder / kind).glob("*"):
            with suppress(OSError):  # Another process has just removed it.
                if re.fullmatch(pattern, path.name):
                    states = [file.stat() for file in (path, *path.rglob("*"))]
                    used = max(state.st_mtime for state in states)
                    yield _Entry(used, sum(state.st_size for state in states), path)


def _oldest_rows(path: Path, size: float) -> list[_Entry]:
    """Return the rows that have gone unused for longest, as many as take `size` bytes."""
    rows = []
    query = "SELECT 0.0 + ifnull(used, 0), ifnull(length(value), 0), rowid FROM entries"
    with failures_ignored(path.name), opened(path.name) as database:
        for used, length, number in database.execute(f"{query} ORDER BY used"):
            rows.append(_Entry(used, length + ROW_BYTES, path, number))
            if (size := size - length - ROW_BYTES) <= 0:
                break
    return rows
