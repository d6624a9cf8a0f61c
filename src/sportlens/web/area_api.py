"""The review page's routes for the playing area. Corners are in shares of the picture."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter
from pydantic import Field

from sportlens.athletes.areas import MOST_CORNERS, checked_area
from sportlens.core.settings import Settings
from sportlens.media.video import open_video
from sportlens.tagging.session import Session
from sportlens.tagging.worker import Worker
from sportlens.web.review_api import video_at
from sportlens.web.video_api import Number

Share = Annotated[float, Field(ge=-0.1, le=1.1)]


class NewArea(Settings):
    corners: list[tuple[Share, Share]] = Field(max_length=MOST_CORNERS)
    for_all: bool = False


def area_routes(session: Session, worker: Worker) -> APIRouter:
    routes = APIRouter(prefix="/api")

    def size_of(video: str) -> tuple[int, int]:
        with open_video(session.videos[video]) as opened:
            return opened.frame_at(0).image.size

    @routes.get("/videos/{number}/area")
    def area(number: Number) -> list[list[float]]:
        corners = session.notes.areas.get(video := video_at(session, number))
        return np.divide(corners, size_of(video)).tolist() if corners else []

    @routes.put("/videos/{number}/area")
    def set_area(number: Number, new: NewArea) -> None:
        videos = list(session.videos) if new.for_all else [video_at(session, number)]
        pixels = (
            np.multiply(new.corners, size_of(v)).round() if new.corners else None for v in videos
        )
        areas = [checked_area(None if own is None else own.tolist()) for own in pixels]
        session.set_areas(dict(zip(videos, areas, strict=True)))
        worker.wake()

    return routes
