"""Reads the timecode at which a video starts, and writes a count of frames as a timecode.

A timecode is a label for a frame, and not a time. It counts a whole number of frames to its
second, such as 30 at 29.97. Drop-frame timecode keeps up with the clock by skipping the first two
labels (at 30) of each minute, except every tenth. A semicolon before the frames marks it.
"""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from av.container import InputContainer

from sportlens.core.messages import log
from sportlens.media.mp4_boxes import timecode_track

TIMECODE = re.compile(r"(\d\d?)[:;]([0-5]\d)[:;]([0-5]\d)([:;.,])(\d{2,4})")


@dataclass(frozen=True)
class Timecode:
    frames: int
    """The count of the video's own frames from 00:00:00:00."""
    drops_frames: bool


def starting_timecode(path: Path, container: InputContainer, rate: Fraction) -> Timecode | None:
    """Give the timecode of the first picture, or None if the file has none."""
    per_second = labels_per_second(rate)
    # iPhones flag drop-frame at a flat 30, where it counts, and at 24, where it means nothing.
    can_drop = per_second % 30 == 0
    if container.format.name.startswith("mov") and (track := timecode_track(path)):
        frames = round(max(track.first, 0) * per_second / track.per_second)
        return Timecode(frames, track.drops_frames and can_drop)
    notes = (container.metadata, *(each.metadata for each in container.streams))
    texts = (value for each in notes for key, value in each.items() if key.lower() == "timecode")
    if (text := next(texts, None)) is None:
        return None
    if not (found := TIMECODE.fullmatch(text.strip())) or int(found[5]) >= per_second:
        log.warning("%s: its timecode does not fit its frame rate, so it counts from 0", path)
        return None
    minutes, drops_frames = 60 * int(found[1]) + int(found[2]), found[4] != ":" and can_drop
    labels = (60 * minutes + int(found[3])) * per_second + int(found[5])
    skipped = per_second // 15 * (minutes - minutes // 10) if drops_frames else 0
    return Timecode(max(labels - skipped, 0), drops_frames)


def timecode_text(frames: int, rate: Fraction, *, drops_frames: bool) -> str:
    """Write a frame's label. It starts again after 24 hours."""
    per_second = labels_per_second(rate)
    if drops_frames:
        skipped = per_second // 15
        short_minute = 60 * per_second - skipped
        tens, rest = divmod(frames, 10 * short_minute + skipped)
        frames += skipped * (9 * tens + max(rest - skipped, 0) // short_minute)
    seconds, frame = divmod(frames, per_second)
    clock = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}{';' if drops_frames else ':'}{frame:0{max(len(str(per_second - 1)), 2)}}"


def labels_per_second(rate: Fraction) -> int:
    return max(math.floor(rate + Fraction(1, 2)), 1)
