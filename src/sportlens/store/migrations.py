"""The store's tables, as the steps from an empty file to each version.

A new store takes every step, and an older one takes those that it lacks. A step that has been
released never changes. docs/formats.md describes the result.
"""

import json
from collections.abc import Callable
from datetime import datetime
from sqlite3 import Connection

from sportlens.core.urls import without_secrets
from sportlens.store.stream_names import without_url

APPLICATION_ID = 0x53504C4E
TABLES_1 = """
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


def first_migration(tables: str, application_id: int) -> Callable[[Connection], None]:
    """Make the migration that gives an empty file its tables, and marks what kind it is."""

    def create(connection: Connection) -> None:
        for statement in tables.split(";"):  # `executescript` would end the transaction.
            connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {application_id}")

    return create


def _add_retention_and_hide_paths(connection: Connection) -> None:
    for column in ("keep_days REAL", "keep_mb REAL", "keep_match_days REAL", "inherited INTEGER"):
        connection.execute(f"ALTER TABLE store ADD COLUMN {column}")
    connection.execute("UPDATE store SET inherited = (SELECT IFNULL(MAX(id), 0) FROM screenshots)")
    [key] = connection.execute("SELECT naming_key FROM store").fetchone()
    connection.create_function("without_secrets", 1, without_secrets)
    connection.execute("UPDATE streams SET address = without_secrets(address)")
    names = connection.execute(
        "SELECT name FROM streams UNION SELECT stream FROM events UNION "
        "SELECT json_extract(details, '$.reference') FROM events "
        "WHERE event = 'match' AND json_extract(details, '$.reference_sha256') IS NULL"
    )
    rename_streams(connection, {name: without_url(name, key) for [name] in names if name})


def _add_what_the_wall_sorts_by(connection: Connection) -> None:
    for table, column in (("streams", "wanted"), ("streams", "carried"), ("events", "dismissed")):
        connection.execute(f"ALTER TABLE {table} ADD COLUMN {column} INTEGER NOT NULL DEFAULT 0")
    connection.execute("CREATE INDEX corrected ON screenshots (id) WHERE correction IS NOT NULL")


def _add_what_outlasts_a_restart(connection: Connection) -> None:
    connection.execute("ALTER TABLE store ADD COLUMN list_problem TEXT")
    connection.execute("ALTER TABLE screenshots ADD COLUMN spared_until REAL NOT NULL DEFAULT 0")
    connection.execute(
        "CREATE TABLE sightings (event INTEGER PRIMARY KEY, seen REAL NOT NULL, "
        "offset_s REAL NOT NULL, first_s REAL NOT NULL, last_s REAL NOT NULL)"
    )
    matches = connection.execute(
        "SELECT id, time, details FROM events "
        "WHERE event = 'match' AND json_extract(details, '$.start') IS NOT NULL"
    )
    for number, seen, text in matches.fetchall():
        details = json.loads(text)
        start, end = (datetime.fromisoformat(details[key]).timestamp() for key in ("start", "end"))
        is_live = details["delay_s"] is not None
        offset_s = -details["delay_s"] if is_live else details["reference_start_s"] - start
        row = (number, seen, offset_s, start + offset_s, end + offset_s)
        connection.execute("INSERT INTO sightings VALUES (?, ?, ?, ?, ?)", row)


def rename_streams(connection: Connection, names: dict[str, str]) -> None:
    """Move the history of each stream in `names` from its old name to its new one."""
    if not (changed := {old: new for old, new in names.items() if old != new}):
        return
    for table, column in (("streams", "name"), ("screenshots", "stream"), ("events", "stream")):
        statement = f"UPDATE {table} SET {column} = ?2 WHERE {column} = ?1"
        connection.executemany(statement, changed.items())
    connection.create_function("new_name", 1, changed.get)
    renamed = "new_name(json_extract(details, '$.reference'))"
    connection.execute(
        f"UPDATE events SET details = json_set(details, '$.reference', {renamed}) "
        f"WHERE event = 'match' AND {renamed} IS NOT NULL"
    )


MIGRATIONS: list[Callable[[Connection], None]] = [
    first_migration(TABLES_1, APPLICATION_ID),
    _add_retention_and_hide_paths,
    _add_what_the_wall_sorts_by,
    _add_what_outlasts_a_restart,
]
