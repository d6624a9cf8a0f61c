"""The cache of things that can be computed again, and the digests that key it."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from sportlens.errors import OutputError

ENTRIES = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)"


def digest(*parts: str | bytes) -> str:
    """A SHA-256 name for some content, or for a list of settings."""
    state = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()


@cache
def code_digest() -> str:
    """Of this package's source. Two installations from git may differ under one version."""
    paths = sorted(Path(__file__).parent.rglob("*.py"), key=Path.as_posix)
    return digest(*(path.read_text("utf-8") for path in paths))


def cache_folder() -> Path:
    return Path(os.environ.get("SPORTLENS_CACHE") or user_cache_path("sportlens")).expanduser()


def one_process(job: str) -> FileLock:
    """Many workers may find the same large thing missing. One makes it, while the others wait."""
    return FileLock(cache_folder() / f"{job}.lock")


def cache_get(keys: Sequence[str]) -> dict[str, bytes]:
    """The cached values of those keys that have one."""
    with cache_database() as database:
        query = "SELECT key, value FROM entries WHERE key = ?"
        return dict(row for key in keys for row in database.execute(query, (key,)))


def cache_put(entries: Mapping[str, bytes]) -> None:
    with cache_database() as database:
        database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries.items())


@contextmanager
def cache_database(
    name: str = "cache-1.sqlite", schema: str = ENTRIES
) -> Iterator[sqlite3.Connection]:
    path = cache_folder() / name
    advice = "It is safe to delete, and SPORTLENS_CACHE names another folder for it."
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise OutputError(f"{path}: cannot use the cache: {error.strerror}. {advice}") from error
    try:
        connection = sqlite3.connect(path, timeout=60, check_same_thread=False)
        with closing(connection) as database, database:
            database.executescript(schema)
            yield database
    except sqlite3.Error as error:
        raise OutputError(f"{path}: cannot use the cache: {error}. {advice}") from error
