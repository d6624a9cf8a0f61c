"""Reads the two things in an MP4 or QuickTime header that FFmpeg gets wrong or leaves out.

FFmpeg ignores the speed of an edit. It gives a timecode only as text, without the rate at which
that counts. The layouts are those of ISO/IEC 14496-12 and of Apple's QuickTime File Format.
"""

import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from sportlens.media.containers import VideoSource, open_bytes

MOST_EDITS = 2000
EMPTY_EDIT = -1  # In place of a time in the media, this means that nothing plays.

Box = tuple[int, int]
"""Where the content of a box starts and ends in the file."""


@dataclass(frozen=True)
class EditListEntry:
    """From `start_s` to `end_s`, a player shows the track's media from `media_s` on."""

    start_s: float = 0
    end_s: float = math.inf
    media_s: float = 0
    speed: float = 1

    def media_time(self, time_s: float) -> float:
        """Give the time in the media that plays at `time_s`, or at the edit's nearer end."""
        return (
            self.media_s + (min(max(time_s, self.start_s), self.end_s) - self.start_s) * self.speed
        )

    def shown_time(self, media_s: float) -> float:
        return self.start_s + (media_s - self.media_s) / self.speed


@dataclass(frozen=True)
class TimecodeTrack:
    first: int
    """The count of frames from midnight to the first picture."""
    per_second: int
    """How many frames the timecode counts in a second. The video may have more."""
    drops_frames: bool


def edit_lists(source: VideoSource) -> list[dict[int, list[EditListEntry]]]:
    """Give the edits of each picture and sound track by its id, for each header in the file."""
    with open_bytes(source) as file:
        return [
            {
                _after_dates(file, track, b"tkhd"): _edits(file, movie, track)
                for track in _tracks(file, movie, b"vide", b"soun")
            }
            for movie in _movies(file)
        ]


def timecode_track(source: VideoSource) -> TimecodeTrack | None:
    with open_bytes(source) as file:
        for movie in _movies(file)[:1]:
            for track in _tracks(file, movie, b"tmcd"):
                table = b"mdia", b"minf", b"stbl"
                entry = _read(file, track, (*table, b"stsd"), 41)
                places = _read(file, track, (*table, b"stco"), 12)
                place = int.from_bytes((places or _read(file, track, (*table, b"co64"), 16))[8:])
                flags, scale, frame_ticks, per_second = struct.unpack(
                    ">28xIIIB", entry.ljust(41, b"\0")
                )
                if not (0 < place < file.seek(0, io.SEEK_END) and 0 < frame_ticks <= scale):
                    continue
                if per_second in (0, scale // frame_ticks):  # Some cameras write 29 for 29.97.
                    per_second = round(scale / frame_ticks)
                file.seek(place)
                first = int.from_bytes(file.read(4), signed=True)
                trimmed_s = _edits(file, movie, track)[0].media_s
                first += round(trimmed_s * scale / frame_ticks)
                return TimecodeTrack(first, per_second, drops_frames=bool(flags & 1))
    return None


def _edits(file: BinaryIO, movie: Box, track: Box) -> list[EditListEntry]:
    content = _read(file, track, (b"edts", b"elst"), 8 + 20 * (MOST_EDITS + 1))
    entry = struct.Struct(">Qqi" if content[:1] == b"\1" else ">Iii")
    movie_scale = _after_dates(file, movie, b"mvhd")
    media_scale = _after_dates(file, track, b"mdia", b"mdhd")
    count = min(int.from_bytes(content[4:8]), len(content[8:]) // entry.size)
    if count > MOST_EDITS:
        raise ValueError(f"its edit list has more than {MOST_EDITS:,} edits")
    edits, ticks = list[EditListEntry](), 0
    for number in range(count if movie_scale and media_scale else 0):
        length, media_ticks, speed = entry.unpack_from(content, 8 + number * entry.size)
        start_s, ticks = ticks / movie_scale, ticks + length
        # A fragmented file does not know its length in advance, so its one edit has none.
        is_open_ended = number == count - 1 and not edits
        if media_ticks != EMPTY_EDIT and (length or is_open_ended):
            end_s = ticks / movie_scale if length else math.inf
            edits.append(EditListEntry(start_s, end_s, media_ticks / media_scale, speed / 2**16))
    return edits or [EditListEntry()]


def _movies(file: BinaryIO) -> list[Box]:
    return list(_boxes(file, (0, file.seek(0, io.SEEK_END)), b"moov"))


def _tracks(file: BinaryIO, movie: Box, *kinds: bytes) -> list[Box]:
    tracks = _boxes(file, movie, b"trak")
    return [each for each in tracks if _read(file, each, (b"mdia", b"hdlr"), 12)[8:] in kinds]


def _after_dates(file: BinaryIO, parent: Box, *path: bytes) -> int:
    """Read the number that follows a header's two dates: a track's id, or ticks in a second."""
    content = _read(file, parent, path, 24)
    return int.from_bytes(content[20:24] if content[:1] == b"\1" else content[12:16])


def _read(file: BinaryIO, parent: Box, path: tuple[bytes, ...], most_bytes: int) -> bytes:
    """Read the start of a nested box. It is empty if there is no such box."""
    for name in path:
        parent = next(_boxes(file, parent, name), (0, 0))
    file.seek(parent[0])
    return file.read(min(parent[1] - parent[0], most_bytes))


def _boxes(file: BinaryIO, parent: Box, name: bytes) -> Iterator[Box]:
    """Walk from box to box. Each starts with its size and its name."""
    place, end = parent
    while place + 8 <= end:
        file.seek(place)
        header = file.read(16)
        size, start = int.from_bytes(header[:4]) or end - place, place + 8
        if size == 1:
            size, start = int.from_bytes(header[8:]), place + 16
        if (place := min(place + size, end)) < start:
            return
        if header[4:8] == name:
            yield start, place
