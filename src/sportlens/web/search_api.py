"""The routes of the search page."""

import json
import os
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import Field

from sportlens.catalogue import queries
from sportlens.catalogue.archive import Archive
from sportlens.catalogue.database import Catalogue
from sportlens.catalogue.results import Hit
from sportlens.catalogue.searching import find
from sportlens.catalogue.shots import VECTOR, unpacked
from sportlens.core.errors import DataError, SportlensError
from sportlens.core.settings import Settings
from sportlens.media.images import read_image, to_jpeg
from sportlens.media.playback import Playback
from sportlens.web.video_api import ExportSettings, Number, exported, video_routes

PHOTO_SIDE = 1600
MOST_FOLDERS = 200
NO_VECTORS = np.zeros(0, VECTOR)

Seconds = Annotated[float, Field(ge=0, le=1e7)]


class Chosen(Settings):
    file: Annotated[int, Field(ge=0, lt=2**63)]
    start_s: Seconds | None
    end_s: Seconds | None
    name: Annotated[str, Field(max_length=200, pattern=r"^\P{Cc}*$")]
    score: float


class Export(ExportSettings):
    hits: list[Chosen]


class _Current:
    """Holds the archive in memory, and reads it anew once an `index` has changed it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._lock = catalogue, threading.Lock()
        self._version: int | None = None
        self._archive: Archive | None = None

    def archive(self) -> Archive:
        with self._lock:
            version = self._catalogue.value("PRAGMA data_version")
            if not self._archive or version != self._version:
                self._archive = None  # Two of them might not fit in memory.
                self._version, self._archive = (
                    version,
                    Archive(self._catalogue, keeps_features=True),
                )
            return self._archive

    def warm_up(self) -> None:
        with suppress(SportlensError):  # The first search meets the same failure, and shows it.
            if (archive := self.archive()).entries:
                queries.of_words("sport")
                archive.load_features()


def search_routes(catalogue: Catalogue, playback: Playback) -> list[APIRouter]:
    routes, current = APIRouter(prefix="/api"), _Current(catalogue)
    threading.Thread(target=current.warm_up, daemon=True).start()

    def path_of(file: int) -> Path:
        if not (path := catalogue.path_of(file)):
            raise DataError("that file is no longer in the index")
        return Path(path)

    @routes.get("/archive")
    def overview() -> Response:
        """Give the hours and the photos of each sport, and the folders."""
        archive = current.archive()
        sports = [{"label": name, "seconds": s, "photos": n} for name, s, n in archive.by_sport()]
        return _json({"sports": sports, "folders": _folders(archive)})

    @routes.get("/search")
    def search(
        words: str = "",
        like: Annotated[str, Query(pattern=r"^(\d{1,18}-\d{1,9})?$")] = "",
        sport: str = "",
        folder: str = "",
        limit: Annotated[int, Query(ge=1, le=1000)] = 60,
    ) -> Response:
        """Search by `words`, or `like` a result's `FILE-SHOT`. With neither, list stretches."""
        archive, query = current.archive(), queries.of_words(words) if words.strip() else None
        if like:
            file, shot = map(int, like.split("-"))
            content = catalogue.value("SELECT content FROM files WHERE id = ?", file)
            if not len(
                own := unpacked(catalogue.vectors([content]).get(content, NO_VECTORS)[shot:][:1])
            ):
                raise DataError("that shot is no longer in the index")
            query = queries.of_features(own[0])
        prefix = folder and os.path.join(folder, "")  # noqa: PTH118  (It adds the separator.)
        hits = find(archive, query, [sport] if sport else [], prefix, limit)
        return _json([vars(hit) for hit in hits])

    @routes.get("/thumbnails/{file}-{shot}.jpg", response_class=Response)
    def thumbnail(file: Number, shot: Number) -> Response:
        if not (jpeg := catalogue.thumbnail(file, shot)):
            raise DataError("that shot is no longer in the index")
        return Response(jpeg, media_type="image/jpeg")

    @routes.get("/photos/{file}.jpg", response_class=Response)
    def photo(file: Number) -> Response:
        (image := read_image(path_of(file))).thumbnail((PHOTO_SIDE, PHOTO_SIDE))
        return Response(to_jpeg(image), media_type="image/jpeg")

    @routes.post("/export", response_class=Response)
    def export(wanted: Export) -> Response:
        hits = (
            Hit(str(path_of(h.file)), h.start_s, h.end_s, h.score, h.name, None)
            for h in wanted.hits
        )
        return exported([hit.as_segment() for hit in hits], wanted)

    return [routes, video_routes(path_of, playback)]


def _folders(archive: Archive) -> list[str]:
    """List the folders that hold some but not all of the files, the uppermost first."""
    own = Counter(
        path.rpartition(os.sep)[0] for entry in archive.entries for _, path in entry.files
    )
    counts: Counter[Path] = Counter()
    for name, count in own.items():
        counts.update(dict.fromkeys([Path(name), *Path(name).parents], count))
    parts = [folder for folder, count in counts.items() if count < own.total()]
    return sorted(map(str, sorted(parts, key=lambda folder: len(folder.parts))[:MOST_FOLDERS]))


def _json(value: object) -> Response:
    """A file's name may hold bytes that are no text, which only escaped JSON can carry."""
    return Response(json.dumps(value), media_type="application/json")
