"""The index's SQLite file, in the store's folder. docs/formats.md describes it."""

import json
import os
from collections.abc import Iterable

import numpy as np

from sportlens.catalogue.entries import Entry, IndexedFile
from sportlens.catalogue.shots import VECTOR, Content, Records
from sportlens.store.database import INDEX_FILE, Database
from sportlens.store.migrations import first_migration

APPLICATION_ID = 0x53504C49
TABLES_1 = """
CREATE TABLE contents (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT NOT NULL UNIQUE, is_photo INTEGER NOT NULL,
    labeller TEXT NOT NULL, labels TEXT NOT NULL, shots BLOB NOT NULL);
CREATE TABLE vectors (content INTEGER PRIMARY KEY, vectors BLOB NOT NULL);
CREATE TABLE thumbnails (
    content INTEGER NOT NULL, shot INTEGER NOT NULL, jpeg BLOB NOT NULL,
    PRIMARY KEY (content, shot));
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL UNIQUE, state TEXT NOT NULL,
    content INTEGER NOT NULL, gone INTEGER NOT NULL DEFAULT 0);
CREATE INDEX files_by_content ON files (content);
"""
MIGRATIONS = [first_migration(TABLES_1, APPLICATION_ID)]


class Catalogue(Database):
    """A content is what a file shows, and is found by its digest. Several files may have one."""

    file_name, application_id, migrations = INDEX_FILE, APPLICATION_ID, MIGRATIONS

    def content_with(self, digest: str) -> int | None:
        number: int | None = self.value("SELECT id FROM contents WHERE digest = ?", digest)
        return number

    def add_content(self, digest: str, labeller: str, content: Content) -> int:
        with self.transaction():
            if known := self.content_with(digest):
                return known
            number = self.run(
                "INSERT INTO contents (digest, is_photo, labeller, labels, shots) "
                "VALUES (?, ?, ?, ?, ?)",
                *(digest, content.is_photo, labeller, json.dumps(content.labels)),
                content.shots.tobytes(),
            )
            self.run("INSERT INTO vectors VALUES (?, ?)", number, content.vectors.tobytes())
            rows = ((number, shot, jpeg) for shot, jpeg in enumerate(content.thumbnails))
            self._connection.executemany("INSERT INTO thumbnails VALUES (?, ?, ?)", rows)
        return number

    def set_labels(self, number: int, labeller: str, shots: Records, labels: list[str]) -> None:
        statement = "UPDATE contents SET labeller = ?, labels = ?, shots = ? WHERE id = ?"
        self.run(statement, labeller, json.dumps(labels), shots.tobytes(), number)

    def set_file(self, path: str, state: str, content: int) -> None:
        """Record a file. One with new content gets a new number, so the old one names nothing."""
        with self.transaction():
            statement = "DELETE FROM files WHERE path = ? AND content != ?"
            self.run(statement, os.fsencode(path), content)
            self.run(
                "INSERT INTO files (path, state, content) VALUES (?1, ?2, ?3) "
                "ON CONFLICT (path) DO UPDATE SET state = ?2, gone = 0",
                *(os.fsencode(path), state, content),
            )

    def file_states(self) -> dict[str, tuple[str, bool]]:
        """Give each file's `file_state` when it was indexed, and whether it has gone since."""
        rows = self.rows("SELECT path, state, gone FROM files")
        return {os.fsdecode(row["path"]): (row["state"], bool(row["gone"])) for row in rows}

    def mark_gone(self, paths: Iterable[str], *, gone: bool) -> None:
        with self.transaction():
            rows = ((gone, os.fsencode(path)) for path in paths)
            self._connection.executemany("UPDATE files SET gone = ? WHERE path = ?", rows)

    def drop_unused(self, *, with_gone: bool) -> None:
        """Delete the contents that no file has. Files that have gone count, unless `with_gone`."""
        with self.transaction():
            self.run("DELETE FROM files WHERE gone AND ?", with_gone)
            for row in self.rows("SELECT id FROM contents EXCEPT SELECT content FROM files"):
                for table, column in (
                    ("vectors", "content"),
                    ("thumbnails", "content"),
                    ("contents", "id"),
                ):
                    self.run(f"DELETE FROM {table} WHERE {column} = ?", row["id"])

    def vectors(self, numbers: list[int]) -> dict[int, Records]:
        query = "SELECT * FROM vectors WHERE content IN (SELECT value FROM json_each(?))"
        rows = self.rows(query, json.dumps(numbers))
        return {row["content"]: np.frombuffer(row["vectors"], VECTOR) for row in rows}

    def thumbnail(self, file: int, shot: int) -> bytes | None:
        query = "SELECT jpeg FROM files JOIN thumbnails USING (content) WHERE id = ? AND shot = ?"
        jpeg: bytes | None = self.value(query, file, shot)
        return jpeg

    def entries(self, content: int | None = None) -> list[tuple[Entry, str, bytes]]:
        """Give every content that has a file, or only one, each with its labels and its shots."""
        with self._lock, self._named_errors():
            # Plain tuples are several times quicker to read than rows with names.
            (cursor := self._connection.cursor()).row_factory = None
            wanted = (0, 2**63 - 1) if content is None else (content, content)
            files: dict[int, list[IndexedFile]] = {}
            for owner, number, path, state, gone in cursor.execute(
                "SELECT content, id, path, state, gone FROM files "
                "WHERE content BETWEEN ? AND ? ORDER BY content, gone, path",
                wanted,
            ):
                file = IndexedFile(number, os.fsdecode(path), state, bool(gone))
                files.setdefault(owner, []).append(file)
            query = (
                "SELECT id, digest, is_photo, labels, shots FROM contents WHERE id BETWEEN ? AND ?"
            )
            return [
                (Entry(number, digest, bool(is_photo), files[number]), labels, shots)
                for number, digest, is_photo, labels, shots in cursor.execute(query, wanted)
                if number in files
            ]

    def entry_with(self, digest: str) -> Entry | None:
        found = self.entries(self.content_with(digest) or 0)
        return found[0][0] if found else None

    def entry_of(self, file: int) -> Entry | None:
        found = self.entries(self.value("SELECT content FROM files WHERE id = ?", file) or 0)
        return found[0][0] if found else None
