"""The routes of the search page."""

import base64
import json
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import quote

import numpy as np
from fastapi import APIRouter, Query, UploadFile
from fastapi.responses import Response
from pydantic import Field, model_validator

from sportlens.catalogue import queries
from sportlens.catalogue.archive import Archive
from sportlens.catalogue.database import Catalogue
from sportlens.catalogue.entries import Entry
from sportlens.catalogue.results import Hit
from sportlens.catalogue.searching import find
from sportlens.catalogue.served import ServedArchive
from sportlens.catalogue.shots import WIDTH, packed, thumbnail_of, unpacked
from sportlens.core.errors import DataError, UnreadableError, UsageError
from sportlens.core.settings import Settings
from sportlens.media.images import read_image, to_jpeg
from sportlens.media.playback import Playback
from sportlens.outputs.footage_facts import PHOTO_S
from sportlens.segments.segment import Segment
from sportlens.web.video_api import ExportSettings, Number, exported, video_routes

PHOTO_SIDE = 1600
HIT_KEYS = ("path", "start_s", "end_s", "score", "label", "time_s", "place", "problem")
PICTURE = rf"^([A-Za-z0-9_-]{{{WIDTH * 4 // 3}}})?$"  # its features, a byte each, in Base64

Seconds = Annotated[float, Field(ge=0, le=1e7)]


class Chosen(Settings):
    file: Annotated[int, Field(ge=0, lt=2**63)]
    start_s: Seconds | None
    end_s: Seconds | None
    name: Annotated[str, Field(max_length=2 * queries.MOST_LETTERS, pattern=r"^\P{Cc}*$")]
    score: float

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        if self.end_s is not None and self.end_s <= (self.start_s or 0):
            raise ValueError("a span must end after it starts")
        return self


class SearchExport(ExportSettings):
    hits: list[Chosen]


class Selected(Settings):
    """The page knows a selected file by its digest, which holds wherever the file is moved."""

    digest: str
    path: Any
    """Of several copies, this one is named. It may hold bytes that are no text."""


def search_routes(served: ServedArchive, playback: Playback) -> list[APIRouter]:
    def path_of(file: int) -> Path:
        entry, path = _indexed(served.catalogue, file)
        return Path(entry.checked_path(path, is_thorough=False))

    routes = APIRouter(prefix="/api")

    @routes.get("/archive")
    def overview() -> Response:
        """Give the hours and the photos of each sport, and the folders."""
        version, archive = served.version(), served.archive()
        sports = [{"label": name, "seconds": s, "photos": n} for name, s, n in archive.by_sport()]
        return _json({"sports": sports, "folders": archive.folders.choices(), "version": version})

    @routes.get("/archive/version")
    def version() -> str:
        """Give a text that changes whenever the index does."""
        return served.version()

    @routes.get("/search")
    def search(
        words: str = "",
        like: Annotated[str, Query(pattern=r"^([0-9]{1,18}-[0-9]{1,9})?$")] = "",
        picture: Annotated[str, Query(pattern=PICTURE)] = "",
        sport: str = "",
        folder: str = "",
        limit: Annotated[int, Query(ge=1, le=1000)] = 60,
    ) -> Response:
        """Search by `words`, `like` a result's `FILE-SHOT`, or by an uploaded `picture`.

        With none of them, list stretches.
        """
        archive, query = served.archive(), _query(served.catalogue, words, like, picture)
        hits = find(archive, query, [sport] if sport else [], folder, limit)
        response = _json([_described(hit, archive) for hit in hits])
        if query and query.note:
            response.headers["Sportlens-Note"] = quote(query.note)
        return response

    @routes.post("/pictures")
    def upload(file: UploadFile) -> dict[str, str]:
        """Give what `search` takes as its `picture`, and a thumbnail. Nothing is stored."""
        try:
            image = read_image(file.file.read())
        except UnreadableError as error:
            raise UsageError(f"{file.filename}: {error.cause}") from None
        steps = packed(queries.features_of(image)[None])["steps"]
        return {
            "picture": base64.urlsafe_b64encode(steps.tobytes()).decode(),
            "thumbnail": f"data:image/jpeg;base64,{base64.b64encode(thumbnail_of(image)).decode()}",
        }

    @routes.get("/thumbnails/{file}-{shot}.jpg", response_class=Response)
    def thumbnail(file: Number, shot: Number) -> Response:
        if not (jpeg := served.catalogue.thumbnail(file, shot)):
            raise DataError("that shot is no longer in the index")
        return Response(jpeg, media_type="image/jpeg")

    @routes.get("/photos/{file}.jpg", response_class=Response)
    def photo(file: Number) -> Response:
        (image := read_image(path_of(file))).thumbnail((PHOTO_SIDE, PHOTO_SIDE))
        return Response(to_jpeg(image), media_type="image/jpeg")

    return [routes, _selection_routes(served.catalogue), video_routes(path_of, playback)]


