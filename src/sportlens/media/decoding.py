"""Decodes one track's packets into frames with times."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import av

from sportlens.media.containers import read_packets
from sportlens.media.packets import frame_rate, has_display_times
from sportlens.media.pictures import PixelAspect

MAX_FRAME_PIXELS = 8192 * 8192


@dataclass(frozen=True)
class Decoded:
    time_s: float
    frame: av.VideoFrame
    pixel_aspect: float


Frames = Iterator[Decoded | None]
"""Frames in the order of showing, with `None` for each packet that does not decode."""


class Decoder:
    """Decodes one track from wherever its container has been sought to."""

    def __init__(self, track: av.VideoStream, threads: int) -> None:
        """With no `threads`, FFmpeg takes one for each core."""
        track.thread_type, track.thread_count = "AUTO", threads
        track.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self._track, self._aspect = track, PixelAspect(track)

    def frames(self, shift_s: float, need_key: bool, counted_from_s: float | None = None) -> Frames:
        """Decode from here on. A bare stream's frames are counted on from `counted_from_s`."""
        track, tick_s = self._track, float(self._track.time_base or 0)
        has_times = has_display_times(track.container.format.name)
        counter = count(counted_from_s or 0, float(1 / frame_rate(track)))
        waiting: deque[float] = deque()  # frames with no times take their packets' in turn

        def timed(frames: list[av.VideoFrame]) -> Frames:
            for frame in frames:
                if waiting or frame.pts is not None:
                    time_s = waiting.popleft() if waiting else (frame.pts or 0) * tick_s
                    yield Decoded(time_s + shift_s, frame, self._aspect.now())

        for packet in read_packets(track.container, [track]):  # type: ignore[arg-type]
            need_key = need_key and not packet.is_keyframe
            own_s = next(counter) if counted_from_s is not None else (packet.dts or 0) * tick_s
            # An empty packet repeats the frame before it. The decoder would take it for the end.
            if need_key or not packet.size:
                continue
            if not has_times:
                waiting.append(own_s)
            try:
                yield from timed(packet.decode())
            except av.FFmpegError:
                if waiting:
                    waiting.popleft()
                yield None
        try:
            yield from timed(track.codec_context.decode(None))
        except av.FFmpegError:
            yield None
