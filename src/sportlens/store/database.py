"""A store's SQLite files. docs/formats.md describes them; released versions must open for ever."""

import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sportlens.core.errors import OutputError, UsageError
from sportlens.core.messages import log
from sportlens.core.urls import holds_url, shown_path
from sportlens.media.files import entries
from sportlens.store.migrations import APPLICATION_ID, MIGRATIONS

FILE, INDEX_FILE = "store.sqlite", "index.sqlite"
TEMPORARY_KB = 256_000  # This much of a temporary database stays in memory.


def _store_file(folder: Path, name: str, create: bool) -> Path:
    if holds_url(str(folder)):
        raise UsageError(f"{shown_path(str(folder))}: a store is a folder, not a URL")
    if not (folder / name).exists():
        if not create:
            raise OutputError(f"{folder}: no {Path(name).stem} is there. Name one with --store.")
        # Another process may be making the store at this moment.
        is_taken = folder.exists() and (not folder.is_dir() or entries(folder))
        if is_taken and not any((folder / each).exists() for each in (FILE, INDEX_FILE)):
            raise OutputError(f"{folder}: it exists and is not a store. Choose another name.")
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder / name


class Database:
    """A connection to the store that threads use in turn. Other processes may use the file too."""

    file_name, application_id, migrations = FILE, APPLICATION_ID, MIGRATIONS

    def __init__(self, folder: Path | None, *, create: bool = True) -> None:
        """Open the store in `folder`. With None, make a temporary one that closing deletes."""
        self.folder, self._lock = folder or Path(tempfile.gettempdir()), threading.RLock()
        with self._named_errors():
            file = "" if folder is None else _store_file(folder, self.file_name, create)
            self._connection = sqlite3.connect(
                file, timeout=60, isolation_level=None, check_same_thread=False
            )
        self._connection.row_factory = sqlite3.Row
        try:
            self._migrate()
            self.run(
                "PRAGMA journal_mode = WAL" if file else f"PRAGMA cache_size = -{TEMPORARY_KB}"
            )
        except BaseException:
            self.close()
            raise

    def _migrate(self) -> None:
        """Bring the store to this version, in one transaction: a failure leaves it as it was."""
        latest = len(self.migrations)
        marks = (self.value(f"PRAGMA {name}") for name in ("application_id", "user_version"))
        if tuple(marks) == (self.application_id, latest):  # A read-only store can still be read.
            return
        with self.transaction():
            is_new = not self.rows("SELECT 1 FROM sqlite_master")
            if not is_new and self.value("PRAGMA application_id") != self.application_id:
                raise OutputError(f"{self.folder / self.file_name}: not a sportlens store")
            version = 0 if is_new else self.value("PRAGMA user_version")
            if version > latest:
                raise OutputError(f"{self.folder}: made by a newer sportlens. Upgrade to open it.")
            for number in range(version, latest):
                self.migrations[number](self._connection)
                self.run(f"PRAGMA user_version = {number + 1}")
        if 0 < version < latest:
            log.info("%s: upgraded the store from version %d to %d", self.folder, version, latest)
            try:  # Secrets that a migration removed would otherwise stay in the file's free space.
                self.run("VACUUM")
                self.run("PRAGMA wal_checkpoint(TRUNCATE)")
            except OutputError as error:
                log.warning("%s. It is upgraded, but its free space was not wiped.", error)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Group some changes, which are on the disk once the outermost such block has ended."""
        with self._lock, self._named_errors():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    def run(self, statement: str, *values: Any) -> int:
        """Run a statement, and give the id of the row that it inserted, if any."""
        with self._lock, self._named_errors():
            return self._connection.execute(statement, values).lastrowid or 0

    def rows(self, query: str, *values: Any) -> list[dict[str, Any]]:
        with self._lock, self._named_errors():
            return list(map(dict, self._connection.execute(query, values)))

    def value(self, query: str, *values: Any) -> Any:
        """Return the first column of the first row, or None if there is no row."""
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
