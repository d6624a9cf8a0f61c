"""The routes of the review page."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import Response
from pydantic_core import to_json

from sportlens.core.cache import digest
from sportlens.core.errors import UsageError
from sportlens.core.messages import quiet
from sportlens.core.settings import Settings
from sportlens.core.storage import Scratch
from sportlens.data.samples import AROUND_MOMENT_S
from sportlens.matches.actors import with_actors
from sportlens.model.vocabulary import built_in
from sportlens.outputs.choosing import whole_rallies
from sportlens.outputs.teaching import ReelStyle
from sportlens.segments.segment import Segment
from sportlens.tagging.session import Session
from sportlens.tagging.tags import LABEL, Change, Id, Tag
from sportlens.tagging.worker import Worker
from sportlens.web.app import download
from sportlens.web.review_match import filmed, following_of, match_of, report_of, summary_of
from sportlens.web.video_api import ExportSettings, Number, exported

LEAST_PAD_S = 0.05  # With none, a moment would have no frame to show.


class Choice(Settings):
    ids: list[Id]
    """The chosen tags and proposals."""


class ReviewExport(ExportSettings, Choice):
    speed: float = 1
    view: Literal["whole", "zoom", "portrait"] = "whole"
    names: bool = False


def video_at(session: Session, number: int) -> str:
    if number >= len(session.videos):
        raise HTTPException(404, "there is no such video")
    return list(session.videos)[number]


def review_routes(session: Session, worker: Worker) -> APIRouter:
    routes = APIRouter(prefix="/api")

    def answer(version: int | None) -> Response:
        status = asdict(worker.status)
        content = to_json(session.state(version) | {"status": status})
        return Response(content, media_type="application/json")

    @routes.get("/review")
    def review() -> Response:
        """Give what stays the same: the table's name, the videos, and the built-in sports.

        `key` tells tables of one name apart, so that waiting changes never reach another.
        """
        videos = [{"name": name, "duration_s": length} for name, length in session.lengths.items()]
        found = {"table": session.path.name, "videos": videos, "sports": built_in().names}
        found["key"] = digest(str(session.path.resolve()))[:16]
        return Response(json.dumps(found), media_type="application/json")

    @routes.get("/state")
    def state(version: int | None = None) -> Response:
        """Give the tags and the open proposals, unless `version` is still the latest."""
        return answer(version)

    @routes.post("/changes")
    def change(change: Change) -> Response:
        session.apply(change)
        worker.wake(is_edited=bool(change.edits))
        return answer(None)

    @routes.post("/learn")
    def learn() -> Response:
        worker.learn()
        return answer(None)

    @routes.get("/videos/{number}/athletes")
    def athletes(number: Number, time: Annotated[float, Query(ge=0, le=1e7)]) -> list[Any]:
        return worker.athletes(video_at(session, number), time)

    @routes.get("/summary")
    def summary() -> dict[str, Any]:
        return summary_of(session)

    @routes.get("/stroke")
    def stroke(id: Id) -> dict[str, Any]:
        """Give a tag's or a proposal's clip and skeleton, to be played beside another."""
        return filmed(session, id)

    @routes.post("/report", response_class=Response)
    def report(wanted: Choice) -> Response:
        """Give the report of all the user's tags, and of the proposals among `ids`."""
        found = report_of(session, _with_chosen_proposals(session, wanted.ids))

        def write(file: IO[bytes]) -> None:
            with Scratch() as folder, quiet():
                found.write(folder / "report.html")
                file.write((folder / "report.html").read_bytes())

        return download(write, "sportlens.html")

    @routes.post("/export", response_class=Response)
    def export(wanted: ReviewExport) -> Response:
        ids, places = set(wanted.ids), {name: n for n, name in enumerate(session.videos)}
        tags = _with_chosen_proposals(session, wanted.ids)
        tags.sort(key=lambda tag: (places[tag.video], tag.start))
        zoom, following = wanted.view != "whole" and wanted.form == "mp4", following_of(session)
        segments: Sequence[Segment]
        if session.kind == "moments":
            match, tags = match_of(session, tags)
            strokes = with_actors(match.strokes, following) if zoom else match.strokes
            # The padding counts from the moment itself, so a moment gets no length of its own.
            reach_s = AROUND_MOMENT_S if wanted.form == "csv" else 0
            segments = [
                replace(s, start_s=max(s.time_s - reach_s, 0), end_s=s.time_s + reach_s)
                for s in strokes
            ]
            pad_s = max(1 if wanted.pad is None else wanted.pad, LEAST_PAD_S)
            wanted = wanted.model_copy(update={"pad": pad_s})
        else:
            segments = [_span(session.videos[tag.video], tag) for tag in tags]
        chosen = [segment for segment, tag in zip(segments, tags, strict=True) if tag.id in ids]
        named = chosen if wanted.names else []
        style = ReelStyle(wanted.speed, zoom, wanted.view == "portrait", named, following)
        if wanted.no_dead_time and session.kind != "sports":
            chosen = whole_rallies(chosen, segments)
        return exported(chosen, wanted, style)

    return routes


def _with_chosen_proposals(session: Session, chosen: list[str]) -> list[Tag]:
    ids = set(chosen)
    tags = [tag for tag in session.tags_and_proposals() if tag.score is None or tag.id in ids]
    if ids - {tag.id for tag in tags}:
        raise UsageError("some of the chosen tags have just changed, so choose them again")
    return tags


def _span(path: Path, tag: Tag) -> Segment:
    label, score = tag.values.get(LABEL), 1 if tag.score is None else tag.score
    return Segment(str(path), tag.start, tag.until, None if label == "unknown" else label, score)
