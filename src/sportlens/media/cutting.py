"""Joins spans of videos into an MP4. They are encoded again, so that each starts on its frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
from PIL import Image, ImageOps

from sportlens.core.arrays import Floats
from sportlens.core.errors import OutputError
from sportlens.media.decoding import Sound
from sportlens.media.video import SAME_TIME_S, Video, open_video

SOUND_RATE = 48_000
TICK = Fraction(1, 90_000)
BT601_MATRIX = 6  # the one that the conversion from RGB uses; untagged, players would guess
SOUND_LEAD_S = 0.1  # Sound is decoded from this much earlier, and trimmed to the sample.
FINE = {"crf": "18", "preset": "veryfast"}
# A browser's piece is wanted at once, and each of its frames must leave the encoder as it enters.
QUICK = {"crf": "23", "preset": "ultrafast", "tune": "zerolatency"}
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}


def cut(source: Path, start_s: float, end_s: float, target: Path) -> None:
    """Write an MP4 that looks and sounds as a player shows that span of `source`."""
    with open_video(source) as video:
        size = video.frame_at(start_s).image.size
        with writing_mp4(target, size, video.rate, has_sound=has_sound(video)) as writer:
            writer.add(video, start_s, end_s)


def has_sound(video: Video) -> bool:
    return next(video.recording.sound(0, video.duration_s), None) is not None


@contextmanager
def writing_mp4(
    target: Path | IO[bytes], size: tuple[int, int], rate: Fraction, *, has_sound: bool
) -> Iterator["Mp4Writer"]:
    """Write a file, or to an open `target` a piece for a browser."""
    is_piece = not isinstance(target, Path)
    place: Any = target if is_piece else f"file:{target}"
    try:
        with av.open(place, "w", format="mp4", options=FRAGMENTED if is_piece else {}) as output:
            yield (writer := Mp4Writer(output, size, rate, has_sound, is_piece))
            writer.finish()
    except OSError as error:  # A full disk is the output's fault, and not the input's.
        name = target.name if isinstance(target, Path) else "a piece"
        raise OutputError(f"cannot cut out {name}: {error.strerror}") from error


class Mp4Writer:
    def __init__(
        self, output: Any, size: tuple[int, int], rate: Fraction, has_sound: bool, is_piece: bool
    ) -> None:
        self._output, self._size, self._is_piece = output, size, is_piece
        self._pictures = track = output.add_stream(
            "libx264", rate, dict(QUICK if is_piece else FINE)
        )
        track.width, track.height = (max(side // 2 * 2, 2) for side in size)
        track.time_base = track.codec_context.time_base = TICK
        track.codec_context.colorspace = BT601_MATRIX
        self._sound = output.add_stream("aac", SOUND_RATE, layout="stereo") if has_sound else None
        self._length_s, self._ticks, self._samples = 0.0, -1, 0

    def add(self, video: Video, start_s: float, end_s: float) -> None:
        """Append a span. Its sound is silence where the recording has none."""
        shift_s, time_s = self._length_s - start_s, start_s
        self._length_s += end_s - start_s
        sound = video.recording.sound(start_s - SOUND_LEAD_S, end_s) if self._sound else iter(())
        pieces = self._write_sound(sound, shift_s)
        while time_s < end_s - 1000 * SAME_TIME_S or time_s == start_s:
            frame = video.frame_at(time_s)
            until_s = min(frame.until_s, end_s)
            self._write_picture(frame.image, time_s + shift_s, until_s - time_s)
            time_s = frame.until_s
            while self._samples < (until_s + shift_s) * SOUND_RATE and next(pieces, False):
                pass
        list(pieces)

    def add_still(self, image: Image.Image, length_s: float) -> None:
        start_s, self._length_s = self._length_s, self._length_s + length_s
        for time_s in np.arange(0, length_s, 0.2).tolist():
            self._write_picture(image, start_s + time_s, 0.2)
        list(self._write_sound(iter(()), 0))

    def finish(self) -> None:
        self._output.mux(self._pictures.encode())
        if self._sound:
            self._output.mux(self._sound.encode())

    def _write_picture(self, image: Image.Image, time_s: float, length_s: float) -> None:
        # A picture of another shape gets black bars, and is not stretched.
        image = image if image.size == self._size else ImageOps.pad(image, self._size)
        track = self._pictures
        picture = av.VideoFrame.from_ndarray(
            np.asarray(image)[: track.height, : track.width], "rgb24"
        )
        self._ticks = max(round(time_s / TICK), self._ticks + 1)
        picture.pts, picture.time_base = self._ticks, TICK
        for packet in track.encode(picture):
            if self._is_piece:
                packet.duration = max(round(length_s / TICK), 1)
            self._output.mux(packet)

    def _write_sound(self, sound: Sound, shift_s: float) -> Iterator[bool]:
        """Write a span's sound up to the present length, and pause after each of its frames."""
        setup, resampler, is_first = None, av.AudioResampler(), True
        end = round(self._length_s * SOUND_RATE)
        for time_s, frame in sound:
            # A broadcast goes from stereo to 5.1 and back at its breaks.
            if setup != (setup := (frame.format.name, frame.layout.name, frame.rate)):
                resampler = av.AudioResampler("fltp", "stereo", SOUND_RATE)
            early = self._samples - round((time_s + shift_s) * SOUND_RATE)
            if early < -SOUND_RATE // 100:
                self._write_silence(min(self._samples - early, end))
            # Small errors in the time stamps are let be. Two parts' sound overlaps at their join.
            skip = max(early, 0) if is_first or early > SOUND_RATE // 20 else 0
            frame.pts = None
            for piece in resampler.resample(frame):
                samples = piece.to_ndarray()[:, skip:][:, : end - self._samples]
                self._write_samples(np.asarray(samples, np.float32))
                skip, is_first = max(skip - piece.samples, 0), is_first and not samples.size
            yield True
        self._write_silence(end)

    def _write_silence(self, end: int) -> None:
        while self._sound and self._samples < end:
            self._write_samples(np.zeros((2, min(end - self._samples, SOUND_RATE)), np.float32))

    def _write_samples(self, samples: Floats) -> None:
        if not (self._sound and samples.size):
            return
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", "stereo")
        frame.rate, frame.pts, frame.time_base = SOUND_RATE, self._samples, Fraction(1, SOUND_RATE)
        self._samples += frame.samples
        # The encoder's lead-in lies before zero. In a piece, it would make the pictures late.
        self._output.mux([p for p in self._sound.encode(frame) if p.pts >= 0 or not self._is_piece])
