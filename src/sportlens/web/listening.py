"""Runs an app on a port. Other machines are let in only with a token."""

import os
import re
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from sportlens.core.errors import OutputError, UsageError
from sportlens.core.messages import log
from sportlens.core.parallel import stopped_when
from sportlens.web.guard import is_loopback

MOST_CONNECTIONS = 256


def checked_token(host: str, token: str | None) -> str | None:
    token = os.environ.get("SPORTLENS_TOKEN") or None if token is None else token
    if token is None and not is_loopback(host):
        raise UsageError(f"other machines can reach {host!r}, so set SPORTLENS_TOKEN or --token")
    if token is not None and not re.fullmatch(r"[!-~]{1,4096}", token):
        raise UsageError("the token must be ASCII, with no spaces")
    return token


def listen(
    app: FastAPI, host: str, port: int, doing: str, ready: Callable[[str], object] = lambda _: None
) -> None:
    """Serve until the process is stopped. `ready` is told the page's address."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
        # Without this, an answer's body waits 40 ms for its headers to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except (OSError, OverflowError) as error:
        raise OutputError(f"cannot listen on {host}, port {port}: {error}") from error
    with listener:
        shown = f"[{host}]" if ":" in host else host
        address = f"http://{shown}:{listener.getsockname()[1]}"

        async def stoppable(scope: Scope, receive: Receive, send: Send) -> None:
            with stopped_when(lambda: server.should_exit):
                await app(scope, receive, send)

        settings = uvicorn.Config(
            stoppable,
            log_level="error",
            access_log=False,
            server_header=False,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=3,
            ws="none",
        )
        server = uvicorn.Server(settings)
        with server.capture_signals():  # A stop may come as soon as the address is shown.
            log.info("%s at %s", doing, address)
            ready(address)
            server.run([listener])
