"""Cuts a span out of a video. The span is encoded again, so that it starts on the exact frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from PIL import ImageOps

from sportlens.core.errors import OutputError
from sportlens.media.decoding import Sound
from sportlens.media.video import SAME_TIME_S, open_video

SOUND_RATE = 48_000
TICK = Fraction(1, 90_000)
BT601_MATRIX = 6  # the one that the conversion from RGB uses; untagged, players would guess


def cut(source: Path, start_s: float, end_s: float, target: Path) -> None:
    """Write an MP4 that looks and sounds as a player shows that span of `source`."""
    with open_video(source) as video, _open_output(target) as output:
        frame = video.frame_at(start_s)
        width, height = (max(side // 2 * 2, 2) for side in frame.image.size)
        first_size = frame.image.size
        track = output.add_stream("libx264", video.rate, {"crf": "18", "preset": "veryfast"})
        track.width, track.height = width, height
        track.time_base = track.codec_context.time_base = TICK
        track.codec_context.colorspace = BT601_MATRIX
        _write_sound(video.recording.sound(start_s, end_s), output, start_s)
        ticks = 0
        while True:
            # Where the picture changes its shape, it gets black bars and is not stretched.
            is_same = frame.image.size == first_size
            image = frame.image if is_same else ImageOps.pad(frame.image, first_size)
            picture = av.VideoFrame.from_image(image.crop((0, 0, width, height)))
            picture.pts, picture.time_base = ticks, TICK
            output.mux(track.encode(picture))
            if frame.until_s >= end_s - 1000 * SAME_TIME_S:
                break
            frame = video.frame_at(frame.until_s)
            ticks = max(round((frame.time_s - start_s) / TICK), ticks + 1)
        output.mux(track.encode())


@contextmanager
def _open_output(target: Path) -> Iterator[Any]:
    """Open an MP4 for writing, and report a full disk as the output's fault and not the input's."""
    try:
        with av.open(f"file:{target}", "w", format="mp4") as output:
            yield output
    except OSError as error:
        raise OutputError(f"cannot cut out {target.name}: {error.strerror}") from error


def _write_sound(sound: Sound, output: Any, start_s: float) -> None:
    """Write stereo sound, with silence where the recording has none."""
    track, setup, resampler, written = None, None, av.AudioResampler(), 0

    def write(frame: av.AudioFrame) -> None:
        nonlocal written
        frame.pts, frame.time_base = written, Fraction(1, SOUND_RATE)
        written += frame.samples
        output.mux(track.encode(frame))  # type: ignore[attr-defined]

    for time_s, frame in sound:
        track = track or output.add_stream("aac", SOUND_RATE, layout="stereo")
        # A broadcast goes from stereo to 5.1 and back at its breaks.
        if setup != (setup := (frame.format.name, frame.layout.name, frame.rate)):
            resampler = av.AudioResampler("fltp", "stereo", SOUND_RATE)
        due = round((time_s - start_s) * SOUND_RATE)
        if written - due > SOUND_RATE // 20:  # two parts' sound overlaps at their join
            continue
        while due - written > SOUND_RATE // 100:
            write(_silence(min(due - written, SOUND_RATE)))
        frame.pts = None
        for piece in resampler.resample(frame):
            write(piece)
    if track:
        output.mux(track.encode())


def _silence(samples: int) -> av.AudioFrame:
    frame = av.AudioFrame("fltp", "stereo", samples)
    frame.rate = SOUND_RATE
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return frame
