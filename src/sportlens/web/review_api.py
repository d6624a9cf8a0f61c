"""The routes of the review page."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import Response

from sportlens.core.errors import DataError
from sportlens.data.samples import AROUND_MOMENT_S, PLAYER
from sportlens.model.vocabulary import built_in
from sportlens.segments.segment import MomentSegment, Segment
from sportlens.tagging.desk import Desk
from sportlens.tagging.tags import LABEL, Change, Tag
from sportlens.tagging.worker import Worker
from sportlens.web.video_api import ExportSettings, Number, exported


class Export(ExportSettings):
    tags: list[Tag]


def video_at(desk: Desk, number: int) -> str:
    if number >= len(desk.videos):
        raise HTTPException(404, "there is no such video")
    return list(desk.videos)[number]


def review_routes(desk: Desk, worker: Worker) -> APIRouter:
    routes = APIRouter(prefix="/api")

    def answer(version: int | None) -> Response:
        status = asdict(worker.status)
        text = json.dumps(desk.state(version) | {"status": status}, default=vars)
        return Response(text, media_type="application/json")

    @routes.get("/review")
    def review() -> Response:
        """Give what stays the same: the table's name, the videos, and the built-in sports."""
        videos = [{"name": name, "duration_s": length} for name, length in desk.lengths.items()]
        found = {"table": desk.path.name, "videos": videos, "sports": built_in().names}
        return Response(json.dumps(found), media_type="application/json")

    @routes.get("/state")
    def state(version: int | None = None) -> Response:
        """Give the tags and the open proposals, unless `version` is still the latest."""
        return answer(version)

    @routes.post("/changes")
    def change(change: Change) -> Response:
        desk.apply(change)
        worker.wake(is_edited=bool(change.edits))
        return answer(None)

    @routes.post("/learn")
    def learn() -> Response:
        worker.learn()
        return answer(None)

    @routes.get("/videos/{number}/athletes")
    def athletes(number: Number, time: Annotated[float, Query(ge=0, le=1e7)]) -> list[Any]:
        return worker.athletes(video_at(desk, number), time)

    @routes.post("/export", response_class=Response)
    def export(wanted: Export) -> Response:
        if any(tag.video not in desk.videos for tag in wanted.tags):
            raise DataError("that video is not under review")
        return exported([_segment(desk.videos[tag.video], tag) for tag in wanted.tags], wanted)

    return routes


def _segment(path: Path, tag: Tag) -> Segment:
    tags, score = dict(tag.values), 1 if tag.score is None else tag.score
    label = tags.pop(LABEL, None)
    if tag.end is not None:
        return Segment(str(path), tag.start, tag.end, None if label == "unknown" else label, score)
    span = max(tag.start - AROUND_MOMENT_S, 0), tag.start + AROUND_MOMENT_S
    return MomentSegment(
        str(path), *span, label, score, tag.start, tags.pop(PLAYER, None), tags, []
    )
