"""Decodes a file from any time on the video's clock. There is a class for each way of seeking."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import count
from typing import Protocol, cast

import av
from av.container import InputContainer

from sportlens.media.containers import (
    BARE_FORMATS,
    VideoSource,
    choose_picture,
    choose_sound,
    first_time_s,
    open_container,
    open_range,
    read_packets,
    seek_to_byte,
    video_tracks,
)
from sportlens.media.packets import PacketIndex, frame_rate, has_display_times
from sportlens.media.parts import Part, find_parts
from sportlens.media.pictures import PixelAspect

MAX_FRAME_PIXELS = 8192 * 8192
SOUND_LEAD_S = 2.0  # a file may hold sound this far ahead of its picture, or behind it


@dataclass(frozen=True)
class Decoded:
    time_s: float
    frame: av.VideoFrame
    pixel_aspect: float


Frames = Iterator[Decoded | None]
"""Frames in the order of showing, with `None` for each packet that does not decode."""
Sound = Iterator[tuple[float, av.AudioFrame]]


class Recording(Protocol):
    """One file's picture and sound. Every time is on the video's clock."""

    rate: Fraction
    start_s: float
    """The first frame shows at this time. The sound may start earlier."""
    end_s: float
    stated_s: float
    """The end that the header claims, or 0."""
    is_cut_off: bool

    @property
    def parts(self) -> list[Part]:
        """Return the stretches with steady time stamps. This may read the whole file."""

    def frames_from(self, time_s: float, *, need_key: bool = True) -> Frames:
        """Decode from the key frame before that time. An earlier call's frames stop being valid."""

    def sound(self, start_s: float, end_s: float) -> Sound:
        """Yield the sound that plays between those times, in pieces with their times."""


class IndexedRecording:
    """A file such as MP4 or Matroska, which has one clock and which FFmpeg seeks by time."""

    def __init__(self, source: VideoSource, container: InputContainer) -> None:
        self._source, self._container = source, container
        self._track = track = choose_picture(container)
        self._decoder, self._tick_s = Decoder(track), float(track.time_base or 0)
        self.rate = frame_rate(track)
        # Sound may start before zero to prime its decoder. A player does not count that.
        file_start_s = max((container.start_time or 0) / av.time_base, 0)
        is_later = first_time_s(track) - file_start_s > 1e-5
        self._origin_s = file_start_s if is_later else first_time_s(track)
        self.start_s = first_time_s(track) - self._origin_s
        self.stated_s = self._stated_end_s()
        self.end_s, file_end_s = self._measured_ends_s()
        entries, size = track.index_entries, container.size or math.inf
        lacks_bytes = bool(len(entries)) and entries[-1].pos + entries[-1].size > size
        self.is_cut_off = lacks_bytes or file_end_s < 0.98 * self.stated_s - 1

    def _stated_end_s(self) -> float:
        track = self._track
        # FFmpeg shortens an AVI's stated length to fit the file, but leaves its count of frames.
        ticks = track.frames if self._container.format.name == "avi" else track.duration
        if ticks:
            return self.start_s + ticks * self._tick_s
        return (self._container.duration or 0) / av.time_base - max(self._origin_s, 0)

    def _measured_ends_s(self) -> tuple[float, float]:
        """Measure where the picture and the last track end, since headers are often wrong."""
        for place_s in (self.stated_s, 0.9 * self.stated_s - 10, 0):
            self._seek(place_s)
            index, last_s = PacketIndex(self._track), -math.inf
            for packet in read_packets(self._container):
                index.add(packet)
                if packet.pts is not None and packet.time_base:
                    last_s = max(last_s, packet.pts * float(packet.time_base))
            if len(index):
                return index.end_s - self._origin_s, max(index.end_s, last_s) - self._origin_s
        raise ValueError("it has no frames")

    @cached_property
    def parts(self) -> list[Part]:
        index = PacketIndex(self._track)
        with open_container(self._source) as container:
            for packet in read_packets(container):
                index.add(packet)
        return [Part(0, None, self._track.id, -self._origin_s, index)]

    def _seek(self, time_s: float) -> None:
        try:
            ticks = round((max(time_s, self.start_s - 1) + self._origin_s) / self._tick_s)
            self._container.seek(ticks, stream=self._track)
        except av.PermissionError:  # FFmpeg's way to say that no key frame lies before that
            self._container.seek(self._track.start_time or 0, stream=self._track, backward=False)

    def frames_from(self, time_s: float, *, need_key: bool = True) -> Frames:
        self._seek(time_s)
        return self._decoder.frames(-self._origin_s, need_key)

    def sound(self, start_s: float, end_s: float) -> Sound:
        with open_container(self._source) as container:
            picture = container.streams.video[self._container.streams.video.index(self._track)]
            if start_s - SOUND_LEAD_S > self.start_s:
                container.seek(round((start_s - SOUND_LEAD_S + self._origin_s) * av.time_base))
            yield from _sound(container, picture, -self._origin_s, start_s, end_s)


