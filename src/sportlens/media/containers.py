"""Opens a video file, or a range of its bytes, and chooses its tracks as a player would."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import av
from av.container import InputContainer
from av.stream import Disposition

# These containers hold their own frames. FFmpeg's playlists would open other files and URLs.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,ivf,yuv4mpegpipe"
FILE_OPTIONS = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
# These formats have no container. They hold no times, so their frames are counted.
BARE_FORMATS = ("h264", "hevc", "mpegvideo", "m4v")
# These formats have no header and no index. They can be joined or split at any byte.
BYTE_STREAMS = ("mpegts", "mpeg", *BARE_FORMATS)
OPTIONS = FILE_OPTIONS | {
    "format_whitelist": ",".join([CONTAINERS, *BARE_FORMATS]),
    "skip_estimate_duration_from_pts": "1",  # the estimate assumes that the clock never restarts
}
PACKETS_TO_CHOOSE_BY = 200
MOST_FAILURES_IN_A_ROW = 1000
NO_LANGUAGE = (None, "", "und")
SPOKEN_VERSIONS = Disposition.dub | Disposition.visual_impaired | Disposition.hearing_impaired

Packet: TypeAlias = "av.Packet[Any]"
VideoSource = Path | bytes


class ByteRange(io.RawIOBase):
    """Shows a range of a file's bytes as if it were a whole file."""

    def __init__(self, file: BinaryIO, start: int, end: int | None) -> None:
        self._file, self._start = file, start
        self._end = file.seek(0, io.SEEK_END) if end is None else end
        file.seek(start)

    def read(self, size: int = -1) -> bytes:
        left = max(self._end - self._file.tell(), 0)
        return self._file.read(left if size < 0 else min(size, left))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        base = (self._start, self._file.tell(), self._end)[whence]
        return self._file.seek(max(base + offset, self._start)) - self._start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def open_bytes(source: VideoSource) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def open_container(source: VideoSource, **options: str) -> InputContainer:
    file = io.BytesIO(source) if isinstance(source, bytes) else f"file:{source}"
    try:
        return av.open(file, "r", container_options=OPTIONS | options, metadata_errors="replace")
    except av.InvalidDataError as error:
        with open_bytes(source) as start:
            if start.read(8)[4:] == b"ftyp":  # an MP4 file, whose index is usually written last
                raise ValueError("its index is missing or damaged. Was it cut off?") from error
        raise


@contextmanager
def open_range(
    source: VideoSource, form: str, start: int, end: int | None = None
) -> Iterator[InputContainer]:
    """Open some bytes of a file whose format, `form`, is one of `BYTE_STREAMS`."""
    with ExitStack() as stack:
        yield stack.enter_context(
            av.open(
                ByteRange(stack.enter_context(open_bytes(source)), start, end),
                "r",
                format=form,
                container_options=dict(OPTIONS),
                metadata_errors="replace",
            )
        )


def read_packets(container: InputContainer, tracks: Sequence[Any] = ()) -> Iterator[Packet]:
    """Yield the remaining packets of those tracks, or of all, and read on past damage."""
    failures = 0
    while failures < MOST_FAILURES_IN_A_ROW:
        try:
            for packet in container.demux(*tracks):
                if packet.size or packet.dts is not None:  # PyAV ends each track with an empty one
                    failures = 0
                    yield packet
            return
        except (av.InvalidDataError, av.PatchWelcomeError):
            failures += 1
        except IndexError:  # PyAV raises this at the end, if a track appeared after the opening
            return


def video_tracks(container: InputContainer) -> list[av.VideoStream]:
    """Return the video tracks that can be decoded and are not cover art."""
    return [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & Disposition.attached_pic
    ]


def choose_picture(container: InputContainer) -> av.VideoStream:
    """Choose the track that a player would show. This may read packets, so seek afterwards.

    Moving pictures go before a still or an empty track, then the default track, then the largest.
    """
    if not (tracks := video_tracks(container)):
        raise ValueError("it has no video track that can be decoded")
    if len(tracks) == 1:
        return tracks[0]
    packets = islice(read_packets(container, tracks), PACKETS_TO_CHOOSE_BY)
    counts = Counter(packet.stream.index for packet in packets)
    return max(tracks, key=lambda t: (min(counts[t.index], 2), _is_default(t), t.width * t.height))


def choose_sound(container: InputContainer, picture: av.VideoStream) -> av.AudioStream | None:
    """Choose the default sound track or else, as in a multiplex, the first after the picture's."""
    tracks = _sound_tracks(container)
    return max(tracks, key=lambda t: (_is_default(t), t.index > picture.index), default=None)


def choose_microphones(container: InputContainer, picture: av.VideoStream) -> list[av.AudioStream]:
    """Choose the sound tracks to mix, since a camera or a recorder gives each microphone its own.

    Tracks that are meant in place of the main one are left out: another language or a description,
    and in a broadcast another programme, or the same sound in another codec.
    """
    if (main := choose_sound(container, picture)) is None:
        return []
    others = [t for t in _sound_tracks(container) if t is not main]
    others = [t for t in others if not t.disposition & SPOKEN_VERSIONS]
    if container.format.name in BYTE_STREAMS:
        is_one_programme = len(container.streams.video) == 1
        others = [track for track in others if is_one_programme and track.name == main.name]
    tracks = [main, *others]
    language = next((t.language for t in tracks if t.language not in NO_LANGUAGE), None)
    return [track for track in tracks if track.language in (language, *NO_LANGUAGE)]


def _sound_tracks(container: InputContainer) -> list[av.AudioStream]:
    return [t for t in container.streams.audio if t.codec_context and t.sample_rate]


def _is_default(track: av.stream.Stream) -> bool:
    return bool(track.disposition & Disposition.default)


def first_time_s(track: av.stream.Stream) -> float:
    """Return when a track starts, by the container's own time stamps."""
    return (track.start_time or 0) * float(track.time_base or 0)


def seek_to_byte(container: InputContainer, place: int) -> None:
    with suppress(av.EOFError):
        container.seek(place, unsupported_byte_offset=True)
