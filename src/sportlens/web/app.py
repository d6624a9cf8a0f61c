"""Puts pages and routes together behind the guard."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from importlib.metadata import version
from importlib.resources import files
from typing import IO, Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response, StreamingResponse

from sportlens.core.errors import DataError, SportlensError, UsageError
from sportlens.web.guard import Guard

TELEMETRY = ("tracing", "metrics", "logs", "operation_spans", "auto_configure")
KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript"}


def make_app(pages: Mapping[str, str], routes: Iterable[APIRouter], token: str | None) -> FastAPI:
    """`pages` gives the HTML file for each address. Every script and style sheet is served too."""
    switched_off: Any = dict.fromkeys(TELEMETRY, False)
    app = FastAPI(
        title="sportlens",
        version=version("sportlens"),
        docs_url=None,  # The two documentation pages would load scripts from other sites.
        redoc_url=None,
        telemetry=switched_off,
    )
    names = (file.name for file in (files(__package__) / "page").iterdir())
    served = {f"/{name}": name for name in names if name.endswith((".js", ".css"))} | dict(pages)
    app.add_middleware(Guard, token=token, pages=served)
    for address, name in served.items():
        app.get(address, include_in_schema=False)(_page_file(name))
    for each in routes:
        app.include_router(each)

    @app.exception_handler(SportlensError)
    def explain(_: Request, error: SportlensError) -> Response:
        status = (
            404 if isinstance(error, DataError) else 422 if isinstance(error, UsageError) else 503
        )
        return _refusal(str(error), status)

    @app.exception_handler(CancelledError)
    def give_up(_: Request, _error: CancelledError) -> Response:
        return _refusal("the server is stopping", 503)

    @app.exception_handler(RequestValidationError)
    def refuse(_: Request, error: RequestValidationError) -> Response:
        """Leave out the input, which may be something that JSON cannot hold, such as NaN."""
        problems = [{key: each[key] for key in ("type", "loc", "msg")} for each in error.errors()]
        return _refusal(problems, 422)

    return app


def _refusal(detail: object, status: int) -> Response:
    return Response(json.dumps({"detail": detail}), status, media_type="application/json")


def _page_file(name: str) -> Callable[[], Response]:
    content = (files(__package__) / "page" / name).read_bytes()
    return lambda: Response(content, media_type=KINDS[name.rpartition(".")[2]])


def download(write: Callable[[IO[bytes]], None], name: str) -> Response:
    """Send a file that may be too large for memory."""
    file = tempfile.TemporaryFile()  # noqa: SIM115  (The response closes it once it is sent.)
    try:
        write(file)
    except BaseException:
        file.close()
        raise

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(2**20), b"")

    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    kind = "application/zip" if name.endswith(".zip") else "application/octet-stream"
    return StreamingResponse(chunks(), media_type=kind, headers=headers)
