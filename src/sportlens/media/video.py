"""Frames of a video file by time, upright and with square pixels."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from io import BytesIO
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from sportlens.errors import UnreadableError
from sportlens.media.images import open_file

# Containers that hold their own frames. FFmpeg's playlists would open other files and URLs.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,ivf,yuv4mpegpipe"
FILE_OPTIONS = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
MAX_FRAME_PIXELS = 8192 * 8192
SEEK_BEYOND_S = 3.0  # a nearer frame is reached sooner by decoding on
SAME_TIME_S = 1e-6

Timed = tuple[float, av.VideoFrame]


@dataclass(frozen=True)
class Frame:
    time_s: float
    """From the start of the video."""
    image: Image.Image
    until_s: float = math.inf
    """When the next frame comes."""

    @property
    def file_name(self) -> str:
        return f"{max(self.time_s, 0):09.3f}.jpg"


def video_tracks(container: InputContainer) -> list[av.VideoStream]:
    return [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic
    ]


class Upright:
    """Turns a track's frames into pictures as a player shows them."""

    def __init__(self, track: av.VideoStream) -> None:
        self._track, self._scaler = track, av.video.reformatter.VideoReformatter()

    def __call__(self, frame: av.VideoFrame, longest_side: int | None) -> Image.Image:
        stretch = float(self._track.sample_aspect_ratio or 1)
        size = frame.width * (stretch if 0.2 <= stretch <= 5 else 1), frame.height
        scale = min((longest_side or math.inf) / max(size), 1)
        width, height = (max(round(side * scale), 1) for side in size)
        scaled = self._scaler.reformat(frame, width, height, "rgb24", interpolation="AREA")
        image = Image.fromarray(scaled.to_ndarray())
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return image
        # `frame.rotation` alone would hide a mirror.
        a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
        if a * d - b * c < 0:
            image, a, b = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), -a, -b
        return image.rotate(-90 * round(math.degrees(math.atan2(b, a)) / 90), expand=True)


