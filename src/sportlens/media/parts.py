"""Splits a recording where its time stamps restart or jump, and gives it one clock.

Broadcast formats are joined, spliced and restarted freely, and have no index. So such a file is
read through once, without decoding. Each part can then be opened as a tidy file of its own.
"""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, islice

import av
from av.container import InputContainer

from sportlens.core.storage import file_state
from sportlens.media.containers import (
    BARE_FORMATS,
    PACKETS_TO_CHOOSE_BY,
    VideoSource,
    choose_picture,
    choose_sound,
    first_time_s,
    open_bytes,
    open_range,
    read_packets,
    seek_to_byte,
    video_tracks,
)
from sportlens.media.packets import PacketIndex

# A longer step forward or back is a new clock, and not a pause. These are FFmpeg's own bounds.
JUMP_FORWARD_S, JUMP_BACK_S = 10.0, 0.1
LONGEST_LEAD_S = 60.0  # sound that starts earlier than this has a clock of its own
LEAST_INSERT_BYTES = 4096
TRANSPORT_PACKET_BYTES = 188
PROGRAMME_TABLE = b"\x47\x40\x00"  # how the transport packet starts that lists the programmes
MOST_TABLE_LEAD_BYTES = 2**18
MOST_PARTS = 20_000

_one_scan = threading.Lock()


@dataclass(frozen=True)
class SteadyPart:
    """A range of a file's bytes in which one track's time stamps run on steadily."""

    start_byte: int
    end_byte: int | None
    track_id: int
    shift_s: float
    """Adding this to one of the part's time stamps gives the time on the video's clock."""
    index: PacketIndex

    @property
    def start_s(self) -> float:
        return float(self.index.starts[0]) + self.shift_s

    @property
    def end_s(self) -> float:
        return self.index.end_s + self.shift_s


def find_parts(source: VideoSource, form: str) -> list[SteadyPart]:
    """Return a file's parts in order. They are remembered, as each span of a video asks again."""
    if isinstance(source, bytes):
        return _scan(source, form)
    with _one_scan:
        return _cached_scan(source.resolve(), form, file_state(source))


@lru_cache(maxsize=32)
def _cached_scan(source: VideoSource, form: str, state: str | None) -> list[SteadyPart]:
    return _scan(source, form)


def _scan(source: VideoSource, form: str) -> list[SteadyPart]:
    parts: list[SteadyPart] = []
    start: int | None = 0
    for _ in range(MOST_PARTS):
        if start is None:
            break
        here, start = start, None
        try:
            with open_range(source, form, here) as container:
                track = _opening_track(container, is_first_part=not parts)
                index, last, end, seen = _read_until_jump(container, track)
                track_id, lead_s = track.id, _sound_lead_s(container, track)
        except (av.FFmpegError, ValueError):
            if not parts:
                raise
            break  # what follows the last recording holds no video
        start = end = None if end is None else here + end
        if not len(index):
            continue
        if form == "mpegts":
            after = here + last + TRANSPORT_PACKET_BYTES // 2
            start = end and _first_picture(source, after, end, track_id)
            end = _before_tables(source, after, end)
            if other := _other_track_start(source, after, end, seen):
                start, end = other, _before_tables(source, after, other)
        shift_s = (parts[-1].end_s if parts else lead_s) - float(index.starts[0])
        parts.append(SteadyPart(here, end, track_id, shift_s, index))
    else:
        raise ValueError(f"its clock restarts more than {MOST_PARTS:,} times")
    if not parts:
        raise ValueError("it has no frames")
    return parts


def _opening_track(container: InputContainer, *, is_first_part: bool) -> av.VideoStream:
    """Return the track that a part starts with.

    In a multiplex, it is the first part's programme.
    """
    if len(tracks := video_tracks(container)) < 2:
        return choose_picture(container)
    packets = islice(read_packets(container, tracks), PACKETS_TO_CHOOSE_BY)
    order = [index for _, index in sorted((p.pos or 0, p.stream_index) for p in packets)]
    track = next((track for track in tracks if [track.index] == order[:1]), None)
    runs = [index for index, _ in groupby(order)]
    are_interleaved = len(runs) > 2 * len(set(runs)) or len(set(order[:2])) > 1
    if track is None or (is_first_part and are_interleaved):
        seek_to_byte(container, 0)
        track = choose_picture(container)
    seek_to_byte(container, 0)
    return track


