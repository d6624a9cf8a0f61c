"""The API that classifies uploads, and shows the store that `watch` writes."""

import threading
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Query, UploadFile
from fastapi.responses import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field

from sportlens.copies.evidence import write_corrections, write_evidence
from sportlens.core.errors import UnreadableError
from sportlens.core.parallel import thread_count
from sportlens.core.settings import Settings
from sportlens.model.base import Model
from sportlens.store.records import LAST_ID, Store, StoredEvent, iso_time
from sportlens.web.app import download
from sportlens.web.metrics import StoreCollector

Id = Annotated[int, Path(ge=0, le=LAST_ID)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class Correction(Settings):
    label: str | None = Field(max_length=100, pattern=r"^[^\x00-\x1f]*$")
    """The right label. Null or an empty string takes the correction back."""


class Dismissal(Settings):
    dismissed: bool = True


def monitor_routes(model: Model, store: Store) -> APIRouter:
    routes, free_cores = APIRouter(), threading.Semaphore(thread_count())

    @routes.get("/health")
    def health() -> dict[str, Any]:
        states = [stream["state"] for stream in store.streams()]
        return {"status": "ok", "streams": {state: states.count(state) for state in set(states)}}

    @routes.get("/metrics", response_class=Response)
    def metrics() -> Response:
        return Response(generate_latest(StoreCollector(store)), media_type=CONTENT_TYPE_LATEST)

    @routes.post("/api/predict")
    def predict(file: UploadFile) -> dict[str, Any]:
        """Classify an uploaded image or clip of up to 64 MiB."""
        # An error is returned, not raised, since a traceback would keep the upload in memory.
        with free_cores:
            [p] = model.predict_each([file.file.read()])
        if isinstance(p, UnreadableError):
            raise HTTPException(422, f"{file.filename}: {p.cause}")
        answer = {"label": p.label, "score": p.score, "best": p.best, "scores": p.scores}
        return {"path": file.filename, **answer}

    @routes.get("/api/classes")
    def classes() -> list[str]:
        return model.classes

    @routes.get("/api/streams")
    def streams() -> list[dict[str, Any]]:
        return store.streams()

    @routes.get("/api/list")
    def list_of_streams() -> dict[str, str | None]:
        """Say why `watch` refuses the latest change to its list of streams, or give null."""
        return {"problem": store.list_problem()}

    @routes.get("/api/events")
    def events(
        stream: str | None = None,
        event: str | None = None,
        after: Annotated[int | None, Query(ge=0, le=LAST_ID)] = None,
        before: Annotated[int, Query(ge=0, le=LAST_ID)] = LAST_ID,
        limit: Limit = 100,
    ) -> list[StoredEvent]:
        """List events, newest first. With `after`, list those that follow that id, oldest first."""
        return store.events(stream=stream, kind=event, after=after, before=before, limit=limit)

    @routes.get("/api/matches")
    def matches(limit: Limit = 100, dismissed: bool = False) -> list[StoredEvent]:
        """List the match events that are on the wall, or else the dismissed ones, newest first."""
        return store.matches(limit, dismissed=dismissed)

    @routes.put("/api/events/{number}/dismissed")
    def dismiss(number: Id, dismissal: Dismissal) -> Dismissal:
        """Take a match off the wall, or put it back. Its event and its evidence stay."""
        if not store.event(number):
            raise HTTPException(404, "there is no such event")
        store.dismiss(number, dismissed=dismissal.dismissed)
        return dismissal

    @routes.get("/api/events/{number}/evidence.zip", response_class=Response)
    def evidence(number: Id) -> Response:
        return download(lambda file: write_evidence(store, number, file), f"match-{number}.zip")

    @routes.get("/api/screenshots")
    def screenshots(stream: str, limit: Limit = 100) -> list[dict[str, Any]]:
        return store.screenshots(stream, limit)

    @routes.get("/api/screenshots/{number}.jpg", response_class=Response)
    def picture(number: Id) -> Response:
        try:
            return Response(store.screenshot_path(number).read_bytes(), media_type="image/jpeg")
        except FileNotFoundError:
            raise HTTPException(404, "this screenshot is no longer kept") from None

    @routes.get("/api/screenshots/{number}")
    def screenshot(number: Id) -> dict[str, Any]:
        if not (row := store.screenshot(number)):
            raise HTTPException(404, "this screenshot is no longer kept")
        return row

    @routes.put("/api/screenshots/{number}/correction")
    def correct(number: Id, correction: Correction) -> dict[str, Any]:
        store.correct(number, (correction.label or "").strip() or None)
        return screenshot(number)

    @routes.get("/api/corrections")
    def corrected() -> list[dict[str, Any]]:
        """List every corrected screenshot, newest first, also of streams that are gone."""
        return [row | {"time": iso_time(row["time"])} for row in reversed(store.corrections())]

    @routes.get("/api/corrections.zip", response_class=Response)
    def corrections() -> Response:
        """Download the corrected screenshots as class folders, which `train` reads."""
        if not store.corrections():
            raise HTTPException(404, "no screenshot has been corrected yet")
        return download(lambda file: write_corrections(store, file), "corrections.zip")

    return routes
