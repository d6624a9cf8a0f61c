"""Redraws a reel's passages for teaching: zoomed to the athlete, and with each stroke's name."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sportlens.core.errors import UnreadableError
from sportlens.core.messages import counted, log
from sportlens.jobs.athletes import Following, follow
from sportlens.media.clips import Span
from sportlens.media.cutting import Redraw
from sportlens.media.video import Frame
from sportlens.outputs.choosing import Passage, check_speed
from sportlens.outputs.writers import caption
from sportlens.outputs.zooming import Camera, Size, camera_on_actors
from sportlens.segments.segment import MomentSegment, Segment

NAMED_S = 0.4  # A stroke's name shows for this long before and after its contact.
MARK = "#ffe600"
FONT = "fonts/ttf/DejaVuSans-Bold.ttf"  # Pillow's own has only Latin letters.


@dataclass(frozen=True)
class ReelStyle:
    speed: float = 1
    zoom: bool = False
    portrait: bool = False
    named: Sequence[Segment] = ()
    """The strokes that are marked with their names."""
    following: Following = field(default_factory=Following)

    def __post_init__(self) -> None:
        check_speed(self.speed)

    def size_for(self, size: Size) -> Size:
        height = max(size) if size[0] < size[1] else size[1]
        return (round(height * 9 / 32) * 2, height // 2 * 2) if self.portrait else size


def redraws(chosen: Sequence[Passage], style: ReelStyle, size: Size) -> Iterator[Redraw | None]:
    """Yield for each passage how its frames are drawn, or None if they stay as they are."""
    named = {id(stroke) for stroke in style.named}
    cameras = _cameras(chosen, style, size) if style.zoom else [None] * len(chosen)
    for passage, camera in zip(chosen, cameras, strict=True):
        own = [stroke for stroke in passage.moments if id(stroke) in named]
        reach_s = NAMED_S * style.following.slowed
        yield partial(_redrawn, camera, size, own, reach_s) if camera or own else None


def _cameras(chosen: Sequence[Passage], style: ReelStyle, size: Size) -> list[Camera | None]:
    cameras, spans = [], [Span(each.path, each.start_s, each.end_s) for each in chosen]
    with closing(follow(spans, style.following)) as videos:
        for passage, video in zip(chosen, videos, strict=True):
            if isinstance(video, UnreadableError):
                raise video
            cameras.append(camera_on_actors(passage.moments, video.whole(), size))
    if lost := cameras.count(None):
        log.warning("No athlete was found in %s, so all of it shows", counted(lost, "passage"))
    return cameras


def _redrawn(
    camera: Camera | None,
    size: Size,
    strokes: Sequence[MomentSegment],
    reach_s: float,
    frame: Frame,
) -> Image.Image:
    image = camera.cropped(frame.image, frame.time_s, size) if camera else frame.image
    stroke = min(strokes, key=lambda each: abs(each.time_s - frame.time_s), default=None)
    if stroke is None or abs(stroke.time_s - frame.time_s) > reach_s:
        return image
    above = None
    if stroke.box and not camera:
        above = (stroke.box[0] + stroke.box[2]) / 2, 1.3 * stroke.box[1] - 0.3 * stroke.box[3]
    return _marked(image.copy(), caption(stroke), above)


def _marked(image: Image.Image, name: str, above: tuple[float, float] | None) -> Image.Image:
    """Write the name on a label that stands on a point, or else at the top."""
    size, pen = max(round(math.sqrt(image.width * image.height) / 28), 8), ImageDraw.Draw(image)
    font, name = _font(size), name[:100]
    while name[1:] and font.getlength(name) > image.width - 2 * size:
        name = f"{name[:-2]}…"
    half = np.array([font.getlength(name) / 2 + 0.5 * size, 0.8 * size])
    wanted = (above[0], above[1] - half[1]) if above else (image.width / 2, 1.6 * size)
    middle = np.clip(wanted, half + 2, image.size - half - 2)
    pen.rounded_rectangle([*(middle - half), *(middle + half)], 0.4 * size, MARK)
    pen.text(tuple(middle), name, "black", font, anchor="mm")
    return image


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    import matplotlib  # It is slow to import, and most reels of the search page have no names.

    return ImageFont.truetype(Path(matplotlib.get_data_path(), FONT), size)
