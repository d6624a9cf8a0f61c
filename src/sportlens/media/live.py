"""Takes pictures from an open stream. Every packet is read, but few need to be decoded."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

import av
from av.container import InputContainer
from PIL import Image

from sportlens.media.containers import Packet, video_tracks
from sportlens.media.decoding import MAX_FRAME_PIXELS
from sportlens.media.pictures import PictureMaker, PixelAspect
from sportlens.media.streams import SILENT, UNDECODABLE, StreamError

LONGEST_SIDE = 1280
KEY_WAIT_S = 2.5  # with no key frame in this time, all frames since the last one are decoded
MOST_HELD_BYTES = 64 * 2**20
LEAST_WAIT_S, MOST_BUSY_S = 0.005, 5
SHORT_RECORDING = 10  # intervals. In a loop of a shorter one, key frames alone would soon repeat.
JUMP_S = 20  # a stream's own clock is followed until it is this far from ours


@dataclass(frozen=True)
class LiveFrame:
    clock_s: float
    """This Unix time follows the stream's time stamps, so it is free of network jitter."""
    image: Image.Image
    missed: int = 0
    """The number of screenshots before this one for which there was no time."""


class Pace:
    """Says when a stream's next screenshot is due."""

    def __init__(self, interval_s: float) -> None:
        self.interval_s = interval_s
        self.due: float | None = None
        """This is None until the first screenshot, which is due at once."""

    def restart(self) -> None:
        self.due = None

    def wait_s(self) -> float:
        return (self.due or 0) - time.monotonic()

    def taken(self) -> int:
        """Move on to the next screenshot, and give the number that have been missed."""
        now = time.monotonic()
        if self.due is None:  # Streams that start together are spread over the interval.
            self.due = now + self.interval_s * random.uniform(0.3, 1)
            return 0
        missed = max(int((now - self.due) / self.interval_s), 0)
        self.due += (missed + 1) * self.interval_s
        return missed


class LiveDecoder:
    """Decodes one track of a stream or of a segment, in one thread, as there may be hundreds."""

    def __init__(self, track: av.VideoStream) -> None:
        self._codec = track.codec_context
        self._codec.thread_count = 1
        self._codec.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self._make_picture, self._aspect = PictureMaker(), PixelAspect(track)

    def decode(self, packet: "Packet | None") -> list[av.VideoFrame]:
        """Give the undamaged frames that a packet completes, or with None those held back."""
        try:
            return [frame for frame in self._codec.decode(packet) if not frame.is_corrupt]
        except av.FFmpegError:  # A damaged packet is no outage.
            return []

    def reset(self) -> None:
        self._codec.flush_buffers()

    def picture(self, frame: av.VideoFrame) -> Image.Image:
        return self._make_picture(frame, self._aspect.now(), LONGEST_SIDE)


class LiveVideo:
    def __init__(self, container: InputContainer, stall_s: float, *, is_recording: bool) -> None:
        """A recording would be read in no time, so it is played at its own speed instead."""
        if not (tracks := video_tracks(container)):
            raise StreamError("it has no video track")
        # Take the smallest track that has 720 lines, or else its largest.
        self._track = min(tracks, key=lambda t: (t.height < 720, abs(t.height - 720)))
        for other in container.streams:
            if other is not self._track:
                other.discard = av.stream.Discard.all
        self._decoder = LiveDecoder(self._track)
        self._container, self._stall_s = container, stall_s
        self._is_recording = is_recording or (container.duration or 0) > 0
        self._origin_s: float | None = None
        self._held: list[Packet] = []  # from the last key frame on
        self._fed = 0  # how many of them the decoder has had

    def screenshots(self, pace: Pace) -> Iterator[LiveFrame | None]:
        """Yield a frame whenever one is due, and None for other packets."""
        pictured, interval_s, length = time.monotonic(), pace.interval_s, self._container.duration
        is_short = (
            self._is_recording and (length or 0) < SHORT_RECORDING * interval_s * av.time_base
        )
        held_bytes, most_wait_s = 0, min(KEY_WAIT_S, interval_s / 2)
        patience_s = random.uniform(0, most_wait_s) if is_short else most_wait_s
        for packet in self._packets():
            if packet.is_keyframe or held_bytes > MOST_HELD_BYTES:
                self._held, self._fed, held_bytes = [], 0, 0
            if packet.is_keyframe or self._held:
                self._held.append(packet)
                held_bytes += packet.size
            now, frame = time.monotonic(), None
            is_handy = packet.is_keyframe and not is_short
            if self._held and pace.wait_s() + (0 if is_handy else patience_s) <= 0:
                frame = self._latest()
            elif packet.has_sidedata("new_extradata"):  # a new resolution, which is said only once
                self._decoder.decode(packet)
            if frame:
                pictured = now
                pace.taken()  # A gap in a continuous stream is the sender's, and no overload.
            elif now > pictured + interval_s + 2 * self._stall_s:
                raise StreamError(UNDECODABLE)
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
            for frame in self._decoder.decode(packet) if has_key else ():
                pictured = time.monotonic()
                if tick != (tick := int(self._clock_s(frame.pts) // gap_s)):
                    yield self._picture(frame)
            if time.monotonic() > pictured + 2 * self._stall_s:
                raise StreamError(UNDECODABLE)
            yield None
            asked = time.monotonic()

    def _packets(self) -> Iterator[Packet]:
        heard = time.monotonic()
        for packet in self._container.demux():
            # On a time-out, FFmpeg first hands over the packet that it was holding back.
            if time.monotonic() > heard + self._stall_s:
                raise StreamError(SILENT, is_stall=True)
            if packet.stream is self._track and packet.size:
                clock_s = self._clock_s(packet.pts if packet.dts is None else packet.dts)
                if self._is_recording:
                    time.sleep(max(clock_s - time.time(), 0))
                yield packet
                heard = time.monotonic()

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
            self._decoder.reset()
        for packet in self._held[self._fed :]:
            latest = next(reversed(self._decoder.decode(packet)), latest)
        self._fed = len(self._held)
        if latest is None and self._fed == 1:  # the decoder holds a key frame back for reordering
            latest, self._fed = next(reversed(self._decoder.decode(None)), None), 0
            self._decoder.reset()
        return latest

    def _picture(self, frame: av.VideoFrame) -> LiveFrame:
        return LiveFrame(self._clock_s(frame.pts), self._decoder.picture(frame))
