"""Frames of a video file by time, upright and with square pixels."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from sportlens.errors import UnreadableError
from sportlens.media.images import open_file

# Containers that hold their own frames. FFmpeg's playlists would open other files and URLs.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,ivf,yuv4mpegpipe"
MAX_FRAME_PIXELS = 8192 * 8192
SEEK_BEYOND_S = 3.0  # a nearer frame is reached sooner by decoding on


@dataclass(frozen=True)
class Frame:
    time_s: float
    """From the start of the video."""
    image: Image.Image

    @property
    def file_name(self) -> str:
        return f"{max(self.time_s, 0):09.3f}.jpg"


class Video:
    def __init__(self, container: InputContainer) -> None:
        streams = [
            stream
            for stream in container.streams.video
            if not stream.disposition & av.stream.Disposition.attached_pic
        ]
        if not streams or streams[0].codec_context is None:
            raise ValueError("it has no video track that can be decoded")
        self._container, self._stream = container, streams[0]
        self._stream.thread_type = "AUTO"
        self._stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self._tick_s = float(self._stream.time_base or 0)
        self._start = self._stream.start_time or 0
        self.duration_s = self._duration_s()

    def _duration_s(self) -> float:
        if self._stream.duration:
            return self._stream.duration * self._tick_s
        if self._container.duration:
            return self._container.duration / av.time_base
        # A recording that was never closed has no duration in its header.
        packets = self._container.demux(self._stream)
        return self._seconds(max((p.pts for p in packets if p.pts is not None), default=0))

    def _seconds(self, pts: int) -> float:
        return (pts - self._start) * self._tick_s

    def frames_at(self, times_s: Iterable[float]) -> Iterator[Frame]:
        """The frame that shows at each time, in rising order. One frame may answer several."""
        frames: Iterator[tuple[float, av.VideoFrame]] = iter(())
        shown = coming = None
        for time_s in sorted(times_s):
            if shown is None or (coming and time_s - coming[0] > SEEK_BEYOND_S):
                shown, frames = self._from(time_s)
                coming = next(frames, None)
            while coming and coming[0] <= time_s + 1e-6:
                shown, coming = coming, next(frames, None)
            yield Frame(shown[0], self._upright(shown[1]))

    def _from(
        self, time_s: float
    ) -> tuple[tuple[float, av.VideoFrame], Iterator[tuple[float, av.VideoFrame]]]:
        """A frame at or before `time_s`, and the frames after it."""
        back_s = 0.0
        while True:  # without an index, as in MPEG-TS, a seek can land after the wanted key frame
            place = self._start + round((time_s - back_s) / self._tick_s)
            self._container.seek(place, stream=self._stream)
            decoded = self._container.decode(self._stream)
            frames = ((self._seconds(f.pts), f) for f in decoded if f.pts is not None)
            first, at_start = next(frames, None), back_s > time_s + 1
            if first and (first[0] <= time_s + 1e-6 or at_start):
                return first, frames
            if at_start:
                raise ValueError("none of its frames can be decoded")
            back_s = 2 * back_s + 1

    def _upright(self, frame: av.VideoFrame) -> Image.Image:
        stretch = float(self._stream.sample_aspect_ratio or 1)
        width = round(frame.width * (stretch if 0.2 <= stretch <= 5 else 1))
        image: Image.Image = frame.to_image(width=width, height=frame.height)
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return image
        # `frame.rotation` alone would hide a mirror.
        a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
        if a * d - b * c < 0:
            image, a, b = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), -a, -b
        return image.rotate(-90 * round(math.degrees(math.atan2(b, a)) / 90), expand=True)


@contextmanager
def open_video(path: Path) -> Iterator[Video]:
    """Any failure to decode, also later in the block, becomes an `UnreadableError`."""
    with open_file(path):
        pass  # an ordinary file, and not empty
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", options=options, metadata_errors="replace") as container:
            yield Video(container)
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreadableError(str(path), f"not a video that can be read: {cause}") from error
