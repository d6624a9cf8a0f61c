"""Decodes several parts of one video at once, each with a reader of its own."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import TypeVar

import numpy as np

from sportlens.core.parallel import batched, check_stopped, in_order, usual_ahead
from sportlens.media.clips import Clip
from sportlens.media.video import SAME_TIME_S, Frame, Video, open_video

R = TypeVar("R")

# With fewer key frames, or with a longer gap between two, most parts would decode the same frames.
# One reader then takes the parts in turn, and FFmpeg's own threads share that work.
LEAST_KEY_FRAMES, LONGEST_KEY_GAP_S = 4, 30.0
PART_FRAMES = 4
MOST_FRAMES_AHEAD = 256


class FrameReaders(ExitStack):
    """Every part is read as if the file had just been opened.

    So neither the frames nor the damage that is found depend on the number of cores.
    """

    def __init__(self, clip: Clip) -> None:
        super().__init__()
        self._clip, self._idle, self._lock = clip, list[Video](), threading.Lock()
        # Listing the key frames reads the whole file, which a span of it is not worth.
        self.keys = clip.video.key_times() if clip.video and clip.is_whole else []
        self._known_damage = list(clip.video.damage.stretches) if clip.video else []
        longest_s = np.diff([clip.start_s, *self.keys, clip.end_s]).max()
        self._is_split = len(self.keys) >= LEAST_KEY_FRAMES and longest_s <= LONGEST_KEY_GAP_S

    def parts(self, times_s: Iterable[float]) -> list[list[float]]:
        """Divide times into parts, so that no two parts decode the same frame."""
        if not self._is_split:
            return list(batched(sorted(times_s), 4 * PART_FRAMES))
        parts: list[list[float]] = []
        for _, own in groupby(sorted(times_s), lambda s: bisect_right(self.keys, s + SAME_TIME_S)):
            if not parts or len(parts[-1]) >= PART_FRAMES:
                parts.append([])
            parts[-1] += own
        return parts

    def read(
        self, parts: Sequence[Sequence[float]], convert: Callable[[Frame], R]
    ) -> Generator[list[R]]:
        """Yield the converted frames of each part, in order. A part's times must rise."""

        def converted(frame_at: Callable[[float], Frame], time_s: float) -> R:
            check_stopped()
            return convert(frame_at(time_s))

        def with_one_reader(part: Sequence[float]) -> list[R]:
            return [converted(self._clip.frame_at, time_s) for time_s in part]

        def with_own_reader(part: Sequence[float]) -> list[R]:
            reader = self._borrowed()
            found = [converted(reader.frame_at, time_s) for time_s in part]
            self._give_back(reader)
            return found

        if self._is_split:
            return in_order(with_own_reader, parts, parts_ahead(parts))
        return in_order(with_one_reader, parts, 1)

    def _borrowed(self) -> Video:
        video = self._clip.video
        assert video
        with self._lock:
            if not self._idle:
                opening = open_video(video.source, video.longest_side, threads=1)
                self._idle.append(self.enter_context(opening))
            reader = self._idle.pop()
        reader.start_afresh(self.keys, self._known_damage)
        return reader

    def _give_back(self, reader: Video) -> None:
        assert self._clip.video
        with self._lock:
            for stretch in set(reader.damage.stretches).difference(self._known_damage):
                self._clip.video.damage.add(*stretch)
            self._idle.append(reader)


def parts_ahead(parts: Sequence[Sequence[float]]) -> int:
    """Say how many of these parts' frames may be in memory at once."""
    return max(min(usual_ahead(), MOST_FRAMES_AHEAD // max(map(len, parts), default=1)), 2)
