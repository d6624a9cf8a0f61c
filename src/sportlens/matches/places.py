"""Says where each athlete stood to hit: on a picture from the video, or on the court."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sportlens.athletes.areas import Area
from sportlens.athletes.joints import ANKLES
from sportlens.core.arrays import Floats
from sportlens.core.parallel import map_threads
from sportlens.matches.figures import Indices
from sportlens.matches.observations import Observations
from sportlens.media.video import open_video
from sportlens.outputs.motions import CONTACT

STILL_SIDE = 720
MOST_VIEWS, MOST_VIDEOS = 4, 100
SAME_VIEW = 14  # Thumbnails of one camera's view differ by less, on a scale to 255.
COURT = (100, 200)  # The sport is not known, so every court is drawn twice as long as wide.
AROUND_COURT = 22


@dataclass(frozen=True, eq=False)
class PlacesDrawing:
    """Some strokes' places, in a drawing of that size."""

    size: tuple[int, int]
    still: Image.Image | None = None
    """Without one, the drawing is a court with `AROUND_COURT` on each side."""
    places: dict[int, Floats] = field(default_factory=dict)


def drawings_of(observations: Observations, area: Area | None) -> list[PlacesDrawing]:
    feet = {
        index: motion.joints[CONTACT, ANKLES].mean(axis=0)
        for index, motion in enumerate(observations.motions)
        if motion
    }
    if feet and area and len(area) == 4:
        sides = Counter(stroke.side in ("left", "right") for stroke in observations.strokes)
        return [_on_court(feet, area, is_side_on=sides[True] > sides[False])]
    videos: dict[str, Indices] = {}
    for index in feet:
        videos.setdefault(observations.strokes[index].path, []).append(index)
    chosen = sorted(videos.values(), key=len, reverse=True)[:MOST_VIDEOS]

    def still_of(own: Indices) -> Image.Image:
        stroke = observations.strokes[own[len(own) // 2]]
        with open_video(Path(stroke.path), STILL_SIDE) as video:
            return video.frame_at(stroke.time_s).image

    drawings: list[PlacesDrawing] = []
    for own, still in zip(chosen, map_threads(still_of, chosen), strict=True):
        if not (
            drawing := next(
                (p for p in drawings if p.still and _is_same_view(p.still, still)), None
            )
        ):
            drawings.append(drawing := PlacesDrawing(still.size, still))
        for index in own:
            motion = observations.motions[index]
            assert motion
            drawing.places[index] = (feet[index] / motion.picture).clip(0.01, 0.99) * drawing.size
    return sorted(drawings, key=lambda drawing: -len(drawing.places))[:MOST_VIEWS]


def _is_same_view(one: Image.Image, other: Image.Image) -> bool:
    first, second = (np.asarray(each.resize((24, 16)), float) for each in (one, other))
    return one.size == other.size and float(abs(first - second).mean()) < SAME_VIEW


def _on_court(feet: dict[int, Floats], area: Area, *, is_side_on: bool) -> PlacesDrawing:
    """Undo the perspective. The court lies as the camera sees it, with its far side on top."""
    corners = np.array(area, np.float32)
    across, down = (corners - corners.mean(axis=0)).T
    corners = corners[np.argsort(np.arctan2(down, across))]  # This goes clockwise.
    heights = corners[:, 1] + np.roll(corners[:, 1], -1)
    corners = np.roll(corners, -int(heights.argmin()), axis=0)
    width, height = COURT[::-1] if is_side_on else COURT
    court = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32) + AROUND_COURT
    points = np.array([list(feet.values())], np.float32)
    places = cv2.perspectiveTransform(points, cv2.getPerspectiveTransform(corners, court))[0]
    size = width + 2 * AROUND_COURT, height + 2 * AROUND_COURT
    return PlacesDrawing(
        size, None, dict(zip(feet, places.clip(3, np.subtract(size, 3)), strict=True))
    )
