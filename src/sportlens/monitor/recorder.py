"""Turns observations into events. Each event is stored before anyone is told of it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from sportlens.core.urls import redacted
from sportlens.monitor.announcer import Announcer
from sportlens.monitor.following import HealthReports
from sportlens.monitor.inbox import Health
from sportlens.monitor.observer import Observation, Screenshot
from sportlens.monitor.settings import Plan
from sportlens.monitor.writer import Writer
from sportlens.store.records import OF_LABEL, Retention, Store, api_path

AGREEING_SCREENSHOTS = 2  # A label changes once this many screenshots in a row agree.
HEARTBEAT_S = 5
RETENTION_S = 30


@dataclass
class _StreamState:
    health: HealthReports = field(default_factory=HealthReports)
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
    def __init__(self, store: Store, plan: Plan, *, is_listed: bool = False) -> None:
        """If the streams come from a list, those that only earlier runs had leave the wall."""
        self._store, self.writer = store, Writer(store)
        self._states: dict[str, _StreamState] = {}
        self._rows: dict[str, tuple[str, bool]] = {}
        self._next_heartbeat = self._next_retention = self._new_mb = 0.0
        self.writer.add(partial(store.stop_streams, "removed" if is_listed else "stopped"))
        self.change_to(plan)

    def change_to(self, plan: Plan) -> None:
        store, add = self._store, self.writer.add
        self.announcer = Announcer(store, plan)
        limits = plan.model_dump(include={each.name for each in fields(Retention)})
        add(partial(store.set_retention, **limits))
        self._keep_mb = plan.keep_mb or store.retention().keep_mb
        before, self._rows = self._rows, {s.name: (s.url, s.reference) for s in plan.streams}
        for name in before.keys() - self._rows.keys():
            del self._states[name]
            add(partial(store.update_stream, name, state="removed"))
        for name, (url, is_reference) in self._rows.items():
            if name not in before:
                self._states[name] = _StreamState(HealthReports(store.was_down(name)))
            if before.get(name) != (url, is_reference):
                add(partial(store.start_stream, name, redacted(url), is_reference))
        self.writer.flush()

    def record(self, observations: Sequence[Observation]) -> None:
        for each in observations:
            if isinstance(each, Health) and each.stream in self._states:
                self._health(each)
            elif isinstance(each, Screenshot) and each.stream in self._states:
                self._screenshot(each)
        self._chores()
        self.writer.flush()

    def close(self) -> None:
        self.writer.add(partial(self._store.stop_streams, "stopped"))
        self.writer.add(self._store.apply_retention, is_routine=True)
        self.writer.close()

    def _health(self, health: Health) -> None:
        name, state, is_up = health.stream, self._states[health.stream], health.problem is None
        added = {"outages": int(not is_up and state.health.is_up is not False)}
        news, state.agreeing = state.health.change(health.time, is_up=is_up), 0
        kind = "up" if is_up else "down"
        self.writer.add(
            partial(self._store.update_stream, name, added, state=kind, problem=health.problem)
        )
        if news:
            details: dict[str, Any] = {} if is_up else {"reason": health.problem}
            details |= {"flapping": True} if news == "flapping" else {}
            self.writer.add(partial(self.announcer.add, kind, name, health.time, **details))

    def _screenshot(self, shot: Screenshot) -> None:
        store, state, announcer = self._store, self._states[shot.stream], self.announcer
        previous, changed = state.label, state.changes_to(shot.label)
        values: dict[str, Any] = {"wanted": announcer.is_wanted(state.label)}
        if shot.label == state.label:
            values |= {"label": shot.label, "score": shot.score}
        self._new_mb += len(shot.jpeg) / 1e6

        def write() -> None:
            number, answer = None, (shot.label, shot.best, shot.score)
            if self.writer.keeps_pictures:
                kind = {"evidence": OF_LABEL * changed}
                number = store.add_screenshot(shot.stream, shot.time, shot.jpeg, answer, **kind)
                store.update_stream(shot.stream, screenshot=number)
            counts = {"screenshots": 1, "dropped": shot.dropped, "carried": int(shot.carried)}
            store.update_stream(shot.stream, counts, lag_s=time.time() - shot.time, **values)
            if changed:
                about = {"label": shot.label, "score": shot.score, "previous": previous}
                picture = {"screenshot": number, "screenshot_path": number and api_path(number)}
                announcer.add("label", shot.stream, shot.time, **about, **picture)

        self.writer.add(write, is_routine=not changed)

    def _chores(self) -> None:
        now = time.monotonic()
        if now >= self._next_heartbeat:
            self._next_heartbeat = now + HEARTBEAT_S
            self.writer.add(self._store.heartbeat, is_routine=True)
            for name, state in self._states.items():
                if state.health.settle(time.time()):
                    self.writer.add(partial(self.announcer.add, "up", name, time.time()))
        if now >= self._next_retention or self._new_mb > self._keep_mb / 20:
            self._next_retention, self._new_mb = now + RETENTION_S, 0
            self.writer.add(self._store.apply_retention, is_routine=True)
