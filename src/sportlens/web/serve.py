"""`sportlens.serve`."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sportlens.catalogue.database import Catalogue
from sportlens.catalogue.served import ServedArchive
from sportlens.core.options import DEFAULT_PORT, DEFAULT_STORE, PathLike
from sportlens.media.playback import Playback
from sportlens.model.base import Model
from sportlens.model.loading import ModelSource, as_model
from sportlens.store.records import Store
from sportlens.web.app import make_app
from sportlens.web.listening import checked_token, listen
from sportlens.web.monitor_api import monitor_routes
from sportlens.web.search_api import search_routes


def serve(
    model: ModelSource | Callable[[], Model] = None,
    *,
    store: PathLike = DEFAULT_STORE,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    token: str | None = None,
) -> None:
    """Serve the API and the pages until the process is stopped.

    Args:
        model: The model that classifies uploads, its folder or its Hugging Face name. None takes
            the built-in sports. A function that returns a model is called once `host` and `token`
            have been checked.
        store: The folder that `watch` or `index` writes, whose streams or archive are shown.
        host: The address to listen on. Any address but loopback needs a token.
        port: The port to listen on. 0 takes a free one.
        token: A secret that every request for data must carry, as `Authorization: Bearer TOKEN`.
            None takes it from the variable SPORTLENS_TOKEN, if that is set.

    Example:
        sportlens.serve("model", store="sportlens-store", port=8080)
    """
    token = checked_token(host, token)
    model = as_model(model() if callable(model) else model)
    with (
        closing(Store(Path(store))) as opened,
        closing(Catalogue(Path(store))) as catalogue,
        closing(ServedArchive(catalogue)) as served,
        closing(Playback()) as playback,
    ):
        routes = [monitor_routes(model, opened), *search_routes(served, playback)]
        app = make_app({"/": "wall.html", "/search": "search.html"}, routes, token)
        listen(app, host, port, f"Serving {store}", lambda _: served.warm_up())
