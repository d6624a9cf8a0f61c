"""Turning observations into events. Each event is stored before anyone is told of it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, fields

from sportlens.core.urls import redacted
from sportlens.monitor.follower import Health
from sportlens.monitor.observer import Observation, Screenshot
from sportlens.monitor.settings import Plan
from sportlens.store.records import OF_LABEL, Event, Retention, Store

AGREEING_SCREENSHOTS = 2  # A label changes once this many screenshots in a row agree.
HEARTBEAT_S = 5
RETENTION_S = 30


@dataclass
class _StreamState:
    is_down: bool = False
    has_label: bool = False
    label: str | None = None
    candidate: str | None = None
    agreeing: int = 0

    def changes_to(self, label: str | None) -> bool:
        """Take a screenshot's label, and return whether the stream's label changes with it."""
        self.agreeing = self.agreeing + 1 if label == self.candidate else 1
        self.candidate = label
        if self.has_label and (label == self.label or self.agreeing < AGREEING_SCREENSHOTS):
            return False
        self.has_label, self.label = True, label
        return True


class Recorder:
    def __init__(self, store: Store, plan: Plan) -> None:
        self._store = store
        self._states = {stream.name: _StreamState() for stream in plan.streams}
        self._unsent = plan.webhook is not None
        self._next_heartbeat = self._next_retention = self._new_mb = 0.0
        with store.transaction():
            store.set_retention(**plan.model_dump(include={f.name for f in fields(Retention)}))
            self._keep_mb = store.retention().keep_mb
            for stream in plan.streams:
                store.start_stream(stream.name, redacted(stream.url), stream.reference)

    def record(self, observations: Sequence[Observation]) -> list[Event]:
        events: list[Event | None] = []
        with self._store.transaction():
            for each in observations:
                if isinstance(each, Health):
                    events.append(self._health(each))
                elif isinstance(each, Screenshot):
                    events.append(self._screenshot(each))
            self._heartbeat_and_retention()
        return list(filter(None, events))

    def close(self) -> None:
        with self._store.transaction():
            for name in self._states:
                self._store.update_stream(name, state="stopped")
            self._store.apply_retention()

    def _health(self, health: Health) -> Event | None:
        state, is_down = self._states[health.stream], health.problem is not None
        kind, is_news = "down" if is_down else "up", is_down != state.is_down
        state.is_down, state.agreeing = is_down, 0
        added = {"outages": int(is_down and is_news)}
        self._store.update_stream(health.stream, added, state=kind, problem=health.problem)
        if not is_news:
            return None
        details = {"reason": health.problem} if is_down else {}
        return self._store.add_event(kind, health.stream, health.time, self._unsent, **details)

    def _screenshot(self, shot: Screenshot) -> Event | None:
        store, state = self._store, self._states[shot.stream]
        previous, changed = state.label, state.changes_to(shot.label)
        answer = (shot.label, shot.best, shot.score)
        number = store.add_screenshot(
            shot.stream, shot.time, shot.jpeg, answer, evidence=OF_LABEL * changed
        )
        self._new_mb += len(shot.jpeg) / 1e6
        store.update_stream(
            shot.stream,
            {"screenshots": 1, "dropped": shot.dropped},
            screenshot=number,
            lag_s=time.time() - shot.time,
            **({"label": shot.label, "score": shot.score} if shot.label == state.label else {}),
        )
        if not changed:
            return None
        return store.add_event(
            *("label", shot.stream, shot.time, self._unsent),
            label=shot.label,
            score=shot.score,
            previous=previous,
            screenshot=number,
        )

    def _heartbeat_and_retention(self) -> None:
        now = time.monotonic()
        if now >= self._next_heartbeat:
            self._next_heartbeat = now + HEARTBEAT_S
            for name in self._states:
                self._store.update_stream(name, watched=time.time())
        if now >= self._next_retention or self._new_mb > self._keep_mb / 20:
            self._next_retention, self._new_mb = now + RETENTION_S, 0
            self._store.apply_retention()