class Video:
    def __init__(self, container: InputContainer, longest_side: int | None) -> None:
        if not (streams := video_tracks(container)):
            raise ValueError("it has no video track that can be decoded")
        self._container, self._stream = container, streams[0]
        self._stream.thread_type = "AUTO"
        self._stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self._longest_side = longest_side
        self._upright = Upright(self._stream)
        self._tick_s = float(self._stream.time_base or 0)
        self._start = self._stream.start_time or 0
        # These keep only the order of decoding, and FFmpeg's guess at the order of showing fails.
        self._has_times = container.format.name not in ("avi", "asf")
        self.rate = self._stream.guessed_rate or Fraction(25)
        self.origin_s = self._start * self._tick_s
        """The first frame's time in the container."""
        self.stated_s = self._stated_s()
        """The length that the header claims."""
        self.duration_s = self._measured_s()
        self._frames: Iterator[Timed] = iter(())
        self._shown: Timed | None = None
        self._coming: Timed | None = None
        self._latest: Frame | None = None
        self._seek_beyond_s = SEEK_BEYOND_S

    def _stated_s(self) -> float:
        if self._stream.duration:
            return self._stream.duration * self._tick_s
        alone = len(self._container.streams) == 1  # or it may be the length of the sound
        return (self._container.duration or 0) / av.time_base if alone else 0

    def _measured_s(self) -> float:
        """To the end of the last frame that is there. Headers are wrong, or missing, too often."""
        index = self._stream.index_entries
        if len(index) and index[-1].pos + index[-1].size > (self._container.size or math.inf):
            raise ValueError("the file is cut short")
        guess_s = self.stated_s or (self._container.duration or 0) / av.time_base
        for place_s in (guess_s, 0.9 * guess_s - 10, 0):
            self._seek(max(place_s, 0))
            if ends := max(((start + length,) for start, length in self._packets()), default=None):
                return ends[0]
        raise ValueError("it has no frames")

    def frame_times(self) -> list[float]:
        """When each frame starts, and when the last one ends. It reads the whole file."""
        self._seek(0)
        return [*sorted(start for start, _ in self._packets()), self.duration_s]

    def key_times(self) -> list[float]:
        """When the frames start that decode on their own. It reads the whole file."""
        self._seek(0)
        return sorted(start for start, _ in self._packets(only_keys=True))

    def _packets(self, *, only_keys: bool = False) -> Iterator[tuple[float, float]]:
        """The start and the length of each frame from here on, without decoding."""
        usual_s = 1 / float(self.rate)
        for packet in self._container.demux(self._stream):
            ticks = packet.pts if self._has_times and packet.pts is not None else packet.dts
            is_wanted = packet.size and (packet.is_keyframe or not only_keys)
            if ticks is not None and is_wanted and not packet.is_discard:
                yield self._seconds(ticks), (packet.duration or 0) * self._tick_s or usual_s

    def _seconds(self, ticks: int) -> float:
        return (ticks - self._start) * self._tick_s

    def _seek(self, time_s: float) -> None:
        self._shown = None
        place = self._start + round(time_s / self._tick_s)
        try:
            self._container.seek(place, stream=self._stream)
        except av.PermissionError:  # FFmpeg's way to say that no key frame lies before that
            self._container.seek(self._start, stream=self._stream, backward=False)

    def frames_at(self, times_s: Iterable[float]) -> Iterator[Frame]:
        """In rising order of time. One frame may answer several times."""
        return map(self.at, sorted(times_s))

    def at(self, time_s: float) -> Frame:
        """The frame that shows at that time. It is quickest when the times rise."""
        time_s += SAME_TIME_S
        if (
            self._shown is None
            or time_s < self._shown[0] > SAME_TIME_S
            or (self._coming and time_s - self._coming[0] > self._seek_beyond_s)
        ):
            self._shown = self._go_to(time_s)
            self._coming = next(self._frames, None)
            # With key frames far apart, each seek would decode the same stretch again.
            self._seek_beyond_s = max(self._seek_beyond_s, time_s - self._shown[0])
        while self._coming and self._coming[0] <= time_s:
            self._shown, self._coming = self._coming, next(self._frames, None)
        if self._latest is None or self._latest.time_s != self._shown[0]:
            until_s = self._coming[0] if self._coming else math.inf
            image = self._upright(self._shown[1], self._longest_side)
            self._latest = Frame(self._shown[0], image, until_s)
        return self._latest

    def _go_to(self, time_s: float) -> Timed:
        """A frame at or before `time_s`. The frames after it are left in `_frames`."""
        back_s = 0.0
        while True:  # without an index, as in MPEG-TS, a seek can land after the wanted key frame
            self._seek(time_s - back_s)
            self._frames = self._decoded()
            first, at_start = next(self._frames, None), back_s > time_s + 1
            if first and (first[0] <= time_s or at_start):
                return first
            if at_start:
                raise ValueError("none of its frames can be decoded")
            back_s = 2 * back_s + 1

    def _decoded(self) -> Iterator[Timed]:
        waiting: list[int] = []  # without times of their own, frames take the packets' in turn
        for packet in self._container.demux(self._stream):
            is_start = waiting or packet.is_keyframe or self._shown
            if not self._has_times and packet.dts is not None and packet.size and is_start:
                waiting.append(packet.dts)
            for frame in packet.decode():
                ticks = waiting.pop(0) if waiting else frame.pts
                if ticks is not None:
                    yield self._seconds(ticks), frame


@contextmanager
def open_video(source: Path | bytes, longest_side: int | None = None) -> Iterator[Video]:
    """Any failure to decode, also later in the block, becomes an `UnreadableError`.

    Frames larger than `longest_side` are shrunk to it.
    """
    name = "<bytes>" if isinstance(source, bytes) else os.fspath(source)
    if not isinstance(source, bytes):
        with open_file(source):
            pass  # an ordinary file, and not empty
    file = BytesIO(source) if isinstance(source, bytes) else f"file:{name}"
    try:
        with av.open(file, "r", options=dict(FILE_OPTIONS), metadata_errors="replace") as container:
            yield Video(container, longest_side)
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreadableError(name, f"not a video that can be read: {cause}") from error
