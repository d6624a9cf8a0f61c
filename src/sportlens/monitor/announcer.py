"""Stores an event with its stream's own facts, and marks it for the webhook if that wants it."""

import re
from typing import Any

from sportlens.core.errors import UsageError
from sportlens.core.messages import choices
from sportlens.data.samples import name_key
from sportlens.monitor.settings import Plan
from sportlens.store.records import Store, StoredEvent

_LOGIN = re.compile(r"(?<=://)[^/?#]*@|(?<=://)[^/?#:]*:(?!\d*(?:[/?#]|$)).*@")


def without_login(url: str) -> str:
    """Take off the user and the password, even a password with a slash in it."""
    return _LOGIN.sub("", url, count=1)


def check_labels(plan: Plan, classes: list[str]) -> None:
    known = {*map(name_key, classes), "unknown"}
    if wrong := [label for label in plan.webhook_labels or () if name_key(label) not in known]:
        raise UsageError(
            f"webhook_labels: the model has no {wrong[0]!r}. {choices(wrong[0], classes)}"
        )


class Announcer:
    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._plan = store, plan
        self._streams = {stream.name: stream for stream in plan.streams}
        self._labels = set(map(name_key, plan.webhook_labels or ()))

    def is_wanted(self, label: str | None) -> bool:
        """With no `webhook_labels`, any label is wanted."""
        return name_key(label or "unknown") in self._labels if self._labels else label is not None

    def add(self, kind: str, name: str, when: float, **details: Any) -> StoredEvent:
        plan, stream = self._plan, self._streams[name]
        if stream.meta:
            details["meta"] = stream.meta
        if stream.with_url:
            details["url"] = without_login(stream.url)
        is_sent = plan.webhook is not None and kind in (plan.webhook_events or (kind,))
        if kind == "label" and self._labels:
            is_sent &= self.is_wanted(details["label"])
        return self._store.add_event(kind, name, when, is_sent, **details)
