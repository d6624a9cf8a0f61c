"""Joins spans of videos into an MP4. They are encoded again, so that each starts on its frame."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from sportlens.core.arrays import Floats
from sportlens.core.errors import UnreadableError
from sportlens.media.encoding import Mp4Encoder, VideoFormat, encoding_mp4
from sportlens.media.frame_rates import true_rate
from sportlens.media.sound import BLOCK, sample_at, without_clipping
from sportlens.media.video import Frame, Video, open_video

ROUNDING_S = 0.001  # The times of segments are rounded to the millisecond.
LOWEST_RATE = 5  # Slower footage has its frames repeated, or its cuts would be too coarse.
SILENCE: Floats = np.zeros((2, BLOCK), np.float32)

Redraw = Callable[[Frame], Image.Image]
"""Gives the picture to write for a frame, of any size. It must not change the frame's own."""


def cut(source: Path, start_s: float, end_s: float, target: Path) -> None:
    """Write an MP4 that looks and sounds as a player shows that span of `source`."""
    with open_video(source) as video:
        if start_s >= video.duration_s:
            ending = f"it ends at {video.duration_s:.1f} s, before the clip at {start_s:.1f} s"
            raise UnreadableError(str(source), ending)
        size = video.frame_at(start_s + ROUNDING_S).image.size
        form = VideoFormat(size, true_rate(video, start_s), video.has_sound())
        with writing_mp4(target, form) as writer:
            writer.add(video, start_s, min(end_s, video.duration_s))


def write_piece(
    video: Video, start_s: float, end_s: float, file: IO[bytes], *, has_sound: bool
) -> None:
    """Write a span for a page's player. Each frame keeps its own time, since tags refer to that."""
    form = VideoFormat(video.frame_at(start_s).image.size, video.rate, has_sound)
    with encoding_mp4(file, form, is_piece=True) as encoder:
        time_s = start_s
        while time_s < end_s - ROUNDING_S or time_s == start_s:
            frame = video.frame_at(time_s)
            time_s = frame.until_s
            encoder.write_picture(frame.image, min(time_s, end_s) - start_s)
        for block in without_clipping(video.sound(start_s, end_s)) if has_sound else ():
            encoder.write_sound(block)


@contextmanager
def writing_mp4(target: Path | IO[bytes], form: VideoFormat) -> Iterator["Mp4Writer"]:
    if form.rate < LOWEST_RATE:
        form = replace(form, rate=form.rate * math.ceil(24 / form.rate))
    with encoding_mp4(target, form) as encoder:
        yield Mp4Writer(encoder)


class Mp4Writer:
    """Appends passages at a constant frame rate. Each is a whole number of frames long."""

    def __init__(self, encoder: Mp4Encoder) -> None:
        self._encoder, self._rate = encoder, encoder.form.rate
        self._asked_s = 0.0

    @property
    def length_s(self) -> float:
        return self._encoder.length_s

    def add(
        self,
        video: Video,
        start_s: float,
        end_s: float,
        redraw: Redraw | None = None,
        speed: float = 1,
    ) -> None:
        """Append a span, from the start of the frame that shows at `start_s`.

        At another `speed` it is silent, and frames are repeated or left out.
        """
        count, step_s = self._count_frames((end_s - start_s) / speed), speed / self._rate
        first = video.frame_at(start_s + ROUNDING_S)
        own_s = min(first.until_s - first.time_s, float(1 / min(video.rate, self._rate)))
        # The sound starts with that frame too, unless the frame has been showing for long.
        from_s = first.time_s if abs(start_s - first.time_s) <= own_s + ROUNDING_S else start_s
        # Looking in the middle of a frame keeps uneven time stamps from repeating or dropping any.
        middle_s = from_s + min(own_s, step_s) / 2
        last_s = max(end_s - ROUNDING_S, first.time_s)
        times_s = (min(middle_s + number * step_s, last_s) for number in range(count))
        sound = video.sound(from_s, from_s + count / self._rate) if speed == 1 else iter(())
        self._write(_pictures(map(video.frame_at, times_s), redraw), without_clipping(sound))

    def add_still(self, image: Image.Image, length_s: float) -> None:
        self._write(repeat(image, self._count_frames(length_s)), iter(()))

    def _count_frames(self, length_s: float) -> int:
        """Round a length up or down, whichever keeps the whole nearer to the sum of the lengths."""
        self._asked_s += length_s
        fewest = math.floor((length_s + ROUNDING_S) * self._rate)
        most = math.ceil((length_s - ROUNDING_S) * self._rate)
        lacking = round((self._asked_s - self.length_s) * self._rate)
        return max(min(lacking, most), fewest, 1)

    def _write(self, pictures: Iterable[Image.Image], sound: Iterator[Floats]) -> None:
        """Write both in step. The sound is cut or filled up to end with the pictures."""
        encoder, held = self._encoder, SILENCE[:, :0]
        for picture in pictures:
            encoder.write_picture(picture)
            while encoder.form.has_sound and (due := sample_at(self.length_s) - encoder.samples):
                held = held if held.size else next(sound, SILENCE)
                encoder.write_sound(held[:, :due])
                held = held[:, due:]


def _pictures(frames: Iterable[Frame], redraw: Redraw | None) -> Iterator[Image.Image]:
    """A frame that repeats is drawn only once."""
    drawn = None
    for frame in frames:
        if frame is not drawn:
            drawn, picture = frame, redraw(frame) if redraw else frame.image
        yield picture
