"""Events, the streams' health, and screenshots under a retention limit."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sportlens.core.errors import OutputError
from sportlens.store.database import Database
from sportlens.store.migrations import rename_streams

StoredEvent = dict[str, Any]
"""An event of any release, as it was stored. monitor/events.py has the keys of each kind."""

RECENT_SCREENSHOTS = 60  # Each stream keeps this many, besides evidence and corrections.
OF_LABEL, OF_MATCH = 1, 2  # A screenshot can be the evidence of a label event or of a match.
UNWATCHED_S = 20
UNDO_S = 86_400  # A screenshot stays for this long after its correction is removed.
LAST_ID = 2**63 - 1
_LATEST = "SELECT screenshot FROM streams WHERE state != 'removed'"
_DELETABLE = "correction IS NULL AND spared_until < ?1"


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def api_path(screenshot: int) -> str:
    return f"/api/screenshots/{screenshot}.jpg"


def _with_iso_times(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [row | {"time": iso_time(row["time"])} for row in rows]


@dataclass(frozen=True)
class Retention:
    """How long screenshots are kept. The defaults hold until a user gives the store a limit."""

    keep_days: float = 30
    keep_mb: float = 2000
    keep_match_days: float = math.inf


class Store(Database):
    @contextmanager
    def only_watcher(self) -> Iterator[None]:
        """Refuse a second `watch`. The system frees the lock when its process ends in any way."""
        lock = FileLock(self.folder / "watch.lock", timeout=0, thread_local=False)
        with self._named_errors():
            try:
                lock.acquire()
            except Timeout:
                raise OutputError(
                    f"{self.folder}: another watch is using this store. Stop it, or give this one "
                    "its own with --store."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def move_history(self, names: dict[str, str]) -> None:
        """Give each old name's history to its new name, unless that has a history already."""
        with self.transaction() if names else nullcontext():
            known = {row["name"] for row in self.rows("SELECT name FROM streams")}
            free, wanted = known - set(names.values()), set(names.values()) - known
            moves = {old: new for old, new in names.items() if old in free and new in wanted}
            rename_streams(self._connection, moves)

    def add_event(
        self, kind: str, stream: str, when: float, unsent: bool, **details: Any
    ) -> StoredEvent:
        number = self.run(
            "INSERT INTO events (event, stream, time, details, unsent) VALUES (?, ?, ?, ?, ?)",
            *(kind, stream, when, json.dumps(details), unsent),
        )
        return {"id": number, "event": kind, "stream": stream, "time": iso_time(when), **details}

    def events(
        self,
        *,
        stream: str | None = None,
        kind: str | None = None,
        after: int | None = None,
        before: int = LAST_ID,
        limit: int = 100,
    ) -> list[StoredEvent]:
        """Return events, newest first. With `after`, return those past that id, oldest first."""
        filters = {"stream = ?": stream, "event = ?": kind, "id > ?": after, "id < ?": before}
        given = {test: value for test, value in filters.items() if value is not None}
        order = "DESC" if after is None else "ASC"
        return self._events(f"{' AND '.join(given)} ORDER BY id {order}", *given.values(), limit)

    def event(self, number: int) -> StoredEvent | None:
        return next(iter(self._events("id = ?", number, 1)), None)

    def was_down(self, stream: str) -> bool:
        """Tell whether the last word about a stream's health was that it is down."""
        query = "SELECT event FROM events WHERE stream = ? AND event IN ('up', 'down')"
        return bool(self.value(f"{query} ORDER BY id DESC LIMIT 1", stream) == "down")

    def matches(self, limit: int, *, dismissed: bool = False) -> list[StoredEvent]:
        return self._events("event = 'match' AND dismissed = ? ORDER BY id DESC", dismissed, limit)

    def dismiss(self, number: int, *, dismissed: bool) -> None:
        self.run("UPDATE events SET dismissed = ? WHERE id = ?", dismissed, number)

    def unsent_events(self, after: int, limit: int = 100) -> list[StoredEvent]:
        return self._events("unsent AND id > ? ORDER BY id", after, limit)

    def mark_sent(self, event: StoredEvent) -> None:
        self.run("UPDATE events SET unsent = 0 WHERE id = ?", event["id"])

    def _events(self, condition: str, *values: Any) -> list[StoredEvent]:
        return [
            {key: row[key] for key in ("id", "event", "stream")}
            | {"time": iso_time(row["time"]), **json.loads(row["details"])}
            for row in self.rows(f"SELECT * FROM events WHERE {condition} LIMIT ?", *values)
        ]

    def start_stream(self, name: str, address: str, is_reference: bool) -> None:
        self.run(
            "INSERT INTO streams (name, address, reference, state, watched) "
            "VALUES (?1, ?2, ?3, 'connecting', ?4) ON CONFLICT (name) DO UPDATE SET "
            "address = ?2, reference = ?3, state = 'connecting', problem = NULL, watched = ?4",
            *(name, address, is_reference, time.time()),
        )

    def update_stream(self, name: str, add: dict[str, int] | None = None, **values: Any) -> None:
        """Set a stream's columns to `values`, and increase those in `add` by the given amounts."""
        add = add or {}
        changes = [*(f"{key} = ?" for key in values), *(f"{key} = {key} + ?" for key in add)]
        statement = f"UPDATE streams SET {', '.join(changes)} WHERE name = ?"
        self.run(statement, *values.values(), *add.values(), name)

    def heartbeat(self) -> None:
        self.run(
            "UPDATE streams SET watched = ? WHERE state NOT IN ('stopped', 'removed')", time.time()
        )

    def stop_streams(self, state: str) -> None:
        """Mark all streams as `stopped`, or as `removed`, which takes them off the wall."""
        self.run("UPDATE streams SET state = ? WHERE state != 'removed'", state)

    def set_list_problem(self, problem: str | None) -> None:
        self.run("UPDATE store SET list_problem = ?", problem)

    def list_problem(self) -> str | None:
        """Say why the running `watch` refuses the latest change to a list, if it does."""
        problem: str | None = self.value(
            "SELECT list_problem FROM store WHERE EXISTS (SELECT 1 FROM streams "
            "WHERE state NOT IN ('stopped', 'removed') AND watched >= ?)",
            time.time() - UNWATCHED_S,
        )
        return problem

    def streams(self) -> list[dict[str, Any]]:
        """A stream's `label` changes only with an event. Its latest picture has its own too."""
        rows = self.rows(
            "SELECT streams.*, time, shot.label AS picture_label, shot.score AS picture_score, "
            "shot.correction AS picture_correction "
            "FROM streams LEFT JOIN screenshots AS shot ON screenshot = id "
            "WHERE state != 'removed' ORDER BY name"
        )
        for row in rows:
            if time.time() - row.pop("watched") > UNWATCHED_S:  # Its `watch` was killed.
                row["state"] = "stopped"
            row["time"] = row["time"] and iso_time(row["time"])
        return rows

    def screenshot_path(self, number: int) -> Path:
        return self.folder / "screenshots" / str(number // 1000) / f"{number}.jpg"

    def add_screenshot(
        self,
        stream: str,
        when: float,
        jpeg: bytes,
        answer: tuple[str | None, str | None, float | None] = (None, None, None),
        *,
        evidence: int,
    ) -> int:
        """Store a screenshot and return its id. `answer` is its label, best class and score."""
        with self.transaction():
            number = self.run(
                "INSERT INTO screenshots (stream, time, label, best, score, bytes, evidence) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                *(stream, when, *answer, len(jpeg), evidence),
            )
            path = self.screenshot_path(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                path.write_bytes(jpeg)
            except OSError:
                path.unlink(missing_ok=True)
                raise
            old = self.rows(
                f"SELECT id FROM screenshots WHERE {_DELETABLE} AND stream = ?2 AND evidence = 0 "
                "ORDER BY id DESC LIMIT -1 OFFSET ?3",
                *(time.time(), stream, RECENT_SCREENSHOTS),
            )
            self._delete([row["id"] for row in old])
        return number

    def screenshots(self, stream: str, limit: int) -> list[dict[str, Any]]:
        """List a stream's own screenshots. A match's pictures belong to its event instead."""
        condition = "stream = ? AND evidence != ? ORDER BY time DESC LIMIT ?"
        return _with_iso_times(self._screenshots(condition, stream, OF_MATCH, limit))

    def screenshot(self, number: int) -> dict[str, Any] | None:
        return next(iter(_with_iso_times(self._screenshots("id = ?", number))), None)

    def correct(self, number: int, label: str | None) -> None:
        """Set or remove a correction. The picture then stays for a while, to allow an undo."""
        self.run(
            "UPDATE screenshots SET correction = ?1, spared_until = ?2 "
            "WHERE id = ?3 AND correction IS NOT ?1",
            *(label, time.time() + UNDO_S, number),
        )

    def corrections(self) -> list[dict[str, Any]]:
        return self._screenshots("correction IS NOT NULL ORDER BY id")

    def _screenshots(self, condition: str, *values: Any) -> list[dict[str, Any]]:
        columns = "id, stream, time, label, best, score, bytes, evidence, correction"
        return self.rows(f"SELECT {columns} FROM screenshots WHERE {condition}", *values)

    def set_retention(self, **limits: float | None) -> None:
        """Save fields of `Retention` for all later runs. None leaves a limit as it is."""
        for key, value in limits.items():
            self.run(f"UPDATE store SET {key} = IFNULL(?, {key})", value)

    def _stated_limits(self) -> dict[str, float]:
        [row] = self.rows("SELECT keep_days, keep_mb, keep_match_days FROM store")
        return {key: value for key, value in row.items() if value is not None}

    def retention(self) -> Retention:
        return Retention(**self._stated_limits())

    def apply_retention(self) -> None:
        """Delete the screenshots that are past a limit. When space is short, routine ones go first.

        A person's corrections and each stream's latest picture stay. The evidence of matches has
        its own limit, and does not count towards the size.
        """
        with self.transaction():
            stated, limits, now = self._stated_limits(), self.retention(), time.time()
            # Version 1 did not record its limits, so no default is applied to what it had kept.
            inherited = self.value("SELECT inherited FROM store")
            rows = self.rows(
                f"SELECT id FROM screenshots WHERE {_DELETABLE} AND "
                "CASE evidence WHEN ?2 THEN time < ?3 ELSE time < ?4 AND id > ?5 END "
                "UNION SELECT id FROM (SELECT id, "
                "SUM(bytes) OVER (ORDER BY evidence DESC, id DESC) AS total FROM screenshots "
                f"WHERE {_DELETABLE} AND evidence != ?2 AND id > ?6) WHERE total > ?7 "
                f"EXCEPT {_LATEST}",
                now,
                OF_MATCH,
                now - 86_400 * limits.keep_match_days,
                now - 86_400 * limits.keep_days,
                0 if "keep_days" in stated else inherited,
                0 if "keep_mb" in stated else inherited,
                limits.keep_mb * 1e6,
            )
            self._delete([row["id"] for row in rows])

    def drop_routine_screenshots(self) -> None:
        """Make room on a full disk. Evidence, corrections and the latest pictures stay."""
        query = f"SELECT id FROM screenshots WHERE evidence = 0 AND {_DELETABLE} EXCEPT {_LATEST}"
        with self.transaction():
            self._delete([row["id"] for row in self.rows(query, time.time())])

    def _delete(self, numbers: list[int]) -> None:
        """Delete the files first, since on a full disk the rows need that room."""
        gone = []
        for number in numbers:
            with suppress(PermissionError):  # Windows cannot delete an open file, so it waits.
                self.screenshot_path(number).unlink(missing_ok=True)
                gone.append(number)
        for folder in {self.screenshot_path(number).parent for number in gone}:
            with suppress(OSError):  # It goes only if it is empty.
                folder.rmdir()
        for number in gone:
            self.run("DELETE FROM screenshots WHERE id = ?", number)
