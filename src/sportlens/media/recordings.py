"""Decodes a file from any time on the video's clock. There is a class for each way of seeking."""

import math
from bisect import bisect_right
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from fractions import Fraction
from functools import cached_property, partial
from typing import Protocol

import av
from av.container import InputContainer

from sportlens.media.containers import (
    BARE_FORMATS,
    VideoSource,
    choose_microphones,
    choose_picture,
    first_time_s,
    open_range,
    read_packets,
    seek_to_byte,
    video_tracks,
)
from sportlens.media.decoding import Decoder, Frames
from sportlens.media.packets import PacketIndex, frame_rate
from sportlens.media.parts import SteadyPart, find_parts
from sportlens.media.sound import SOUND_LEAD_S, Sound, decode_sound

Opener = Callable[[], AbstractContextManager[InputContainer]]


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
    def parts(self) -> list[SteadyPart]:
        """Return the stretches with steady time stamps. This may read the whole file."""

    def frames_from(self, time_s: float, *, need_key: bool = True) -> Frames:
        """Decode from the key frame before that time. An earlier call's frames stop being valid."""

    def sound(self, start_s: float, end_s: float) -> Sound:
        """Yield the pieces of each microphone that play between those times."""


class IndexedRecording:
    """A file such as MP4 or Matroska, which has one clock and which FFmpeg seeks by time."""

    def __init__(
        self, container: InputContainer, reopen: Opener, offset_s: float = 0, threads: int = 0
    ) -> None:
        """`reopen` opens the same bytes again. Its clock starts at `offset_s`."""
        self._container, self._reopen, self._offset_s = container, reopen, offset_s
        self.track = track = choose_picture(container)
        self.track_number = container.streams.video.index(track)
        self._decoder, self._tick_s = Decoder(track, threads), float(track.time_base or 0)
        self.rate = frame_rate(track)
        # Sound may start before zero to prime its decoder. A player does not count that.
        file_start_s = max((container.start_time or 0) / av.time_base, 0)
        is_later = first_time_s(track) - file_start_s > 1e-5
        self.origin_s = (file_start_s if is_later else first_time_s(track)) - offset_s
        """The time stamp at which the video's clock reads zero."""
        self.start_s = first_time_s(track) - self.origin_s
        self.stated_s = self._stated_end_s()
        self.end_s, file_end_s = self._measured_ends_s()
        entries, size = track.index_entries, container.size or math.inf
        lacks_bytes = bool(len(entries)) and entries[-1].pos + entries[-1].size > size
        tolerance_s = 0.02 * (self.stated_s - offset_s) + 1
        self.is_cut_off = lacks_bytes or file_end_s < self.stated_s - tolerance_s

    def _stated_end_s(self) -> float:
        track = self.track
        # FFmpeg shortens an AVI's stated length to fit the file, but leaves its count of frames.
        ticks = track.frames if self._container.format.name == "avi" else track.duration
        if ticks:
            return self.start_s + ticks * self._tick_s
        file_start_s = max(self.origin_s + self._offset_s, 0)
        return self._offset_s + (self._container.duration or 0) / av.time_base - file_start_s

    def _measured_ends_s(self) -> tuple[float, float]:
        """Measure where the picture and the last track end, since headers are often wrong."""
        for place_s in (self.stated_s, 0.9 * self.stated_s - 10, -math.inf):
            self._seek(place_s)
            index, last_s = PacketIndex(self.track), -math.inf
            for packet in read_packets(self._container):
                index.add(packet)
                if packet.pts is not None and packet.time_base:
                    last_s = max(last_s, packet.pts * float(packet.time_base))
            if len(index):
                return index.end_s - self.origin_s, max(index.end_s, last_s) - self.origin_s
        raise ValueError("it has no frames")

    @cached_property
    def parts(self) -> list[SteadyPart]:
        index = PacketIndex(self.track)
        with self._reopen() as container:
            for packet in read_packets(container):
                index.add(packet)
        return [SteadyPart(0, None, self.track.id, -self.origin_s, index)]

    def _seek(self, time_s: float) -> None:
        try:
            ticks = round((max(time_s, self.start_s - 1) + self.origin_s) / self._tick_s)
            self._container.seek(ticks, stream=self.track)
        except av.PermissionError:  # FFmpeg's way to say that no key frame lies before that
            self._container.seek(self.track.start_time or 0, stream=self.track, backward=False)

    def frames_from(self, time_s: float, *, need_key: bool = True) -> Frames:
        self._seek(time_s)
        return self._decoder.frames(-self.origin_s, need_key)

    def sound(self, start_s: float, end_s: float) -> Sound:
        with self._reopen() as container:
            tracks = choose_microphones(container, container.streams.video[self.track_number])
            if start_s - SOUND_LEAD_S > self.start_s:
                container.seek(round((start_s - SOUND_LEAD_S + self.origin_s) * av.time_base))
            yield from decode_sound(container, tracks, -self.origin_s, start_s, end_s)


