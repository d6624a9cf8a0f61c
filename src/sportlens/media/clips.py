"""Samples frames by time from a whole video, a span of one, or an array."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sportlens.core.arrays import Pixels
from sportlens.core.errors import UnreadableError, UsageError
from sportlens.core.options import PathLike
from sportlens.core.parallel import check_stopped
from sportlens.media.images import ImageSource, looks_like_image, read_image
from sportlens.media.video import SAME_TIME_S, Frame, Video, has_video, open_video

ARRAY_RATE = 25  # frames a second, for an array, which has no times
OVERRUN_S = 0.5  # a span may end this far past its video: labels are often rounded up


@dataclass(frozen=True, slots=True)
class Span:
    """A part of a video, which `predict`, `timeline` and `poses` take in place of a file.

    Attributes:
        path: The video file.
        start_s: The start in seconds, as a player counts them.
        end_s: The end in seconds. None runs to the last frame.

    Example:
        model.predict(sportlens.Span("match.mp4", 12.0, 13.5))
    """

    path: PathLike
    start_s: float = 0
    end_s: float | None = None

    def __str__(self) -> str:
        end = "the end" if self.end_s is None else f"{self.end_s:g} s"
        return f"{os.fspath(self.path)} ({self.start_s:g} s to {end})"


Source = ImageSource | Span


@dataclass(frozen=True)
class Clip:
    frame_at: Callable[[float], Frame]
    start_s: float
    end_s: float
    video: Video | None = None
    """Frames in memory have none."""

    @property
    def rate(self) -> float:
        return float(self.video.rate) if self.video else ARRAY_RATE

    @property
    def is_whole(self) -> bool:
        video = self.video
        return not video or (self.start_s <= video.start_s and self.end_s >= video.duration_s)

    def pixels_at(self, time_s: float) -> tuple[float, Callable[[], Pixels]]:
        """Do as `Video.pixels_at` does."""
        if self.video:
            return self.video.pixels_at(time_s)
        frame = self.frame_at(time_s)
        return frame.time_s, lambda: np.asarray(frame.image)

    def frames(self, count: int) -> Iterator[Image.Image]:
        """Yield the frames at the middles of `count` equal parts. A short clip repeats frames."""
        step_s = (self.end_s - self.start_s) / count
        for index in range(count):
            check_stopped()
            yield self.frame_at(self.start_s + (index + 0.5) * step_s).image

    def pairs(self, count: int, most_gap_s: float) -> list[tuple[Frame, Frame]]:
        """Return a frame and a slightly later one at evenly spread moments, to show movement."""
        step_s = (self.end_s - self.start_s) / (count + 0.5)
        pairs: list[tuple[Frame, Frame]] = []
        for index in range(count):
            time_s = self.start_s + (index + 0.25) * step_s
            if pairs and time_s + SAME_TIME_S < pairs[-1][1].time_s:  # few frames: none is new yet
                pairs.append(pairs[-1])
                continue
            first = self.frame_at(time_s)
            later_s = max(time_s + min(step_s, most_gap_s), first.until_s)
            if later_s < self.end_s - SAME_TIME_S:
                pairs.append((first, self.frame_at(later_s)))
            else:
                pairs.append(pairs[-1] if pairs else (first, first))
        return pairs


def source_path(source: Source) -> str | None:
    path = source.path if isinstance(source, Span) else source
    return os.fspath(path) if isinstance(path, str | os.PathLike) else None


def is_video(source: Source) -> bool:
    """Tell whether the source is a video, by its content and not by its name."""
    if isinstance(source, Span):
        return True
    if not isinstance(source, str | os.PathLike | bytes) or looks_like_image(source):
        return False
    return has_video(source if isinstance(source, bytes) else Path(source))


def part_of(source: Source, start_s: float, end_s: float | None) -> Source:
    """Give a part of a video, or of frames in memory. A `Span` is narrowed to it."""
    if isinstance(start_s, str) or isinstance(end_s, str):
        raise UsageError("in Python, start and end are numbers of seconds")
    if not 0 <= start_s < (math.inf if end_s is None else end_s):
        raise UsageError("--start must not be negative, and --end must lie after it")
    if not start_s and end_s is None:
        return source
    if isinstance(source, np.ndarray):
        first = math.floor((start_s + SAME_TIME_S) * ARRAY_RATE)
        return source[first : None if end_s is None else math.ceil(end_s * ARRAY_RATE)]
    whole = source if isinstance(source, Span) else Span(source)  # type: ignore[arg-type]
    ends_s = [each for each in (whole.end_s, end_s) if each is not None]
    return Span(whole.path, max(whole.start_s, start_s), min(ends_s, default=None))


def video_parts(
    videos: Source | Sequence[Source], start_s: float, end_s: float | None
) -> list[Source]:
    """List one video or several, as a user gives them, each narrowed to the part that is wanted."""
    is_one = isinstance(videos, str | bytes | np.ndarray) or not isinstance(videos, Iterable)
    sources: list[Any] = [videos] if is_one else list(videos)  # type: ignore[arg-type]
    if (start_s or end_s is not None) and any(isinstance(s, np.ndarray) for s in sources):
        raise UsageError("start and end are for files. Slice an array of frames instead")
    return [part_of(source, start_s, end_s) for source in sources]


@contextmanager
def open_clip(
    source: Source, longest_side: int, *, warn: bool = False, may_overrun: bool = False
) -> Iterator[Clip]:
    """Open a clip. With `warn`, the user is told if the video is cut off or damaged.

    With `may_overrun`, a span that ends past its video runs to the last frame.
    """
    name = str(source) if isinstance(source, Span) else source_path(source)
    name = name or f"<{type(source).__name__}>"
    if isinstance(source, np.ndarray) and source.ndim == 4 and len(source):
        yield _in_memory(source, longest_side)
        return
    span = source if isinstance(source, Span) else Span("")
    file = source.path if isinstance(source, Span) else source
    if not isinstance(file, str | os.PathLike | bytes):
        raise UnreadableError(name, "a clip is a path, a Span, bytes or a frames x H x W x 3 array")
    if looks_like_image(file):
        raise UnreadableError(name, "it is an image, where a clip is needed")
    with open_video(file if isinstance(file, bytes) else Path(file), longest_side) as video:
        length_s = video.duration_s
        end_s = length_s if span.end_s is None else span.end_s
        if not is_within(span.start_s, min(end_s, length_s) if may_overrun else end_s, length_s):
            raise UnreadableError(name, f"not a span within the video's {length_s:.2f} s")
        # The time before the first picture is left out, unless the span lies wholly there.
        start_s = video.start_s if span.start_s < video.start_s < end_s else span.start_s
        clip = Clip(video.frame_at, start_s, min(end_s, length_s), video)
        if warn and span.end_s is None and clip.is_whole:
            video.find_damage()
        yield clip
        if warn:
            video.damage.report(name, with_end=span.end_s is None)


def is_within(start_s: float, end_s: float, length_s: float) -> bool:
    return 0 <= start_s < min(end_s, length_s) and end_s <= length_s + OVERRUN_S


def _in_memory(frames: NDArray[Any], longest_side: int) -> Clip:
    def frame_at(time_s: float) -> Frame:
        index = min(math.floor((time_s + SAME_TIME_S) * ARRAY_RATE), len(frames) - 1)
        image = read_image(frames[index])
        image.thumbnail((longest_side, longest_side))
        return Frame(index / ARRAY_RATE, image, (index + 1) / ARRAY_RATE)

    return Clip(frame_at, 0, len(frames) / ARRAY_RATE)
