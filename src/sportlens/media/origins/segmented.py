"""Follows an HLS or DASH stream. It asks for the playlist only when a picture is due."""

import asyncio
import time
from bisect import bisect
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from sportlens.media.live import JUMP_S, LiveFrame, Pace
from sportlens.media.origins.client import Origin
from sportlens.media.origins.dash import read_dash
from sportlens.media.origins.hls import read_hls
from sportlens.media.origins.playlists import MOST_PLAYLIST_BYTES, Playlist, Segment
from sportlens.media.origins.segment_pictures import every_picture
from sportlens.media.origins.segment_reader import SegmentReader, computed
from sportlens.media.streams import UNDECODABLE, StreamError

MOST_NESTING, MOST_VARIANTS_TRIED = 3, 3
LATE_SEGMENTS = 3  # A playlist may stand still for this many segments, whatever the time-out.
LATER_PICTURE_S = (
    2.0  # Further pictures of one segment are this far apart, as key frames often are.
)


@dataclass
class Newest:
    """A live playlist's newest segment. It outlasts a connection, so a frozen one stays down."""

    segment: Segment | None = None
    since: float = 0
    clock_s: float = 0
    pictures: int = 0


def is_playlist(start: bytes) -> bool:
    """Tell by the content, since origins serve playlists under any name and type."""
    return b"#EXTM3U" in start[:256] or b"<MPD" in start


async def read_playlist(content: bytes, url: str) -> Playlist:
    if not is_playlist(content[:4096]):
        raise StreamError("its playlist: it is not a playlist any more")
    return await computed(read_hls if b"#EXTM3U" in content[:256] else read_dash, content, url)


class SegmentedVideo:
    def __init__(self, origin: Origin, stall_s: float, newest: Newest) -> None:
        self._origin, self._stall_s, self._newest = origin, stall_s, newest
        self._reader, self._url = SegmentReader(origin), origin.url
        self._playlist, self._is_fresh = Playlist(), False
        self._began = self._pictured = time.time()

    async def start(self, playlist: Playlist) -> None:
        """Go from the first playlist down to one that lists segments."""
        for _ in range(MOST_NESTING):
            if playlist.variants:
                playlist = await self._variant(playlist)
        if playlist.variants:
            raise StreamError(f"its playlists are nested more than {MOST_NESTING} deep")
        self._playlist, self._is_fresh = playlist, True

    async def screenshots(self, pace: Pace) -> AsyncIterator[LiveFrame]:
        while True:
            await asyncio.sleep(pace.wait_s())
            segment, start_s = await self._now()
            if self._playlist.has_ended:
                offset_s = LATER_PICTURE_S * ((time.time() - start_s) // LATER_PICTURE_S)
            else:
                offset_s = self._newest.pictures * min(pace.interval_s, LATER_PICTURE_S)
            if offset_s >= segment.duration_s:  # It has nothing more to show.
                await asyncio.sleep(min(pace.interval_s, segment.duration_s) / 2)
                continue
            image = await self._reader.picture(segment, offset_s)
            self._newest.pictures += 1
            missed = pace.taken()
            self._check(has_picture=bool(image or offset_s))
            if image:
                yield LiveFrame(start_s + offset_s, image, missed)

    async def every_frame(self, gap_s: float) -> AsyncIterator[LiveFrame]:
        """Fetch each segment whole, as a reference must be seen."""
        last = (-1, "", 0)
        while True:
            newest, start_s = await self._now()
            segments = self._playlist.segments
            identities = [segment.identity for segment in segments]
            end = identities.index(newest.identity) + 1
            first = identities.index(last) + 1 if last in identities[:end] else end - 1
            start_s -= sum(segment.duration_s for segment in segments[first : end - 1])
            for segment in segments[first:end]:
                pictures = every_picture(await self._reader.whole(segment), gap_s)
                while found := await computed(next, pictures, None):
                    self._check(has_picture=True)
                    yield LiveFrame(start_s + found[0], found[1])
                self._check(has_picture=False)
                start_s, last = start_s + segment.duration_s, segment.identity
            await asyncio.sleep(newest.duration_s / 2)

    async def _variant(self, master: Playlist) -> Playlist:
        *others, self._url = master.variants[:MOST_VARIANTS_TRIED]
        for url in others:
            with suppress(StreamError):
                playlist = await self._fetch(url)
                self._url = url
                return playlist
        return await self._fetch(self._url)

    async def _fetch(self, url: str) -> Playlist:
        return await read_playlist(
            *await self._origin.read(url, MOST_PLAYLIST_BYTES, "its playlist")
        )

    async def _now(self) -> tuple[Segment, float]:
        """Give the segment that is showing, and the time at which it starts."""
        if not (self._is_fresh or self._playlist.has_ended):
            await self.start(await self._fetch(self._url))
        self._is_fresh, newest, segments = False, self._newest, self._playlist.segments
        if not segments:
            raise StreamError("its playlist is empty")
        if self._playlist.has_ended:
            if newest.segment:
                raise StreamError("it has ended")
            starts = [0, *accumulate(segment.duration_s for segment in segments)]
            place_s = (time.time() - self._began) % starts[-1]  # A recording is played in a loop.
            index = bisect(starts, place_s) - 1
            return segments[index], time.time() - place_s + starts[index]
        if not newest.segment or newest.segment.identity != segments[-1].identity:
            newest.clock_s = self._clock_of_last()
            newest.segment, newest.since, newest.pictures = segments[-1], time.monotonic(), 0
        patience_s = max(self._stall_s, LATE_SEGMENTS * segments[-1].duration_s)
        if time.monotonic() > newest.since + patience_s:
            raise StreamError("its playlist has stopped growing", is_stall=True)
        return segments[-1], newest.clock_s

    def _clock_of_last(self) -> float:
        """Count the segments' lengths, so that the clock is free of network jitter."""
        before, segments, now = self._newest.segment, self._playlist.segments, time.time()
        if not before:
            return now
        between = [s for s in segments[:-1] if s.number > before.number]
        clock_s = self._newest.clock_s + before.duration_s + sum(s.duration_s for s in between)
        if segments[0].number > before.number:  # Some may have left the playlist unseen.
            usual_s = before.duration_s
            clock_s += usual_s * max(round((now - clock_s) / usual_s - 0.25), 0)
        return clock_s if abs(clock_s - now) <= JUMP_S else now

    def _check(self, *, has_picture: bool) -> None:
        if has_picture:
            self._pictured = time.time()
        elif self._pictured == self._began or time.time() > self._pictured + self._stall_s:
            raise StreamError(UNDECODABLE)
