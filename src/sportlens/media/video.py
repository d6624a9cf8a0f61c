"""Reads the frames of a video file by time.

A video has one clock: the time at which a player shows the frame. It starts with the file's first
sound or picture, and runs on where a recording's own time stamps restart or jump.
"""

import math
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
from av.container import InputContainer
from PIL import Image

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.errors import UnreadableError
from sportlens.media.containers import BYTE_STREAMS, VideoSource, open_container, video_tracks
from sportlens.media.damage import Damage
from sportlens.media.decoding import Decoded
from sportlens.media.edited_recording import EditedRecording, needs_editing
from sportlens.media.images import looks_like_image, open_file
from sportlens.media.joined_files import piece_ranges
from sportlens.media.mp4_boxes import edit_lists
from sportlens.media.packets import Stretch
from sportlens.media.pictures import PictureMaker
from sportlens.media.recordings import (
    IndexedRecording,
    JoinedRecording,
    Recording,
    ScannedRecording,
)
from sportlens.media.sound import mix, sample_at

SEEK_BEYOND_S = 3.0  # a nearer frame is reached sooner by decoding on
FRAMES_IN_A_SEEK = 5  # where the key frames are known, a seek must spare more than this
SAME_TIME_S = 1e-6
MOST_FALSE_SUSPECTS = 5  # some codecs pad every frame with zeros
MOST_SUSPECTS = 100
AROUND_SUSPECT_S = 0.5


@dataclass(frozen=True)
class Frame:
    time_s: float
    """The frame shows at this time on the video's clock."""
    image: Image.Image
    until_s: float = math.inf
    """The next frame takes its place at this time."""

    @property
    def file_name(self) -> str:
        return f"{max(self.time_s, 0):09.3f}.jpg"


class Video:
    """An open video. During a damaged stretch, the last good frame goes on showing."""

    def __init__(
        self, source: VideoSource, recording: Recording, longest_side: int | None, threads: int
    ) -> None:
        self.source, self.recording, self.rate = source, recording, recording.rate
        self.start_s = recording.start_s
        """The first frame shows at this time, and is also returned for any earlier time."""
        self.duration_s = recording.end_s
        self.damage = Damage(recording)
        """The damaged stretches that have been met so far."""
        self.longest_side, self._picture = longest_side, PictureMaker(threads)
        self.start_afresh((), ())

    def start_afresh(self, keys: Sequence[float], damage: Iterable[Stretch]) -> None:
        """Forget what has been read, and know only these key frames and damaged stretches."""
        self._keys, self.damage.stretches = keys, list(damage)
        self._frames: Iterator[Decoded] = iter(())
        self._shown: Decoded | None = None
        self._coming: Decoded | None = None
        self._latest: Frame | None = None
        self._first_s = -math.inf  # the time of the first frame that decodes, once it is known
        self._seek_beyond_s = SEEK_BEYOND_S

    def frame_times(self) -> list[float]:
        """Return when each frame starts, and when the last ends. This reads the whole file."""
        starts = (part.index.starts + part.shift_s for part in self.recording.parts)
        return [*(time_s for each in starts for time_s in each.tolist()), self.duration_s]

    def key_times(self) -> list[float]:
        """Return when each key frame starts. This reads the whole file."""
        parts = self.recording.parts
        return sorted(key_s + part.shift_s for part in parts for key_s, _ in part.index.keys)

    def find_damage(self) -> None:
        """Read the whole file, and decode only where its packets look damaged."""
        tried = false = 0
        for part in self.recording.parts:
            for start_s, end_s in part.index.lost():
                if start_s + part.shift_s < part.end_s - AROUND_SUSPECT_S:  # or it is at a join
                    self.damage.add(start_s + part.shift_s, end_s + part.shift_s)
            checked_s = -math.inf
            for time_s in sorted(own_s + part.shift_s for own_s in part.index.suspects):
                # Where recordings were joined, the last packets are marked although they are whole.
                is_at_join = time_s > part.end_s - AROUND_SUSPECT_S
                if time_s <= checked_s or is_at_join or self.damage.is_near(time_s):
                    continue
                if tried >= MOST_SUSPECTS or false >= MOST_FALSE_SUSPECTS + tried // 2:
                    break
                checked_s = time_s + AROUND_SUSPECT_S
                self._move_to(time_s - AROUND_SUSPECT_S)
                self._move_to(checked_s)
                tried, false = tried + 1, false + (not self.damage.is_near(time_s))

    def times_from(self, time_s: float, count: int) -> list[float]:
        """Return when the frame at that time starts, and those after it. None is made a picture."""
        times_s = [self._move_to(time_s).time_s]
        while self._coming and len(times_s) < count:
            times_s.append(self._move_to(self._coming.time_s).time_s)
        return times_s

    def has_sound(self) -> bool:
        return next(self.recording.sound(0, self.duration_s), None) is not None

    def sound(self, start_s: float, end_s: float) -> Iterator[Floats]:
        """Yield the mix of all microphones in that span, as blocks of 2 x N at `SOUND_RATE`.

        The blocks follow each other and cover the span exactly, with silence where there is no
        sound. The mix may go beyond -1 and 1. Reading it does not disturb the reading of frames.
        """
        return mix(self.recording.sound(start_s, end_s), sample_at(start_s), sample_at(end_s))

    def frames_at(self, times_s: Iterable[float]) -> Iterator[Frame]:
        """Yield the frames for those times, in rising order. One frame may serve several times."""
        return map(self.frame_at, sorted(times_s))

    def frame_at(self, time_s: float) -> Frame:
        """Return the frame that shows at that time. Rising times are the quickest to read."""
        shown, coming = self._move_to(time_s + SAME_TIME_S), self._coming
        if self._latest is None or self._latest.time_s != shown.time_s:
            following = coming.frame if coming else None
            image = self._picture(shown.frame, shown.pixel_aspect, self.longest_side, following)
            self._latest = Frame(shown.time_s, image, coming.time_s if coming else math.inf)
        return self._latest

    def pixels_at(self, time_s: float) -> tuple[float, Callable[[], Pixels]]:
        """Return when the frame at that time starts, and a function that gives its RGB pixels.

        The function may be kept for later, and takes half the memory of the pixels.
        """
        shown, coming = self._move_to(time_s + SAME_TIME_S), self._coming
        following = coming.frame if coming and shown.frame.interlaced_frame else None
        size = shown.pixel_aspect, self.longest_side
        return shown.time_s, partial(self._picture.pixels, shown.frame, *size, following)

    def _move_to(self, time_s: float) -> Decoded:
        if (
            self._shown is None
            or max(time_s, self._first_s) < self._shown.time_s
            or (self._coming and self._is_worth_a_seek(self._coming.time_s, time_s))
        ):
            self._shown = self._seek(time_s)
            self._coming = next(self._frames, None)
            # With key frames far apart, each seek would decode the same stretch again.
            if not self.damage.is_near(time_s):
                self._seek_beyond_s = max(self._seek_beyond_s, time_s - self._shown.time_s)
        while self._coming and self._coming.time_s <= time_s:
            self._shown, self._coming = self._coming, next(self._frames, None)
        return self._shown

    def _is_worth_a_seek(self, from_s: float, to_s: float) -> bool:
        """Tell whether a later frame is reached sooner by a seek than by decoding on."""
        if self._keys and not self.damage.stretches:
            key_s = self._keys[max(bisect_right(self._keys, to_s) - 1, 0)]
            return (key_s - from_s) * self.rate > FRAMES_IN_A_SEEK
        return to_s - from_s > self._seek_beyond_s

    def _seek(self, time_s: float) -> Decoded:
        """Give a frame at or before that time, and leave the frames after it in `_frames`."""
        back_s = 0.0
        while time_s - back_s > self.start_s:  # a seek can land too late, or on damage
            self._frames = self.damage.skipped(self.recording.frames_from(time_s - back_s))
            if (first := next(self._frames, None)) and first.time_s <= time_s:
                return first
            back_s = 2 * back_s + 1
        for need_key in (True, False):  # some streams mark none of their frames as key frames
            frames = self.recording.frames_from(self.start_s - 1, need_key=need_key)
            self._frames = self.damage.skipped(frames, is_from_start=True)
            if first := next(self._frames, None):
                self._first_s = first.time_s
                return first
        raise ValueError("none of its frames can be decoded")