def _read_until_jump(
    container: InputContainer, track: av.VideoStream
) -> tuple[PacketIndex, int, int | None, set[int]]:
    """Index a track up to the first jump of its clock.

    It gives the index, the place of the last packet before the jump, the place of the first one
    after it if there is one, and the ids of the video tracks that ran beside this one.
    """
    index, sound = PacketIndex(track), choose_sound(container, track)
    can_jump = container.format.name not in BARE_FORMATS
    last, end, latest_s, reached_s = 0, None, None, 0.0
    first_places = {track.id: 0}
    tracks = [*video_tracks(container), *([sound] if sound else [])]
    for packet in read_packets(container, tracks):
        stream, ticks = packet.stream, packet.dts
        time_s = None if ticks is None else ticks * float(stream.time_base)
        if stream is sound:  # while the sound runs on, a long wait for a picture is no jump
            if time_s is not None and reached_s < time_s < reached_s + JUMP_FORWARD_S:
                reached_s = time_s
        elif stream is not track:
            first_places.setdefault(stream.id, packet.pos or 0)
        else:
            if time_s is not None and can_jump:
                is_steady = latest_s is None or (
                    latest_s - JUMP_BACK_S <= time_s <= reached_s + JUMP_FORWARD_S
                )
                if not is_steady and packet.pos:
                    end = packet.pos
                    break
                reached_s = time_s if latest_s is None else max(reached_s, time_s)
                latest_s = time_s
            index.add(packet)
            last = packet.pos or last
    return index, last, end, {each for each, place in first_places.items() if place <= last}


def _sound_lead_s(container: InputContainer, track: av.VideoStream) -> float:
    """Return how long the sound plays before the first picture."""
    sound = choose_sound(container, track)
    if sound is None or sound.start_time is None:
        return 0.0
    lead_s = first_time_s(track) - first_time_s(sound)
    return lead_s if 0 < lead_s < LONGEST_LEAD_S else 0.0


def _before_tables(source: VideoSource, start: int, end: int | None) -> int | None:
    """Move the end of a part back to where the next recording's programme tables begin.

    Those may announce another codec. FFmpeg aborts the process if a file ends just after that.
    """
    if end is None:
        return None
    content = _bytes_before(source, start, end)
    found = content.rfind(PROGRAMME_TABLE)
    return end if found < 0 else end - len(content) + found


def _first_picture(source: VideoSource, start: int, end: int, track_id: int) -> int:
    """Find where the next part's first picture starts, which is at `end` or a little before.

    After a change of codec, FFmpeg gives the first picture no time, so the jump is seen late.
    """
    content = _bytes_before(source, start, end)
    header = re.escape(bytes([0x47, 0x40 | track_id >> 8, track_id & 0xFF]))
    found = re.search(header + rb".{1,181}?\0\0\x01[\xe0-\xef]", content, re.DOTALL)
    return end - len(content) + found.start() if found else end


def _bytes_before(source: VideoSource, start: int, end: int) -> bytes:
    with open_bytes(source) as file:
        return file.read(end - file.seek(max(start, end - MOST_TABLE_LEAD_BYTES)))


def _other_track_start(
    source: VideoSource, start: int, end: int | None, seen: set[int]
) -> int | None:
    """Find where, in these bytes, a recording starts whose video track's id is not in `seen`."""
    if end is not None and end - start < LEAST_INSERT_BYTES:
        return None
    with suppress(av.FFmpegError), open_range(source, "mpegts", start, end) as container:
        if others := [track for track in video_tracks(container) if track.id not in seen]:
            places = (packet.pos for packet in read_packets(container, others))
            return next((start + place for place in places if place is not None), None)
    return None
