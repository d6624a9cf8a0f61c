"""The routes of the review page."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import Response
from pydantic_core import to_json

from sportlens.core.cache import digest
from sportlens.core.errors import UsageError
from sportlens.data.samples import AROUND_MOMENT_S, PLAYER
from sportlens.model.vocabulary import built_in
from sportlens.outputs.choosing import whole_rallies
from sportlens.segments.segment import MomentSegment, Segment
from sportlens.tagging.session import Session
from sportlens.tagging.tags import LABEL, Change, Id, Tag
from sportlens.tagging.worker import Worker
from sportlens.web.video_api import ExportSettings, Number, exported

LEAST_PAD_S = 0.05  # With none, a moment would have no frame to show.


class Export(ExportSettings):
    ids: list[Id]
    """The chosen tags and proposals."""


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

    @routes.post("/export", response_class=Response)
    def export(wanted: Export) -> Response:
        ids, places = set(wanted.ids), {name: n for n, name in enumerate(session.videos)}
        tags = [t for t in session.tags_and_proposals() if t.score is None or t.id in ids]
        if ids - {tag.id for tag in tags}:
            raise UsageError("some of the chosen tags have just changed, so choose them again")
        tags.sort(key=lambda tag: (places[tag.video], tag.start))
        # The padding counts from the moment itself, so a moment gets no length of its own.
        reach_s = AROUND_MOMENT_S if wanted.form == "csv" else 0
        segments = [_segment(session.videos[tag.video], tag, reach_s) for tag in tags]
        chosen = [segment for segment, tag in zip(segments, tags, strict=True) if tag.id in ids]
        if session.kind == "moments":
            pad_s = max(1 if wanted.pad is None else wanted.pad, LEAST_PAD_S)
            wanted = wanted.model_copy(update={"pad": pad_s})
        if wanted.no_dead_time and session.kind != "sports":
            chosen = whole_rallies(chosen, segments)
        return exported(chosen, wanted)

    return routes


def _segment(path: Path, tag: Tag, reach_s: float) -> Segment:
    tags, score = dict(tag.values), 1 if tag.score is None else tag.score
    label = tags.pop(LABEL, None)
    if tag.end is not None:
        return Segment(str(path), tag.start, tag.end, None if label == "unknown" else label, score)
    span = max(tag.start - reach_s, 0), tag.start + reach_s
    return MomentSegment(
        str(path), *span, label, score, tag.start, tags.pop(PLAYER, None), tags, []
    )
