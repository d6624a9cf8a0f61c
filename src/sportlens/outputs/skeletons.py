"""Draws the athletes' numbered skeletons, and the playing area, on a video."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from sportlens.athletes.angles import LEAST_CONFIDENCE
from sportlens.athletes.areas import Area, checked_area
from sportlens.athletes.joints import BONES
from sportlens.athletes.poses import Poses, joined_poses
from sportlens.core.arrays import Floats
from sportlens.core.errors import UsageError
from sportlens.core.options import AreaSource, PathLike
from sportlens.core.storage import atomic
from sportlens.jobs.athletes import Following
from sportlens.jobs.posing import MARGIN_S, followed, poses_by_minute
from sportlens.media.clips import Span
from sportlens.media.cutting import writing_mp4
from sportlens.media.encoding import VideoFormat
from sportlens.media.frame_rates import true_rate
from sportlens.media.video import Frame, open_video
from sportlens.outputs.reels import check_reel

COLOURS = ("#ffe600", "#00e5ff", "#ff5ce1", "#7dff4d", "#ff9233", "#b79bff")
UNSEEN = "#9a9a9a"


def draw_poses(
    video: PathLike | Span,
    output: PathLike,
    *,
    start: float = 0,
    end: float | None = None,
    area: AreaSource = None,
    slowed: float = 1,
    ray: str | None = None,
) -> None:
    """Write a video again, with numbered skeletons and the area drawn on. Guessed bones are grey.

    Args:
        video: A video file or a `Span`.
        output: The new `.mp4` file.
        start: The second from which the file is read.
        end: The second up to which it is read.
        area: The corners of the playing area, as `poses` takes them.
        slowed: How many times slower than life the video plays.
        ray: The address of a Ray cluster, over which the video's parts are spread.

    Example:
        sportlens.draw_poses("match.mp4", "seen.mp4", end=30)
    """
    check_reel(target := Path(output))
    with followed(video, start, end, Following(area, slowed, ray, margin_s=MARGIN_S)) as own:
        if own.name is None:
            raise UsageError("poses are drawn on a video file, and not on frames in memory")
        painter = _Painter(poses_by_minute(own), checked_area(area))
        with open_video(Path(own.name)) as opened, atomic(target) as draft:
            size, rate = opened.frame_at(own.start_s).image.size, true_rate(opened, own.start_s)
            with writing_mp4(draft, VideoFormat(size, rate, opened.has_sound())) as writer:
                writer.add(opened, own.start_s, own.end_s, painter.painted)
            painter.read_on(np.inf)


class _Painter:
    """It takes the frames in their order, and holds only the poses about them."""

    def __init__(self, minutes: Iterable[Poses], area: Area | None) -> None:
        self._minutes, self._area = iter(minutes), area
        self._latest = self._held = next(self._minutes)

    def read_on(self, time_s: float) -> None:
        while not (len(self._latest) and time_s < self._latest.time_s[-1]):
            if (following := next(self._minutes, None)) is None:
                return
            if len(following):
                self._held, self._latest = joined_poses([self._latest, following]), following

    def painted(self, frame: Frame) -> Image.Image:
        self.read_on(frame.time_s)
        held, image = self._held, frame.image.copy()
        pen, width = ImageDraw.Draw(image), max(round(min(image.size) / 300), 1)
        if self._area:
            pen.polygon(self._area, outline="white", width=width)
        near = np.flatnonzero(abs(held.time_s - frame.time_s) < held.step_s)
        for athlete in np.unique(held.athlete[near]).tolist():
            rows = near[held.athlete[near] == athlete]
            shares = held.step_s - abs(held.time_s[rows] - frame.time_s)
            joints = np.average(held.joints[rows], 0, shares) * image.height / held.size[1]
            _draw_athlete(pen, athlete, joints, held.confidence[rows].max(axis=0), width)
        return image


def _draw_athlete(
    pen: ImageDraw.ImageDraw, number: int, joints: Floats, confidence: Floats, width: int
) -> None:
    colour = COLOURS[(number - 1) % len(COLOURS)]
    for bone in BONES:
        is_seen = confidence[bone].min() >= LEAST_CONFIDENCE
        pen.line(joints[bone].ravel().tolist(), colour if is_seen else UNSEEN, width)
    size = 8 + 7 * width
    above = float(joints[0, 0]), max(float(joints[:, 1].min()) - size / 2, size)
    look = {"font_size": size, "stroke_width": width, "stroke_fill": "black"}
    pen.text(above, str(number), colour, anchor="mb", **look)  # type: ignore[arg-type]
