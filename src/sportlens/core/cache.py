"""Caches things that can be computed again. docs/outputs.md describes the cache.

Small values, such as features, are rows in SQLite. Large things, such as graphs and weights, are
entries: folders of files, whose paths in the cache must match `OWN_NAMES`. Both have checksums.
At the size limit, what has gone unused for longest is deleted.

Nothing here raises because of the cache: a value that is damaged or cannot be read is missing,
and one that cannot be written is dropped.
"""

import hashlib
import json
import os
import re
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from platformdirs import user_cache_path

from sportlens.core.messages import log
from sportlens.core.storage import Scratch, remove_drafts
from sportlens.core.storage.files import files_below, named_write_errors

DEFAULT_MB = 10_000
LONGEST_WAIT_S = 600  # for another process that is making an entry
USE_PRECISION_S = 3600  # A later use within this time is not recorded, which spares a write.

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

CHECKSUMS = "checksums-1.json"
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

Files = Mapping[str, bytes]

_unusable: set[Path] = set()
_locked_until: dict[Path, float] = {}
_unmeasured: dict[tuple[Path, int], int] = {}
_one_thread = threading.Lock()


def digest(*parts: str | bytes) -> str:
    """Return a SHA-256 digest of some content, or of a list of settings."""
    state = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()


@cache
def code_digest() -> str:
    """Digest this package's source. Two installations from git may differ under one version."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    return digest(*(path.read_text("utf-8") for path in paths))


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


def find_entry(name: str) -> Path | None:
    """Return the entry's folder if all of its files are as they were written."""
    folder = cache_folder() / name
    remove_drafts(folder.parent)
    with suppress(OSError):
        if limit_bytes() and (folder / CHECKSUMS).exists():
            if _is_sound(folder):
                with suppress(OSError):  # The time of use decides what the size limit removes.
                    os.utime(folder)
                return folder
            warn_once(f"The cache's {folder} is damaged, so it is made again.")
    return None


def store_entry(name: str, files: Files) -> None:
    """Put `files` into the cache in the place of any earlier entry, if that is possible."""
    if (size := sum(map(len, files.values()))) > (1 - SLACK) * limit_bytes():
        if limit_bytes():
            warn_once(f"{name} is too large for the cache. SPORTLENS_CACHE_MB sets its limit.")
        return
    try:
        folder = made_cache_folder() / name
        with Scratch(folder.parent) as scratch:
            _write(scratch / "new", files)
            with suppress(FileNotFoundError):
                folder.rename(scratch / "old")
            (scratch / "new").rename(folder)
    except OSError as error:
        # A name that is taken means that another process was storing it at the same time.
        if not (error.filename2 and find_entry(name)):
            warn_unusable(error)
    count_written(size)


def private_entry(name: str, make: Callable[[], Files]) -> Path:
    """Return a folder with the entry's files, calling `make` for them if the cache lacks them.

    The folder lasts as long as this process, even if the cache is deleted or trimmed meanwhile.
    Its files are hard links where that is possible, and otherwise copies.
    """
    own = _own_scratch(cache_folder()).path / name
    if _is_sound(own):
        return own
    remove_entry(own)
    if not _copy_entry(name, own):
        store_entry(name, files := make())
        if not _copy_entry(name, own):
            with named_write_errors(own):
                _write(own, files)
    return own


@cache
def _own_scratch(for_cache: Path) -> Scratch:
    return Scratch()


def _copy_entry(name: str, target: Path) -> bool:
    if folder := find_entry(name):
        with suppress(OSError):
            shutil.copytree(folder, target, copy_function=_link_or_copy)
        if _is_sound(target):
            return True
        remove_entry(target)
    return False


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _write(folder: Path, files: Files) -> None:
    checksums = json.dumps({name: zlib.crc32(content) for name, content in files.items()})
    for name, content in {**files, CHECKSUMS: checksums.encode()}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _is_sound(folder: Path) -> bool:
    try:
        names = (name for name in files_below(folder) if name != CHECKSUMS and name[0] != ".")
        found = {name: _file_checksum(folder / name) for name in names}
        return bool(json.loads((folder / CHECKSUMS).read_bytes()) == found)
    except (OSError, ValueError):
        return False


def _file_checksum(path: Path) -> int:
    """Return a file's CRC-32, which catches accidental damage and takes 30 ms for 100 MB."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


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
