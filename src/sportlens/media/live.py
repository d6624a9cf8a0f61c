"""Takes pictures from an open stream. Every packet is read, but few need to be decoded."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import av
from av.container import InputContainer
from PIL import Image

from sportlens.media.containers import video_tracks
from sportlens.media.decoding import MAX_FRAME_PIXELS
from sportlens.media.pictures import PictureMaker, PixelAspect
from sportlens.media.streams import StreamError

LONGEST_SIDE = 1280
KEY_WAIT_S = 2.5  # with no key frame in this time, all frames since the last one are decoded
MOST_HELD_BYTES = 64 * 2**20
LEAST_WAIT_S, MOST_BUSY_S = 0.005, 5
JUMP_S = 20  # a stream's own clock is followed until it is this far from ours


@dataclass(frozen=True)
class LiveFrame:
    clock_s: float
    """This Unix time follows the stream's time stamps, so it is free of network jitter."""
    image: Image.Image


class LiveVideo:
    def __init__(self, container: InputContainer, stall_s: float, seen: deque[object]) -> None:
        """Choose a track. `seen` lists the latest packets, and lasts across connections."""
        if not (tracks := video_tracks(container)):
            raise StreamError("it has no video track")
        # Take an HLS playlist's smallest variant that has 720 lines, or else its largest.
        self._track = min(tracks, key=lambda t: (t.height < 720, abs(t.height - 720)))
        for other in container.streams:
            if other is not self._track:
                other.discard = av.stream.Discard.all
        self._decoder = self._track.codec_context
        self._decoder.thread_count = 1
        self._decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self._container, self._stall_s = container, stall_s
        self._make_picture, self._aspect = PictureMaker(), PixelAspect(self._track)
        self._is_recording = bool(container.duration and container.duration > 0)
        # A playlist that has stopped growing gives its last segment again on each connection.
        is_playlist = container.format.name == "hls" and not self._is_recording
        self._seen, self._old = seen, set(seen if is_playlist else ())
        self._origin_s: float | None = None
        self._held: list[av.Packet[av.VideoStream]] = []  # from the last key frame on
        self._fed = 0  # how many of them the decoder has had

    def screenshots(self, interval_s: float) -> Iterator[LiveFrame | None]:
        """Yield a frame at once and then one in each interval, and None for other packets."""
        due = pictured = time.monotonic()
        held_bytes, patience_s = 0, min(KEY_WAIT_S, interval_s / 2)
        for packet in self._packets():
            if packet.is_keyframe or held_bytes > MOST_HELD_BYTES:
                self._held, self._fed, held_bytes = [], 0, 0
            if packet.is_keyframe or self._held:
                self._held.append(packet)
                held_bytes += packet.size
            now, frame = time.monotonic(), None
            if self._held and now >= due + (0 if packet.is_keyframe else patience_s):
                frame = self._latest()
            elif packet.has_sidedata("new_extradata"):  # a new resolution, which is said only once
                self._decode(packet)
            if frame:
                due, pictured = max(due + interval_s, now + interval_s / 2), now
            elif now > pictured + interval_s + 2 * self._stall_s:
                raise StreamError("none of its frames can be decoded")
            yield self._picture(frame) if frame else None

    def every_frame(self, gap_s: float) -> Iterator[LiveFrame | None]:
        """Decode every frame, and yield the first after each multiple of `gap_s`.

        None is yielded after each packet too.
        """
        tick, has_key = -1, False
        pictured = asked = waited = time.monotonic()
        for packet in self._packets():
            # When decoding cannot keep up, and packets no longer have to be waited for, frames are
            # skipped up to the next key frame.
            if time.monotonic() - asked > LEAST_WAIT_S:
                waited = time.monotonic()
            is_behind = time.monotonic() > waited + MOST_BUSY_S
            has_key = packet.is_keyframe or (has_key and not is_behind)
            for frame in self._decode(packet) if has_key else ():
                pictured = time.monotonic()
                if tick != (tick := int(self._clock_s(frame.pts) // gap_s)):
                    yield self._picture(frame)
            if time.monotonic() > pictured + 2 * self._stall_s:
                raise StreamError("none of its frames can be decoded")
            yield None
            asked = time.monotonic()

    def _packets(self) -> Iterator["av.Packet[av.VideoStream]"]:
        heard = time.monotonic()
        for packet in self._container.demux():
            # On a time-out, FFmpeg first hands over the packet that it was holding back.
            if time.monotonic() > heard + self._stall_s:
                raise StreamError("it sends nothing")
            if packet.stream is self._track and packet.size:
                if (mark := (packet.pts, packet.size)) not in self._old:
                    self._seen.append(mark)
                    clock_s = self._clock_s(packet.pts if packet.dts is None else packet.dts)
                    if self._is_recording:  # it would be read in no time, so it is played instead
                        time.sleep(max(clock_s - time.time(), 0))
                    yield packet  # type: ignore[misc]
                heard = time.monotonic()
        raise StreamError("it ended")

    def _clock_s(self, ticks: int | None) -> float:
        now = time.time()
        if ticks is None:
            return now
        own_s = ticks * float(self._track.time_base or 0)
        if self._origin_s is None or abs(self._origin_s + own_s - now) > JUMP_S:
            self._origin_s = now - own_s
        return self._origin_s + own_s

    def _latest(self) -> av.VideoFrame | None:
        latest = None
        if not self._fed:
            self._decoder.flush_buffers()
        for packet in self._held[self._fed :]:
            latest = next(reversed(self._decode(packet)), latest)
        self._fed = len(self._held)
        if latest is None and self._fed == 1:  # the decoder holds a key frame back for reordering
            latest, self._fed = next(reversed(self._decode(None)), None), 0
            self._decoder.flush_buffers()
        return latest

    def _decode(self, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        try:
            return [frame for frame in self._decoder.decode(packet) if not frame.is_corrupt]
        except av.InvalidDataError:  # a damaged packet is no outage
            return []

    def _picture(self, frame: av.VideoFrame) -> LiveFrame:
        image = self._make_picture(frame, self._aspect.now(), LONGEST_SIDE)
        return LiveFrame(self._clock_s(frame.pts), image)
