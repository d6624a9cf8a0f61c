"""Cutting a span out of a video. It is encoded again, so that it starts on the very frame."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from sportlens.media.video import SAME_TIME_S, open_video

TICK = Fraction(1, 90_000)


def cut(source: Path, start_s: float, end_s: float, target: Path) -> None:
    """Write an upright MP4, with the first sound track."""
    with open_video(source) as video, av.open(f"file:{target}", "w", format="mp4") as output:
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


def _copy_sound(source: Any, output: Any, start_s: float, length_s: float) -> None:
    if not (tracks := [track for track in source.streams.audio if track.codec_context]):
        return
    sound = output.add_stream("aac", 48_000, layout="stereo")
    source.seek(max(round((start_s - 1) * av.time_base), source.start_time or 0))
    for frame in source.decode(tracks[0]):
        if frame.time is not None and frame.time >= start_s + length_s:
            break
        if frame.time is not None and frame.time >= start_s:
            frame.pts -= round(start_s / frame.time_base)
            output.mux(sound.encode(frame))
    output.mux(sound.encode())
