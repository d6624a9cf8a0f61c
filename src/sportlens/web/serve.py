"""`sportlens.serve`."""

import os
import re
import socket
from contextlib import closing
from pathlib import Path

import uvicorn

from sportlens.core.errors import OutputError, UsageError
from sportlens.core.messages import log
from sportlens.core.options import DEFAULT_PORT, DEFAULT_STORE, PathLike
from sportlens.model.predictor import ModelSource, as_model
from sportlens.store.records import Store
from sportlens.web.api import make_app
from sportlens.web.guard import is_loopback

MOST_CONNECTIONS = 256


def check_access(host: str, token: str | None) -> None:
    if token is None and not is_loopback(host):
        raise UsageError(f"other machines can reach {host!r}, so set SPORTLENS_TOKEN or --token")
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise UsageError("the token must be ASCII, with no spaces")


def serve(
    model: ModelSource = None,
    *,
    store: PathLike = DEFAULT_STORE,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    token: str | None = None,
) -> None:
    """Serve the API and the page until stopped. Any address but loopback needs a `token`."""
    token = os.environ.get("SPORTLENS_TOKEN") or None if token is None else token
    check_access(host, token)
    with closing(Store(Path(store))) as opened:
        app = make_app(as_model(model), opened, token)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            raise OutputError(f"cannot listen on {host}, port {port}: {error}") from error
        with listener:
            shown = f"[{host}]" if ":" in host else host
            log.info("Serving %s at http://%s:%d", store, shown, listener.getsockname()[1])
            settings = uvicorn.Config(
                app,
                log_level="error",
                access_log=False,
                server_header=False,
                limit_concurrency=MOST_CONNECTIONS,
                timeout_graceful_shutdown=3,
                ws="none",
            )
            uvicorn.Server(settings).run([listener])
