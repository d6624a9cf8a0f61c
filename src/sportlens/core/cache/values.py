"""Caches small values, such as features. Each is stored with a checksum."""

import os
import time
import zlib
from collections.abc import Mapping, Sequence

from sportlens.core.cache.database import VALUES, failures_ignored, opened
from sportlens.core.cache.limit import ROW_BYTES, count_written
from sportlens.core.cache.place import cache_folder, limit_bytes

USE_PRECISION_S = 3600  # A later use within this time is not recorded, which spares a write.


def cache_get(keys: Sequence[str], name: str = VALUES) -> dict[str, bytes]:
    """Return the undamaged values that the database `name` holds for these keys."""
    found: dict[str, bytes] = {}
    if _exists(name):
        query = "SELECT used, checksum, value FROM entries WHERE key = ?"
        now, aged = time.time(), []
        with failures_ignored(name), opened(name) as database:
            for key in keys:
                used, checksum, value = database.execute(query, [key]).fetchone() or (0, 0, None)
                if isinstance(value, bytes) and checksum == _checksum(key, value):
                    found[key] = value
                    if not isinstance(used, float) or now - used > USE_PRECISION_S:
                        aged.append((now, key))
            if aged:
                database.executemany("UPDATE entries SET used = ? WHERE key = ?", aged)
    return found


def cache_put(entries: Mapping[str, bytes], name: str = VALUES) -> None:
    """Store values by their keys in the database `name`, if that is possible."""
    if entries and limit_bytes():
        rows = ((k, time.time(), _checksum(k, value), value) for k, value in entries.items())
        with failures_ignored(name), opened(name) as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
        count_written(sum(len(value) + ROW_BYTES for value in entries.values()))


def drop_unused(name: str, seconds: float) -> None:
    """Delete the values in the database `name` that have not been used for this long."""
    if _exists(name):
        with failures_ignored(name), opened(name) as database:
            database.execute("DELETE FROM entries WHERE used < ?", [time.time() - seconds])


def _exists(name: str) -> bool:
    return bool(limit_bytes()) and os.path.exists(cache_folder() / name)  # noqa: PTH110  (never raises)


def _checksum(key: str, value: bytes) -> int:
    """Checksum the key with the value, since a damaged index may lead to another key's value."""
    return zlib.crc32(value, zlib.crc32(key.encode()))
