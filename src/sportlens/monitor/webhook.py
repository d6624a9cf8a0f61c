"""Sending the store's unsent events to the user's own system, each at least once."""

import base64
import json
import threading
import time
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote, urlsplit

from sportlens.core.errors import SportlensError, UsageError
from sportlens.core.messages import log
from sportlens.core.urls import redacted
from sportlens.store.records import Event, Store

TIMEOUT_S = 10
REFUSALS = (400, 409, 413, 422)  # of one event, for its content
FIRST_RETRY_S, LAST_RETRY_S = 0.5, 30.0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would become a GET, and count as delivered."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Webhook(threading.Thread):
    def __init__(self, url: str, store: Store) -> None:
        super().__init__(name="sportlens webhook", daemon=True)
        self._store, self._shown = store, redacted(url)
        self._headers = {"Content-Type": "application/json", "User-Agent": "sportlens"}
        try:
            parts = urlsplit(url)
            login, _, host = parts.netloc.rpartition("@")
            if not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise UsageError("the webhook's URL needs a host and a valid port") from None
        self._url = parts._replace(netloc=host).geturl()
        if login:
            self._headers["Authorization"] = (
                f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
            )
        self._refused: dict[int, float] = {}
        """When to try each such event again."""
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._wanted, self._stopped = threading.Event(), threading.Event()

    def wake(self) -> None:
        self._wanted.set()

    def close(self) -> None:
        """Try for a moment to send what is left. The rest goes at the next start."""
        self._stopped.set()
        self._wanted.set()
        self.join(2)

    def run(self) -> None:
        retry_s = FIRST_RETRY_S
        while True:
            is_last = self._stopped.is_set()
            self._wanted.clear()
            problem = self._send_all()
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
        """In order. An event that is refused for its content does not hold back the others."""
        after = 0
        try:
            while events := self._store.unsent_events(after):
                after = events[-1]["id"]
                for event in events:
                    if self._refused.get(event["id"], 0) > time.monotonic():
                        continue
                    if (status := self._post(event)) < 300:
                        self._store.mark_sent(event)
                        self._refused.pop(event["id"], None)
                    elif status in REFUSALS:
                        if event["id"] not in self._refused:
                            log.warning("The webhook refused event %d (%d)", event["id"], status)
                        self._refused[event["id"]] = time.monotonic() + LAST_RETRY_S
                    else:
                        return f"status {status}"
        except (OSError, HTTPException, ValueError, SportlensError) as error:
            cause = getattr(error, "reason", error)  # its text may quote the URL
            return getattr(cause, "strerror", None) or type(cause).__name__
        return None

    def _post(self, event: Event) -> int:
        request = urllib.request.Request(self._url, json.dumps(event).encode(), self._headers)
        try:
            with self._opener.open(request, timeout=TIMEOUT_S) as response:
                return int(response.status)
        except urllib.error.HTTPError as error:
            with error:
                return error.code
