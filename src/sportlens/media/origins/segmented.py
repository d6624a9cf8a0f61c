"""Follows an HLS or DASH stream. It asks for the playlist only when a picture is due."""

import asyncio
import time
from bisect import bisect
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from itertools import accumulate

from sportlens.media.live import LiveFrame, Pace
from sportlens.media.origins.client import Origin
from sportlens.media.origins.dash import MANIFEST, read_dash
from sportlens.media.origins.hls import read_hls
from sportlens.media.origins.live_edge import LiveEdge
from sportlens.media.origins.playlists import MOST_PLAYLIST_BYTES, MediaSegment, Playlist
from sportlens.media.origins.segment_pictures import every_picture
from sportlens.media.origins.segment_reader import SegmentReader, computed
from sportlens.media.streams import UNDECODABLE, StreamError

MOST_NESTING, MOST_VARIANTS_TRIED = 3, 3
LATER_PICTURE_S = 2.0  # Pictures of one segment are this far apart, as key frames often are.


def is_playlist(start: bytes) -> bool:
    """Tell by the content, since origins serve playlists under any name and type."""
    return b"#EXTM3U" in start[:256] or bool(MANIFEST.search(start))


async def read_playlist(
    origin: Origin, content: bytes, url: str, variables: Mapping[str, str] | None = None
) -> Playlist:
    if not is_playlist(content[:4096]):
        raise StreamError("its playlist: it is not a playlist any more")
    if b"#EXTM3U" in content[:256]:
        return await computed(read_hls, content, url, variables)
    return await computed(read_dash, content, url, origin.now())


class SegmentedVideo:
    def __init__(self, origin: Origin, stall_s: float, edge: LiveEdge) -> None:
        self._origin, self._stall_s, self._edge = origin, stall_s, edge
        self._reader, self._url = SegmentReader(origin), origin.url
        self._playlist, self._is_fresh = Playlist(), False
        self._variables: Mapping[str, str] = {}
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
                offset_s = self._edge.pictures * min(pace.interval_s, LATER_PICTURE_S)
            if offset_s >= segment.duration_s:  # It has nothing more to show.
                await asyncio.sleep(min(pace.interval_s, segment.duration_s) / 2)
                continue
            image = await self._reader.picture(segment, offset_s)
            self._edge.pictures += 1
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
                pictures = every_picture(await self._whole(segment, newest), gap_s)
                while found := await computed(next, pictures, None):
                    self._check(has_picture=True)
                    yield LiveFrame(start_s + found[0], found[1])
                self._check(has_picture=False)
                start_s, last = start_s + segment.duration_s, segment.identity
            await asyncio.sleep(newest.duration_s / 2)

    async def _whole(self, segment: MediaSegment, newest: MediaSegment) -> bytes:
        """Give a segment's bytes, or none if it is missing from before one that is there."""
        try:
            return await self._reader.whole(segment)
        except StreamError as error:
            if error.is_missing and segment is not newest:
                return b""
            raise

    async def _variant(self, master: Playlist) -> Playlist:
        self._variables = master.variables
        *others, self._url = master.variants[:MOST_VARIANTS_TRIED]
        for url in others:
            with suppress(StreamError):
                playlist = await self._fetch(url)
                self._url = url
                return playlist
        return await self._fetch(self._url)

    async def _fetch(self, url: str) -> Playlist:
        content, url = await self._origin.read(url, MOST_PLAYLIST_BYTES, "its playlist")
        return await read_playlist(self._origin, content, url, self._variables)

    async def _now(self) -> tuple[MediaSegment, float]:
        """Give the segment that is showing, and the time at which it starts."""
        if not (self._is_fresh or self._playlist.has_ended):
            await self.start(await self._fetch(self._url))
        self._is_fresh, segments = False, self._playlist.segments
        if not segments:
            raise StreamError("its playlist is empty")
        if self._playlist.has_ended:
            if self._edge.segment:
                raise StreamError("it has ended")
            starts = [0, *accumulate(segment.duration_s for segment in segments)]
            place_s = (time.time() - self._began) % starts[-1]  # A recording is played in a loop.
            index = bisect(starts, place_s) - 1
            return segments[index], time.time() - place_s + starts[index]
        newest = await self._edge.advance(self._playlist, self._reader, self._stall_s)
        return newest, self._edge.clock_s

    def _check(self, *, has_picture: bool) -> None:
        if has_picture:
            self._pictured = time.time()
        elif self._pictured == self._began or time.time() > self._pictured + self._stall_s:
            raise StreamError(UNDECODABLE)
