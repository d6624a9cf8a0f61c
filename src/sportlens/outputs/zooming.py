"""Crops a video to an athlete, as a steady camera would follow them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter1d

from sportlens.athletes.joints import ELBOWS, WRISTS
from sportlens.athletes.record import Record
from sportlens.core.arrays import Floats
from sportlens.outputs.motions import actor_of
from sportlens.segments.segment import MomentSegment

STEADYING_STEPS = 6  # The camera's way is smoothed over about this long.
ROOM = 1.3  # The view is this much larger than the athlete needs.
RACKET = 1.6  # A racket reaches about so many forearms beyond the wrist.

Size = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Camera:
    """A view of a fixed size whose corner moves. All is in the pixels of a picture of that size."""

    times_s: Floats
    corners: Floats
    view: Floats
    picture: Size

    def corner_at(self, time_s: float) -> Floats:
        return np.array([np.interp(time_s, self.times_s, own) for own in self.corners.T])

    def cropped(self, image: Image.Image, time_s: float, size: Size) -> Image.Image:
        """What lies off the picture is black. The crop moves by parts of a pixel, or it shakes."""
        scale = image.height / self.picture[1]
        corner, view = self.corner_at(time_s) * scale, self.view * scale
        left, top = map(math.floor, corner)
        part = image.crop((left, top, left + int(view[0]) + 2, top + int(view[1]) + 2))
        x, y = corner - (left, top)
        return part.resize(size, Image.Resampling.BICUBIC, (x, y, x + view[0], y + view[1]))


def reach_of(joints: Floats) -> Floats:
    """Give T x 2 x 2 boxes that hold T x joints x 2, and a racket in either hand."""
    tips = joints[:, WRISTS] + RACKET * (joints[:, WRISTS] - joints[:, ELBOWS])
    points = np.concatenate([joints, tips], axis=1)
    return np.stack([points.min(axis=1), points.max(axis=1)], axis=1)


def camera_on(times_s: Floats, boxes: Floats, shape: Size, picture: Size) -> Camera:
    """Follow T x 2 x 2 boxes, which are their top left and bottom right corners at each step."""
    boxes = boxes.clip(0, picture)
    middles = gaussian_filter1d(boxes.mean(axis=1), STEADYING_STEPS, axis=0, mode="nearest")
    needed = 2 * np.quantile(abs(boxes - middles[:, None]).max(axis=1), 0.9, axis=0)
    scale = max(float((needed / shape).max()), 8 / min(shape))
    # The room is given up before any black is shown.
    filling = float(np.divide(picture, shape).min())
    view = np.multiply(shape, max(min(ROOM * scale, filling), scale))
    spare = picture - view
    corners = np.where(spare < 0, spare / 2, (middles - view / 2).clip(0, np.maximum(spare, 0)))
    return Camera(times_s, corners, view, picture)


def camera_on_actors(
    strokes: Sequence[MomentSegment], record: Record, shape: Size
) -> Camera | None:
    """Keep all who play these strokes in view, or everyone if it is not known who does."""
    actors = {track.athlete for s in strokes if (track := actor_of(s, record))}
    tracks = [track for track in record.tracks if track.athlete in actors] or record.tracks
    if not tracks:
        return None
    steps, boxes = np.arange(record.first, record.end), []
    for athlete in {track.athlete for track in tracks}:
        own = sorted((t for t in tracks if t.athlete == athlete), key=lambda t: t.first)
        known = np.concatenate([np.arange(track.first, track.end) for track in own])
        edges = np.concatenate([reach_of(record.in_pixels(t.joints)) for t in own]).reshape(-1, 4)
        boxes.append(np.column_stack([np.interp(steps, known, edge) for edge in edges.T]))
    around = np.stack([np.min(boxes, axis=0)[:, :2], np.max(boxes, axis=0)[:, 2:]], axis=1)
    return camera_on(steps / record.rate, around, shape, record.size)