@contextmanager
def open_video(
    source: VideoSource, longest_side: int | None = None, *, threads: int = 0
) -> Iterator[Video]:
    """Open a video file. Any failure, also later in the block, becomes an `UnreadableError`.

    Frames larger than `longest_side` are shrunk to it. With no `threads`, all cores decode.
    """
    with named_video_errors(source), ExitStack() as stack:
        container = stack.enter_context(open_container(source))
        yield Video(source, _recording(source, container, stack, threads), longest_side, threads)


def _recording(
    source: VideoSource, container: InputContainer, stack: ExitStack, threads: int
) -> Recording:
    if (form := container.format.name) in BYTE_STREAMS:
        return ScannedRecording(source, form, stack, threads)
    ranges = piece_ranges(source, form)
    edited = list(filter(needs_editing, edit_lists(source))) if form.startswith("mov") else []
    if len(ranges) > 1:
        if any(edit.speed != 1 for lists in edited for own in lists.values() for edit in own):
            raise ValueError("it is joined from several files, and one has edits of its speed")
        return JoinedRecording(source, form, ranges, stack, threads)
    if edited:
        return EditedRecording(source, edited[0], stack, threads)
    return IndexedRecording(container, partial(open_container, source), threads=threads)


def has_video(source: VideoSource) -> bool:
    """Tell whether the file has a video track. Only its start is read."""
    try:
        with named_video_errors(source), open_container(source) as container:
            return bool(video_tracks(container))
    except UnreadableError:
        return False


@contextmanager
def named_video_errors(source: VideoSource) -> Iterator[None]:
    if isinstance(source, Path):
        with open_file(source):
            pass  # it is an ordinary file, and not empty
    try:
        yield
    except (av.FFmpegError, ValueError) as error:
        name = "<bytes>" if isinstance(source, bytes) else os.fspath(source)
        cause = str(getattr(error, "strerror", None) or error)  # the error itself makes a cycle
        if isinstance(error, av.PermissionError):  # FFmpeg says this when it finds no key frame
            cause = "its index is missing or damaged"
        elif looks_like_image(source):
            cause = "it is an image"
        raise UnreadableError(name, f"not a video that can be read: {cause}") from error
