"""Encodes RGB pictures and stereo sound as an MP4 of H.264 and AAC, which every player opens."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image, ImageOps

from sportlens.core.arrays import Floats
from sportlens.core.errors import OutputError
from sportlens.media.pictures import BT709
from sportlens.media.sound import SOUND_RATE

PIECE_TICK = Fraction(1, 90_000)
FINE = {"crf": "18", "preset": "veryfast"}
# A browser's piece is wanted at once, and each of its frames must leave the encoder as it enters.
QUICK = {"crf": "23", "preset": "ultrafast", "tune": "zerolatency"}
# A clip that goes into a page has a bounded size, and key frames near enough to step through it.
SMALL = {"crf": "27", "preset": "veryfast", "maxrate": "600k", "bufsize": "400k", "g": "30"}
SMALL_SOUND_BITS = 48_000
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}


@dataclass(frozen=True)
class VideoFormat:
    size: tuple[int, int]
    rate: Fraction
    has_sound: bool
    is_small: bool = False


@contextmanager
def encoding_mp4(
    target: Path | IO[bytes], form: VideoFormat, *, is_piece: bool = False
) -> Iterator["Mp4Encoder"]:
    """Write an MP4 at a constant rate, or a piece that a browser can append to others."""
    place: Any = f"file:{target}" if isinstance(target, Path) else target
    try:
        with av.open(place, "w", format="mp4", options=FRAGMENTED if is_piece else {}) as output:
            yield (encoder := Mp4Encoder(output, form, is_piece))
            encoder.finish()
    except OSError as error:  # A full disk is the output's fault, and not the input's.
        name = target.name if isinstance(target, Path) else "a piece"
        raise OutputError(f"cannot cut out {name}: {error.strerror}") from error


class Mp4Encoder:
    def __init__(self, output: Any, form: VideoFormat, is_piece: bool) -> None:
        self.form, self._output, self._is_piece = form, output, is_piece
        options = dict(QUICK if is_piece else SMALL if form.is_small else FINE)
        self._pictures = track = output.add_stream("libx264", form.rate, options)
        track.width, track.height = (max(side // 2 * 2, 2) for side in form.size)
        self._tick, codec = PIECE_TICK if is_piece else 1 / form.rate, track.codec_context
        track.time_base = codec.time_base = self._tick
        # Small clips are made many at once, so threads of their own would only cost time.
        codec.thread_count = self._threads = 1 if form.is_small else 0
        # Chromium heeds these tags only if all four are there.
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = ColorRange.MPEG
        self._sound = (
            output.add_stream("aac", SOUND_RATE, layout="stereo") if form.has_sound else None
        )
        if self._sound and form.is_small:
            self._sound.bit_rate = SMALL_SOUND_BITS
        self._scaler, self._ticks = VideoReformatter(), 0
        self._latest: tuple[Image.Image, av.VideoFrame] | None = None
        self.samples = 0
        """How many samples of sound have been written."""

    @property
    def length_s(self) -> float:
        """Give the length of the pictures that have been written."""
        return float(self._ticks * self._tick)

    def write_picture(self, image: Image.Image, until_s: float | None = None) -> None:
        """Append one frame. In a piece, it shows until the time that is given."""
        if self._latest is None or self._latest[0] is not image:
            self._latest = image, self._converted(image)
        picture = self._latest[1]
        picture.pts, picture.time_base = self._ticks, self._tick
        length = 1 if until_s is None else max(round(until_s / self._tick) - self._ticks, 1)
        self._ticks += length
        self._mux_pictures(self._pictures.encode(picture), length)

    def write_sound(self, samples: Floats) -> None:
        """Append 2 x N samples."""
        if not (self._sound and samples.size):
            return
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", "stereo")
        frame.rate, frame.pts, frame.time_base = SOUND_RATE, self.samples, Fraction(1, SOUND_RATE)
        self.samples += frame.samples
        # The encoder's lead-in lies before zero. In a piece, it would make the pictures late.
        self._output.mux([p for p in self._sound.encode(frame) if p.pts >= 0 or not self._is_piece])

    def finish(self) -> None:
        self._mux_pictures(self._pictures.encode(), 1)
        if self._sound:
            self._output.mux(self._sound.encode())

    def _converted(self, image: Image.Image) -> av.VideoFrame:
        size = self._pictures.width, self._pictures.height
        if image.size != self.form.size or min(image.size) < 2:
            image = ImageOps.pad(image, size)  # Another shape gets black bars, and no stretching.
        # H.264 needs even sides, so an odd one loses its last line.
        rgb = av.VideoFrame.from_ndarray(np.asarray(image)[: size[1], : size[0]], "rgb24")
        return self._scaler.reformat(
            rgb,
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=self._threads,
        )

    def _mux_pictures(self, packets: list[Any], length: int) -> None:
        for packet in packets:
            packet.duration = length
            self._output.mux(packet)
