"""The routes that play videos in a page, and that export a choice of segments."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Annotated, Literal

import fastapi
from fastapi import APIRouter
from fastapi.responses import FileResponse, Response
from pydantic import Field

from sportlens.core.errors import DataError
from sportlens.core.settings import Settings
from sportlens.core.storage import Scratch
from sportlens.media.playback import Playable, Playback
from sportlens.outputs.choosing import Passage, passages
from sportlens.outputs.editors import edit_text
from sportlens.outputs.reels import join_passages
from sportlens.outputs.teaching import ReelStyle
from sportlens.outputs.writers import csv_text
from sportlens.segments.segment import Segment
from sportlens.web.app import download

Number = Annotated[int, fastapi.Path(ge=0, lt=2**63)]


class ExportSettings(Settings):
    form: Literal["mp4", "csv", "otio", "edl", "fcpxml"]
    pad: float | None = Field(default=None, ge=0, le=3600)
    no_dead_time: bool = False


def video_routes(path_of: Callable[[int], Path], playback: Playback) -> APIRouter:
    """A video is asked for by its number, so no client can name a file."""
    routes = APIRouter(prefix="/api/videos/{number}")

    @routes.get("")
    def about(number: Number) -> Playable:
        return playback.about(path_of(number))

    @routes.get("/file.mp4", response_class=Response)
    def file(number: Number) -> Response:
        if not playback.about(path := path_of(number)).is_plain:
            raise DataError("this video is played in pieces")
        return FileResponse(path, media_type="video/mp4")

    @routes.get("/pieces/{piece}.mp4", response_class=Response)
    def pieces(number: Number, piece: Number) -> Response:
        return Response(playback.piece(path_of(number), piece), media_type="video/mp4")

    return routes


def exported(
    segments: Sequence[Segment],
    settings: ExportSettings,
    style: ReelStyle | None = None,
    *,
    as_listed: bool = False,
) -> Response:
    """With `as_listed`, a reel with no padding plays each segment whole, even if two overlap."""
    form, pad_s, no_dead_time = settings.form, settings.pad, settings.no_dead_time
    if not any(segment.label for segment in segments):
        raise DataError("nothing is chosen")

    def write(file: IO[bytes]) -> None:
        if form != "mp4":
            edit = form != "csv" and edit_text(segments, form, pad_s, no_dead_time=no_dead_time)
            file.write((edit or csv_text(segments)).encode(errors="replace"))
            return
        if as_listed and pad_s is None and not no_dead_time:
            chosen = [Passage(s.path, s.start_s, s.end_s, s.label or "") for s in segments]
        else:
            by_player = bool(style and style.zoom and not no_dead_time)
            chosen = passages(segments, pad_s, no_dead_time=no_dead_time, by_player=by_player)
        with Scratch() as folder:
            join_passages(chosen, folder / "reel.mp4", style)
            with (folder / "reel.mp4").open("rb") as reel:
                shutil.copyfileobj(reel, file)

    return download(write, f"sportlens.{form}")
