"""Sending the store's unsent events to the user's own system, each at least once."""

import json
import logging
import threading
import time

import httpx2

from sportlens.core.errors import SportlensError, UsageError
from sportlens.core.messages import log
from sportlens.core.urls import redacted
from sportlens.store.records import Store

TIMEOUT_S = 10
REFUSALS = (400, 409, 413, 422)  # These statuses refuse one event for its content.
FIRST_RETRY_S, LAST_RETRY_S = 0.5, 30.0

# The client logs each request's whole URL, and a webhook's URL may hold a password or a token.
logging.getLogger("httpx2").addFilter(lambda _: not isinstance(threading.current_thread(), Webhook))


class Webhook(threading.Thread):
    """A thread that posts events in order, and tries again until each is accepted."""

    def __init__(self, url: str, store: Store) -> None:
        super().__init__(name="sportlens webhook", daemon=True)
        self._store, self._url, self._shown = store, url, redacted(url)
        try:
            parts = httpx2.URL(url)
            if not parts.host or (parts.port is not None and not 0 < parts.port < 2**16):
                raise ValueError
        except (httpx2.InvalidURL, ValueError):
            raise UsageError("the webhook's URL needs a host and a valid port") from None
        self._retry_times: dict[int, float] = {}
        """The time at which to send each refused event again, by the event's id."""
        self._wanted, self._stopped = threading.Event(), threading.Event()

    def wake(self) -> None:
        """Tell the thread that there are new events."""
        self._wanted.set()

    def close(self) -> None:
        """Try for a moment to send what is left. The rest is sent by the store's next `watch`."""
        self._stopped.set()
        self._wanted.set()
        self.join(2)

    def run(self) -> None:
        retry_s = FIRST_RETRY_S
        while True:
            is_last = self._stopped.is_set()
            self._wanted.clear()
            try:
                problem = self._send_all()
            except httpx2.ConnectError as error:
                problem = str(error)
            except (httpx2.HTTPError, OSError, ValueError, ImportError, SportlensError) as error:
                problem = type(error).__name__  # The error's text may quote the URL.
            if is_last:
                return
            if problem is None:
                retry_s = FIRST_RETRY_S
                self._wanted.wait(LAST_RETRY_S)
                continue
            if retry_s == FIRST_RETRY_S:
                log.warning("The webhook %s failed: %s. Events wait for it.", self._shown, problem)
            self._stopped.wait(retry_s)
            retry_s = min(2 * retry_s, LAST_RETRY_S)

    def _send_all(self) -> str | None:
        """Send the unsent events in order, and return the status that stopped this, if any.

        An event that is refused for its content does not hold back the others.
        """
        after, headers = 0, {"Content-Type": "application/json", "User-Agent": "sportlens"}
        # A redirected POST would become a GET, and would then count as delivered.
        with httpx2.Client(headers=headers, timeout=TIMEOUT_S, follow_redirects=False) as client:
            while events := self._store.unsent_events(after):
                for event in events:
                    if self._retry_times.get(after := event["id"], 0) > time.monotonic():
                        continue
                    # Streaming leaves the answer's body unread, however large it is.
                    with client.stream("POST", self._url, content=json.dumps(event)) as response:
                        status = response.status_code
                    if response.is_success:
                        self._store.mark_sent(event)
                        self._retry_times.pop(event["id"], None)
                    elif status in REFUSALS:
                        if event["id"] not in self._retry_times:
                            log.warning("The webhook refused event %d (%d)", event["id"], status)
                        self._retry_times[event["id"]] = time.monotonic() + LAST_RETRY_S
                    else:
                        return f"status {status}"
        return None
