"""`sportlens.serve`."""

import os
import re
import socket
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import uvicorn

from sportlens.core.errors import OutputError, UsageError
from sportlens.core.messages import log
from sportlens.core.options import DEFAULT_PORT, DEFAULT_STORE, PathLike
from sportlens.model.predictor import Model, ModelSource, as_model
from sportlens.store.records import Store
from sportlens.web.api import make_app
from sportlens.web.guard import is_loopback

MOST_CONNECTIONS = 256


def serve(
    model: ModelSource | Callable[[], Model] = None,
    *,
    store: PathLike = DEFAULT_STORE,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    token: str | None = None,
) -> None:
    """Serve the API and the page until the process is stopped.

    Args:
        model: The model that classifies uploads, its folder or its Hugging Face name. None takes
            the built-in sports. A function that returns a model is called once `host` and `token`
            have been checked.
        store: The folder that `watch` writes, whose streams and events are shown.
        host: The address to listen on. Any address but loopback needs a token.
        port: The port to listen on. 0 takes a free one.
        token: A secret that every request for data must carry, as `Authorization: Bearer TOKEN`.
            None takes it from the variable SPORTLENS_TOKEN, if that is set.

    Example:
        sportlens.serve("model", store="sportlens-store", port=8080)
    """
    token = os.environ.get("SPORTLENS_TOKEN") or None if token is None else token
    if token is None and not is_loopback(host):
        raise UsageError(f"other machines can reach {host!r}, so set SPORTLENS_TOKEN or --token")
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise UsageError("the token must be ASCII, with no spaces")
    model = as_model(model() if callable(model) else model)
    with closing(Store(Path(store))) as opened:
        app = make_app(model, opened, token)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family)
            # Without this, an answer's body waits 40 ms for its headers to be acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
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
