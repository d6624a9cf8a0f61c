"""Opens the cache's SQLite files, and starts them afresh when they are damaged."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sportlens.core.cache.place import cache_folder, made_cache_folder, warn_once, warn_unusable

VALUES, RESULTS = "cache-2.sqlite", "results-2.sqlite"
WAIT_S = 10  # for another process's write
PAUSE_S = 120  # before a database that stayed locked is tried again
SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, used REAL, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS entries_by_use ON entries (used);
"""
# These say that the file cannot be used just now. Any other error means that it is damaged.
UNAVAILABLE = ("BUSY", "LOCKED", "READONLY", "FULL", "IOERR", "CANTOPEN", "PERM", "TOOBIG")

_locked_until: dict[Path, float] = {}


@contextmanager
def failures_ignored(name: str) -> Iterator[None]:
    """End the block quietly if the database `name` fails, and delete it if it is damaged."""
    path = cache_folder() / name
    try:
        yield
    except OSError as error:
        warn_unusable(error)
    except (sqlite3.Error, UnicodeError) as error:
        code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if code.startswith("BUSY"):
            _locked_until[path] = time.monotonic() + PAUSE_S
        if code.startswith(UNAVAILABLE):
            warn_unusable(error)
            return
        warn_once(f"The cache's {path} is damaged, so its content is computed again.")
        for file in (path, path.with_name(f"{name}-journal")):
            with suppress(OSError):
                file.unlink()


@contextmanager
def opened(name: str) -> Iterator[sqlite3.Connection]:
    """Open a database for one transaction. Use it inside `failures_ignored`."""
    path = made_cache_folder() / name
    wait_s = 0 if time.monotonic() < _locked_until.get(path, 0) else WAIT_S
    with closing(sqlite3.connect(path, timeout=wait_s)) as database, database:
        database.execute("PRAGMA synchronous = OFF")  # The checksums catch what a power cut does.
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'entries'").fetchone():
            database.executescript(SCHEMA)
        yield database
