"""Sends the store's unsent events to the user's own system, each at least once."""

import asyncio
import json
import threading
import time

import httpx2

from sportlens.core.errors import SportlensError, UsageError
from sportlens.core.http import (
    FAILURES,
    HEADERS,
    THREAD_NAME,
    certificates_file,
    failure_reason,
    status_text,
    tls_context,
)
from sportlens.core.messages import log
from sportlens.core.urls import redacted, scheme_of
from sportlens.store.records import Store, StoredEvent

TIMEOUT_S = 60  # for a whole exchange, so that an answer which drips cannot hold it for ever
REFUSALS = (400, 409, 413, 422)  # These statuses refuse one event for its content.
FIRST_RETRY_S, LAST_RETRY_S = 0.5, 30.0


def check_webhook(url: str) -> None:
    if scheme_of(url) not in ("http", "https"):
        raise UsageError("the webhook must be an http or https URL")
    try:
        parts = httpx2.URL(url)
        if not parts.host or (parts.port is not None and not 0 < parts.port < 2**16):
            raise ValueError
    except (httpx2.InvalidURL, ValueError):
        raise UsageError("the webhook's URL needs a host and a valid port") from None


class Webhook(threading.Thread):
    """A thread that posts events in order, and tries again until each is accepted."""

    def __init__(self, url: str | None, store: Store) -> None:
        super().__init__(name=f"{THREAD_NAME} webhook", daemon=True)
        self.url, self._store = url, store
        self._retry_times: dict[int, float] = {}
        """The time at which to send each refused event again, by the event's id."""
        self._wanted, self._stopped = threading.Event(), threading.Event()

    def wake(self) -> None:
        """Tell the thread that there may be new events."""
        self._wanted.set()

    def close(self) -> None:
        """Try for a moment to send what is left. The rest is sent by the store's next `watch`."""
        self._stopped.set()
        self._wanted.set()
        if self.is_alive():
            self.join(2)

    def run(self) -> None:
        retry_s = FIRST_RETRY_S
        while True:
            is_last, url, problem = self._stopped.is_set(), self.url, None
            self._wanted.clear()
            try:
                if url and self._next_due(0):
                    problem = asyncio.run(self._send_all(url))
            except (*FAILURES, ImportError, RuntimeError, SportlensError) as error:
                problem = failure_reason(error)
            if is_last:
                return
            if problem is None or url is None:
                retry_s = FIRST_RETRY_S
                self._wanted.wait(LAST_RETRY_S / 10)
                continue
            if retry_s == FIRST_RETRY_S:
                log.warning(
                    "The webhook %s failed: %s. Events wait for it.", redacted(url), problem
                )
            self._stopped.wait(retry_s)
            retry_s = min(2 * retry_s, LAST_RETRY_S)

    def _next_due(self, after: int) -> StoredEvent | None:
        while events := self._store.unsent_events(after, limit=1):
            if self._retry_times.get(after := events[0]["id"], 0) <= time.monotonic():
                return events[0]
        return None

    async def _send_all(self, url: str) -> str | None:
        """Send the unsent events in order, and return the status that stopped this, if any.

        An event that is refused for its content does not hold back the others.
        """
        after, headers = 0, HEADERS | {"Content-Type": "application/json"}
        trusted = tls_context(certificates_file())
        # Redirects are not followed: a POST would become a GET, and then count as delivered.
        async with httpx2.AsyncClient(headers=headers, verify=trusted, timeout=None) as client:
            while url == self.url and (event := self._next_due(after)):
                after, posting = event["id"], client.stream("POST", url, content=json.dumps(event))
                # Streaming leaves the answer's body unread, however large it is.
                async with asyncio.timeout(TIMEOUT_S), posting as response:
                    status = response.status_code
                if response.is_success:
                    self._store.mark_sent(event)
                    self._retry_times.pop(after, None)
                elif status in REFUSALS:
                    if after not in self._retry_times:
                        log.warning("The webhook refused event %d (%d)", after, status)
                    self._retry_times[after] = time.monotonic() + LAST_RETRY_S
                else:
                    return f"it answers {status_text(status)}"
        return None
