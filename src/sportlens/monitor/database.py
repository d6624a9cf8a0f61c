"""The store's SQLite file. docs/formats.md describes it; released versions must open for ever."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sportlens.errors import OutputError
from sportlens.media.files import entries

FILE = "store.sqlite"
APPLICATION_ID = 0x53504C4E
VERSION = 1
SCHEMA = """
CREATE TABLE store (naming_key BLOB NOT NULL);
INSERT INTO store VALUES (randomblob(16));
CREATE TABLE streams (
    name TEXT PRIMARY KEY, address TEXT NOT NULL, reference INTEGER NOT NULL, state TEXT NOT NULL,
    problem TEXT, label TEXT, score REAL, screenshot INTEGER, lag_s REAL, watched REAL NOT NULL,
    screenshots INTEGER NOT NULL DEFAULT 0, dropped INTEGER NOT NULL DEFAULT 0,
    outages INTEGER NOT NULL DEFAULT 0);
CREATE TABLE screenshots (
    id INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT NOT NULL, time REAL NOT NULL, label TEXT,
    best TEXT, score REAL, bytes INTEGER NOT NULL, evidence INTEGER NOT NULL, correction TEXT);
CREATE INDEX screenshots_by_stream ON screenshots (stream, evidence, id);
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, event TEXT NOT NULL, stream TEXT NOT NULL,
    time REAL NOT NULL, details TEXT NOT NULL, unsent INTEGER NOT NULL);
CREATE INDEX events_by_stream ON events (stream, id);
CREATE INDEX events_by_kind ON events (event, id);
CREATE INDEX events_unsent ON events (id) WHERE unsent;
CREATE TABLE reference_videos (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT NOT NULL, digest TEXT NOT NULL UNIQUE,
    duration_s REAL NOT NULL, grids BLOB);
CREATE TABLE reference_frames (
    video INTEGER NOT NULL, tick INTEGER NOT NULL, jpeg BLOB NOT NULL, PRIMARY KEY (video, tick));
"""


class Database:
    """One connection, which threads take in turn. Other processes may use the file too."""

    def __init__(self, folder: Path, *, create: bool = True) -> None:
        self.folder, self._lock = folder, threading.RLock()
        if not (folder / FILE).exists():
            if not create:
                raise OutputError(f"{folder}: no store is there. Name one with --store.")
            if folder.exists() and (not folder.is_dir() or entries(folder)):
                raise OutputError(f"{folder}: it exists and is not a store. Choose another name.")
        with self._named_errors():
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._connection = sqlite3.connect(
                folder / FILE, timeout=60, isolation_level=None, check_same_thread=False
            )
            self._connection.row_factory = sqlite3.Row
            self._check_version()
            self._connection.execute("PRAGMA journal_mode = WAL")

    def _check_version(self) -> None:
        with self.transaction():
            if not self.rows("SELECT 1 FROM sqlite_master"):
                marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}"
                for statement in (SCHEMA + marks).split(";"):
                    self.run(statement)
            if self.value("PRAGMA application_id") != APPLICATION_ID:
                raise OutputError(f"{self.folder / FILE}: not a sportlens store")
            if self.value("PRAGMA user_version") > VERSION:
                raise OutputError(f"{self.folder}: made by a newer sportlens. Upgrade to open it.")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """It may be nested. When the outermost block has ended, the changes are on the disk."""
        with self._lock, self._named_errors():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    def run(self, statement: str, *values: Any) -> int:
        """The id of the row that it inserted, if any."""
        with self._lock, self._named_errors():
            return self._connection.execute(statement, values).lastrowid or 0

    def rows(self, query: str, *values: Any) -> list[dict[str, Any]]:
        with self._lock, self._named_errors():
            return list(map(dict, self._connection.execute(query, values)))

    def value(self, query: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        return next((value for row in self.rows(query, *values) for value in row.values()), None)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise OutputError(f"{self.folder}: cannot use the store: {cause}") from error
