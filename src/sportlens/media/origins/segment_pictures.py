"""Decodes pictures from the bytes of a segment, which may be only its start."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO

import av
from PIL import Image

from sportlens.media.containers import Packet, read_packets, video_tracks
from sportlens.media.live import LiveDecoder
from sportlens.media.streams import BYTES_OPTIONS

# With no decoder allowed, opening does not decode the first frames only to describe them.
OPTIONS = BYTES_OPTIONS | {"codec_whitelist": "none", "fpsprobesize": "0", "analyzeduration": "1"}
MOST_DISGUISE_BYTES = 2**16
_TRANSPORT_STREAM = re.compile(rb"(?:G.{187}){4}G", re.DOTALL)


def picture_at(content: bytes, is_whole: bool, offset_s: float) -> tuple[Image.Image, int] | None:
    """Give the picture `offset_s` after the first key frame, and the bytes that it needed.

    The result is None if those bytes are not all there.
    """
    with _packets(content) as (track, packets):
        packets = packets if is_whole else packets[:-1]  # The last one may be cut off.
        due = (
            i for i, packet in enumerate(packets) if _seconds(packet, packets) >= offset_s - 1e-3
        )
        if track is None or (last := next(due, None)) is None:
            return None
        first = max(index for index in range(last + 1) if packets[index].is_keyframe)
        decoder = LiveDecoder(track)
        frames = _decoded(decoder, packets[first : last + 1])
        if not (frame := next((each for each in frames if each.pts == packets[last].pts), None)):
            return None
        needed = (packets[last].pos or 0) + packets[last].size
        return decoder.picture(frame), needed


def every_picture(content: bytes, gap_s: float) -> Iterator[tuple[float, Image.Image]]:
    """Yield a picture in each `gap_s` of a whole segment, with its time from the first."""
    with _packets(content) as (track, packets):
        if track is None:
            return
        decoder, tick = LiveDecoder(track), -1
        for frame in _decoded(decoder, packets):
            if tick != (tick := int((time_s := _seconds(frame, packets)) // gap_s)):
                yield time_s, decoder.picture(frame)


@contextmanager
def _packets(content: bytes) -> Iterator[tuple[av.VideoStream | None, list[Packet]]]:
    """Give the video track, and its packets from the first key frame on."""
    # Some origins put the start of an image before a segment, to host it where images are free.
    found = _TRANSPORT_STREAM.search(content, 0, MOST_DISGUISE_BYTES)
    form = "mpegts" if found and content[4:8] not in (b"ftyp", b"moov") else None
    file = BytesIO(content[found.start() :] if found and form else content)
    try:
        container = av.open(file, "r", form, None, dict(OPTIONS), metadata_errors="replace")
    except (av.FFmpegError, ValueError, OSError):
        yield None, []
        return
    with container:
        tracks = video_tracks(container)[:1]
        packets: list[Packet] = []
        with suppress(av.FFmpegError):  # The bytes may end anywhere.
            for packet in read_packets(container, tracks) if tracks else ():
                if packet.pts is not None and (packets or packet.is_keyframe):
                    packets.append(packet)
        yield (tracks[0] if packets else None), packets


def _seconds(item: "Packet | av.VideoFrame", packets: list[Packet]) -> float:
    return ((item.pts or 0) - (packets[0].pts or 0)) * float(packets[0].time_base or 0)


def _decoded(decoder: LiveDecoder, packets: list[Packet]) -> Iterator[av.VideoFrame]:
    for packet in [*packets, None]:
        yield from decoder.decode(packet)