class ScannedRecording:
    """A broadcast or bare stream. It is read once for its parts, and then sought by byte."""

    stated_s, is_cut_off = 0.0, False

    def __init__(self, source: VideoSource, form: str, stack: ExitStack, threads: int) -> None:
        self._source, self._form, self._threads = source, form, threads
        self.parts = find_parts(source, form)
        self._starts = [part.start_s for part in self.parts]
        self.start_s, self.end_s = self._starts[0], self.parts[-1].end_s
        self._stack = stack.enter_context(ExitStack())
        self._open: tuple[SteadyPart, InputContainer, Decoder] | None = None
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
                tracks = choose_microphones(container, _track_of(part, container))
                yield from decode_sound(container, tracks, part.shift_s, *span)

    def _parts_from(self, time_s: float) -> list[SteadyPart]:
        return self.parts[max(bisect_right(self._starts, time_s) - 1, 0) :]

    def _opened(self, part: SteadyPart) -> tuple[InputContainer, Decoder]:
        """Open a part and close the one before, since each holds a decoder's memory."""
        if self._open is None or self._open[0] is not part:
            self._open = None
            self._stack.close()
            opening = open_range(self._source, self._form, part.start_byte, part.end_byte)
            container = self._stack.enter_context(opening)
            self._open = part, container, Decoder(_track_of(part, container), self._threads)
        return self._open[1:]


class JoinedRecording:
    """Whole files that were joined end to end. They play one after the other."""

    def __init__(
        self,
        source: VideoSource,
        form: str,
        ranges: list[tuple[int, int]],
        stack: ExitStack,
        threads: int,
    ) -> None:
        self._threads = threads
        self._stack, self._pieces = stack.enter_context(ExitStack()), list[tuple[float, Opener]]()
        self._open: tuple[Opener, IndexedRecording] | None = None
        self.start_s = self.end_s = self.stated_s = 0.0
        self.is_cut_off = False
        for start, end in ranges:
            opener = partial(open_range, source, form.partition(",")[0], start, end)
            try:
                piece = self._opened(self.end_s, opener)
            except (av.FFmpegError, ValueError):
                if not self._pieces:
                    raise
                self.is_cut_off = True
                continue
            if not self._pieces:
                self.start_s, self.rate = piece.start_s, piece.rate
            self._pieces.append((self.end_s, opener))
            self.end_s, self.is_cut_off = piece.end_s, self.is_cut_off or piece.is_cut_off

    @cached_property
    def parts(self) -> list[SteadyPart]:
        def of_piece(offset_s: float, opener: Opener) -> list[SteadyPart]:
            with opener() as container:
                return IndexedRecording(container, opener, offset_s).parts

        return [part for piece in self._pieces for part in of_piece(*piece)]

    def frames_from(self, time_s: float, *, need_key: bool = True) -> Frames:
        for piece in self._pieces_from(time_s):
            yield from self._opened(*piece).frames_from(time_s, need_key=need_key)

    def sound(self, start_s: float, end_s: float) -> Sound:
        for offset_s, opener in self._pieces_from(start_s):
            if offset_s < end_s:
                with opener() as container:
                    piece = IndexedRecording(container, opener, offset_s)
                    yield from piece.sound(max(start_s, offset_s), min(end_s, piece.end_s))

    def _pieces_from(self, time_s: float) -> list[tuple[float, Opener]]:
        return self._pieces[max(bisect_right(self._pieces, time_s, key=lambda p: p[0]) - 1, 0) :]

    def _opened(self, offset_s: float, opener: Opener) -> IndexedRecording:
        if self._open is None or self._open[0] is not opener:
            self._open = None
            self._stack.close()
            container = self._stack.enter_context(opener())
            self._open = opener, IndexedRecording(container, opener, offset_s, self._threads)
        return self._open[1]


def _track_of(part: SteadyPart, container: InputContainer) -> av.VideoStream:
    same = (track for track in video_tracks(container) if track.id == part.track_id)
    return next(same, None) or choose_picture(container)


def _key_before(part: SteadyPart, time_s: float) -> tuple[float, int]:
    """Return the time stamp and byte of the last key frame up to a time, or the part's start."""
    keys = part.index.keys
    for number in range(bisect_right(keys, time_s - part.shift_s, key=lambda k: k[0]), 0, -1):
        key_s, place = keys[number - 1]
        if place is not None:
            return key_s, place
    return 0.0, 0
