"""The HTTP API and the page. It reads the store that `watch` writes."""

import mimetypes
import tempfile
import threading
from collections.abc import Callable, Iterator
from importlib.metadata import version
from importlib.resources import files
from typing import IO, Annotated, Any

from fastapi import FastAPI, HTTPException, Path, Query, Request, UploadFile
from fastapi.responses import JSONResponse, Response, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field

from sportlens.copies.evidence import write_corrections, write_evidence
from sportlens.core.errors import DataError, SportlensError, UnreadableError
from sportlens.core.settings import Settings
from sportlens.model.predictor import Model
from sportlens.store.records import LAST_ID, Event, Store
from sportlens.web.guard import PAGE_FILES, Guard
from sportlens.web.metrics import StoreCollector

Id = Annotated[int, Path(ge=0, le=LAST_ID)]
Limit = Annotated[int, Query(ge=1, le=1000)]
TELEMETRY = ("tracing", "metrics", "logs", "operation_spans", "auto_configure")


class Correction(Settings):
    label: str | None = Field(max_length=100, pattern=r"^[^\x00-\x1f]*$")
    """The right label. Null or an empty string takes the correction back."""


def make_app(model: Model, store: Store, token: str | None) -> FastAPI:
    switched_off: Any = dict.fromkeys(TELEMETRY, False)
    app = FastAPI(
        title="sportlens",
        version=version("sportlens"),
        docs_url=None,  # The two documentation pages would load scripts from other sites.
        redoc_url=None,
        telemetry=switched_off,
    )
    app.add_middleware(Guard, token=token)
    one_prediction = threading.Lock()
    for address, name in PAGE_FILES.items():
        app.get(address, include_in_schema=False)(_page_file(name))

    @app.exception_handler(SportlensError)
    def explain(_: Request, error: SportlensError) -> Response:
        return JSONResponse({"detail": str(error)}, 404 if isinstance(error, DataError) else 503)

    @app.get("/health")
    def health() -> dict[str, Any]:
        states = [stream["state"] for stream in store.streams()]
        return {"status": "ok", "streams": {state: states.count(state) for state in set(states)}}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        return Response(generate_latest(StoreCollector(store)), media_type=CONTENT_TYPE_LATEST)

    @app.post("/api/predict")
    def predict(file: UploadFile) -> dict[str, Any]:
        """Classify an uploaded image or clip of up to 64 MiB."""
        # An error is returned, not raised, since a traceback would keep the upload in memory.
        with one_prediction:
            [p] = model.predict_each([file.file.read()])
        if isinstance(p, UnreadableError):
            raise HTTPException(422, f"{file.filename}: {p.cause}")
        answer = {"label": p.label, "score": p.score, "best": p.best, "scores": p.scores}
        return {"path": file.filename, **answer}

    @app.get("/api/classes")
    def classes() -> list[str]:
        return model.classes

    @app.get("/api/streams")
    def streams() -> list[dict[str, Any]]:
        return store.streams()

    @app.get("/api/events")
    def events(
        stream: str | None = None,
        event: str | None = None,
        after: Annotated[int | None, Query(ge=0, le=LAST_ID)] = None,
        before: Annotated[int, Query(ge=0, le=LAST_ID)] = LAST_ID,
        limit: Limit = 100,
    ) -> list[Event]:
        """List events, newest first. With `after`, list those that follow that id, oldest first."""
        return store.events(stream=stream, kind=event, after=after, before=before, limit=limit)

    @app.get("/api/events/{number}/evidence.zip", response_class=Response)
    def evidence(number: Id) -> Response:
        return _download(lambda file: write_evidence(store, number, file), f"match-{number}.zip")

    @app.get("/api/screenshots")
    def screenshots(stream: str, limit: Limit = 100) -> list[dict[str, Any]]:
        return store.screenshots(stream, limit)

    @app.get("/api/screenshots/{number}.jpg", response_class=Response)
    def picture(number: Id) -> Response:
        try:
            return Response(store.screenshot_path(number).read_bytes(), media_type="image/jpeg")
        except FileNotFoundError:
            raise HTTPException(404, "this screenshot is no longer kept") from None

    @app.put("/api/screenshots/{number}/correction")
    def correct(number: Id, correction: Correction) -> dict[str, Any]:
        store.correct(number, (correction.label or "").strip() or None)
        if not (row := store.screenshot(number)):
            raise HTTPException(404, "this screenshot is no longer kept")
        return row

    @app.get("/api/corrections.zip", response_class=Response)
    def corrections() -> Response:
        """Download the corrected screenshots as class folders, which `train` reads."""
        if not store.corrections():
            raise HTTPException(404, "no screenshot has been corrected yet")
        return _download(lambda file: write_corrections(store, file), "corrections.zip")

    return app


def _page_file(name: str) -> Callable[[], Response]:
    content = (files(__package__) / "page" / name).read_bytes()
    kind = "text/javascript" if name.endswith(".js") else mimetypes.guess_type(name)[0]
    return lambda: Response(content, media_type=kind)


def _download(write: Callable[[IO[bytes]], None], name: str) -> Response:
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
    return StreamingResponse(chunks(), media_type="application/zip", headers=headers)
