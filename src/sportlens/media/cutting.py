"""Cutting a span out of a video. It is encoded again, so that it starts on the very frame."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from sportlens.errors import OutputError
from sportlens.media.video import SAME_TIME_S, open_video

SOUND_RATE = 48_000
TICK = Fraction(1, 90_000)


def cut(source: Path, start_s: float, end_s: float, target: Path) -> None:
    """Write an upright MP4, with the first sound track."""
    with open_video(source) as video, _written(target) as output:
        frame = video.at(start_s)
        size = [max(side // 2 * 2, 2) for side in frame.image.size]
        track = output.add_stream("libx264", video.rate, {"crf": "18", "preset": "veryfast"})
        track.width, track.height = size
        track.time_base = track.codec_context.time_base = TICK
        with av.open(f"file:{source}", metadata_errors="replace") as again:
            _copy_sound(again, output, video.origin_s + start_s, end_s - start_s)
        while True:
            picture = av.VideoFrame.from_image(frame.image.resize((size[0], size[1])))
            picture.pts, picture.time_base = round(max(frame.time_s - start_s, 0) / TICK), TICK
            output.mux(track.encode(picture))
            if frame.until_s >= end_s - 1000 * SAME_TIME_S:
                break
            frame = video.at(frame.until_s)
        output.mux(track.encode())


@contextmanager
def _written(target: Path) -> Iterator[Any]:
    """A full disk is no fault of the video that is being read."""
    try:
        with av.open(f"file:{target}", "w", format="mp4") as output:
            yield output
    except OSError as error:
        raise OutputError(f"cannot cut out {target.name}: {error.strerror}") from error


def _copy_sound(source: Any, output: Any, start_s: float, length_s: float) -> None:
    if not (tracks := [track for track in source.streams.audio if track.codec_context]):
        return
    sound = output.add_stream("aac", SOUND_RATE, layout="stereo")
    source.seek(max(round((start_s - 1) * av.time_base), source.start_time or 0))
    setup, resampler = None, av.AudioResampler()
    for packet in source.demux(tracks[0]):
        if packet.pts is not None and packet.pts * packet.time_base >= start_s + length_s:
            break
        with suppress(av.InvalidDataError):  # a damaged packet is a moment of silence
            for frame in packet.decode():
                if frame.time is None or frame.time < start_s:
                    continue
                # A broadcast goes from stereo to 5.1 and back at its breaks.
                if setup != (setup := (frame.format.name, frame.layout.name, frame.rate)):
                    resampler = av.AudioResampler("fltp", "stereo", SOUND_RATE)
                frame.pts -= round(start_s / frame.time_base)
                for part in resampler.resample(frame):
                    output.mux(sound.encode(part))
    output.mux(sound.encode())