class ScannedRecording:
    """A broadcast or bare stream. It is read once for its parts, and then sought by byte."""

    stated_s, is_cut_off = 0.0, False

    def __init__(self, source: VideoSource, form: str, stack: ExitStack) -> None:
        self._source, self._form = source, form
        self.parts = find_parts(source, form)
        self._starts = [part.start_s for part in self.parts]
        self.start_s, self.end_s = self._starts[0], self.parts[-1].end_s
        self._stack = stack.enter_context(ExitStack())
        self._open: tuple[Part, InputContainer, Decoder] | None = None
        self.rate = self.parts[0].index.rate

    def frames_from(self, time_s: float, *, need_key: bool = True) -> Frames:
        for part in self._parts_from(time_s):
            try:
                container, decoder = self._opened(part)
            except (av.FFmpegError, ValueError):
                yield None
                continue
            key_s, place = _key_before(part, time_s)
            seek_to_byte(container, place)
            counted_from_s = key_s if self._form in BARE_FORMATS else None
            yield from decoder.frames(part.shift_s, need_key, counted_from_s)

    def sound(self, start_s: float, end_s: float) -> Sound:
        for part in self._parts_from(start_s):
            if part is not self.parts[0] and part.start_s >= end_s:
                return
            with open_range(self._source, self._form, part.start_byte, part.end_byte) as container:
                seek_to_byte(container, _key_before(part, start_s - SOUND_LEAD_S)[1])
                first_s = start_s if part is self.parts[0] else max(start_s, part.start_s)
                span = first_s, min(end_s, part.end_s)
                yield from _sound(container, _track_of(part, container), part.shift_s, *span)

    def _parts_from(self, time_s: float) -> list[Part]:
        return self.parts[max(bisect_right(self._starts, time_s) - 1, 0) :]

    def _opened(self, part: Part) -> tuple[InputContainer, "Decoder"]:
        """Open a part and close the one before, since each holds a decoder's memory."""
        if self._open is None or self._open[0] is not part:
            self._open = None
            self._stack.close()
            opening = open_range(self._source, self._form, part.start_byte, part.end_byte)
            container = self._stack.enter_context(opening)
            self._open = part, container, Decoder(_track_of(part, container))
        return self._open[1:]


def _track_of(part: Part, container: InputContainer) -> av.VideoStream:
    same = (track for track in video_tracks(container) if track.id == part.track_id)
    return next(same, None) or choose_picture(container)


def _key_before(part: Part, time_s: float) -> tuple[float, int]:
    """Return the time stamp and byte of the last key frame up to a time, or the part's start."""
    keys = part.index.keys
    for number in range(bisect_right(keys, time_s - part.shift_s, key=lambda k: k[0]), 0, -1):
        key_s, place = keys[number - 1]
        if place is not None:
            return key_s, place
    return 0.0, 0


class Decoder:
    """Decodes one track from wherever its container has been sought to."""

    def __init__(self, track: av.VideoStream) -> None:
        track.thread_type = "AUTO"
        track.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self._track, self._aspect = track, PixelAspect(track)

    def frames(self, shift_s: float, need_key: bool, counted_from_s: float | None = None) -> Frames:
        """Decode from here on. A bare stream's frames are counted on from `counted_from_s`."""
        track, tick_s = self._track, float(self._track.time_base or 0)
        has_times = has_display_times(track.container.format.name)
        counter = count(counted_from_s or 0, float(1 / frame_rate(track)))
        waiting: deque[float] = deque()  # frames with no times take their packets' in turn

        def timed(frames: list[av.VideoFrame]) -> Frames:
            for frame in frames:
                if waiting or frame.pts is not None:
                    time_s = waiting.popleft() if waiting else (frame.pts or 0) * tick_s
                    yield Decoded(time_s + shift_s, frame, self._aspect.now())

        for packet in read_packets(track.container, [track]):  # type: ignore[arg-type]
            need_key = need_key and not packet.is_keyframe
            own_s = next(counter) if counted_from_s is not None else (packet.dts or 0) * tick_s
            # An empty packet repeats the frame before it. The decoder would take it for the end.
            if need_key or not packet.size:
                continue
            if not has_times:
                waiting.append(own_s)
            try:
                yield from timed(packet.decode())
            except av.FFmpegError:
                if waiting:
                    waiting.popleft()
                yield None
        try:
            yield from timed(track.codec_context.decode(None))
        except av.FFmpegError:
            yield None


def _sound(
    container: InputContainer, picture: av.VideoStream, shift_s: float, start_s: float, end_s: float
) -> Sound:
    if (track := choose_sound(container, picture)) is None:
        return
    for packet in read_packets(container, [track]):
        try:
            frames = packet.decode() if packet.size else []
        except av.FFmpegError:  # a damaged packet is a moment of silence
            continue
        for frame in cast("list[av.AudioFrame]", frames):
            if frame.time is not None and (time_s := frame.time + shift_s) >= start_s:
                if time_s >= end_s:
                    return
                yield time_s, frame