def _selection_routes(catalogue: Catalogue) -> APIRouter:
    routes = APIRouter(prefix="/api")

    @routes.post("/selection")
    def locate(selected: list[Selected]) -> Response:
        """Say where each selected file is now, and whether it can be exported."""

        def located(each: Selected) -> dict[str, object]:
            if not (entry := catalogue.entry_with(each.digest)):
                return {"problem": "unindexed"}
            file, problem = entry.locate(lambda path: path == each.path, is_thorough=True)
            if problem and file.is_gone:
                return {"problem": "unindexed"}
            return {"file": file.number, "path": file.path, "problem": problem}

        return _json(list(map(located, selected)))

    @routes.post("/export", response_class=Response)
    def export(wanted: SearchExport) -> Response:
        def segment(chosen: Chosen) -> Segment:
            entry, path = _indexed(catalogue, chosen.file)
            # A table may list files on a drive that is not mounted, as it needs no footage.
            if wanted.form != "csv" or entry.locate(path.__eq__)[1] != "missing":
                path = entry.checked_path(path)
            span = chosen.start_s or 0, PHOTO_S if chosen.end_s is None else chosen.end_s
            return Segment(path, *span, chosen.name or "unknown", chosen.score)

        return exported(list(map(segment, wanted.hits)), wanted, as_listed=True)

    return routes


def _indexed(catalogue: Catalogue, file: int) -> tuple[Entry, str]:
    """Give the entry of a file's number, and the path at which that file was indexed."""
    entry = catalogue.entry_of(file)
    if not entry or not (paths := [each.path for each in entry.files if each.number == file]):
        raise DataError("that file is no longer in the index")
    return entry, paths[0]


def _query(catalogue: Catalogue, words: str, like: str, picture: str) -> queries.Query | None:
    if picture:
        steps = np.frombuffer(base64.urlsafe_b64decode(picture), np.int8)
        if not steps.any():
            raise UsageError("that is no picture's features")
        return queries.of_features(steps.astype(np.float32))
    if like:
        file, shot = map(int, like.split("-"))
        content = catalogue.value("SELECT content FROM files WHERE id = ?", file)
        if (vectors := catalogue.vectors([content]).get(content)) is None or shot >= len(vectors):
            raise DataError("that shot is no longer in the index")
        return queries.of_features(unpacked(vectors[shot:][:1])[0])
    return queries.of_words(words) if words.strip() else None


def _described(hit: Hit, archive: Archive) -> dict[str, object]:
    assert hit.entry
    length_s = archive.lengths_s.get(hit.entry.content)
    whole_file = {"digest": hit.entry.digest, "duration_s": length_s and round(length_s, 3)}
    return {key: getattr(hit, key) for key in HIT_KEYS} | whole_file


def _json(value: object) -> Response:
    """A file's name may hold bytes that are no text, which only escaped JSON can carry."""
    return Response(json.dumps(value), media_type="application/json")
