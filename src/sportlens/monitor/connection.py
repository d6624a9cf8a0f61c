"""Connects to a stream in the way that its kind needs, and takes its pictures until it fails."""

import asyncio
import re
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import aclosing, suppress
from urllib.parse import urlsplit

import httpx2
from PIL import Image

from sportlens.core.errors import UnreadableError
from sportlens.core.http import THREAD_NAME, failure_reason
from sportlens.core.urls import scheme_of
from sportlens.media.images import read_image
from sportlens.media.live import LONGEST_SIDE, LiveFrame, LiveVideo, Pace
from sportlens.media.origins.client import Origin, whole_body
from sportlens.media.origins.live_edge import LiveEdge
from sportlens.media.origins.playlists import MOST_PLAYLIST_BYTES
from sportlens.media.origins.remote_file import RemoteFile
from sportlens.media.origins.segment_reader import computed
from sportlens.media.origins.segmented import SegmentedVideo, is_playlist, read_playlist
from sportlens.media.streams import SILENT, StreamError, is_file, open_stream
from sportlens.monitor.settings import Stream

REFERENCE_GAP_S = 0.25
SNIFFED_BYTES = 2048
MOST_SNAPSHOT_BYTES = 32 * 2**20
LEAST_LAP_S = 0.5  # A very short recording is not opened more often than this.
PORTS = {"rtsp": 554, "rtsps": 322, "rtmp": 1935, "rtmps": 443}
_IMAGE = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP", re.DOTALL)
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<!doctype|<html|<head|<body|<script|\{)", re.IGNORECASE)

BeforeThread = Callable[[], Awaitable[None]]


class Connection:
    def __init__(
        self, stream: Stream, take: Callable[[LiveFrame], None], stalled: Callable[[str], None]
    ) -> None:
        """`take` and `stalled` are called in the event loop."""
        self._stream, self._take, self._stalled = stream, take, stalled
        self._pace, self._edge = Pace(stream.interval), LiveEdge()
        self._is_looping = False

    async def follow(self, before_thread: BeforeThread) -> None:
        """Raise a `StreamError` when the stream fails. Return at the end of a recording."""
        stream, began = self._stream, time.monotonic()
        if not self._is_looping:
            self._pace.restart()
        self._is_looping = False
        if scheme_of(stream.url) in ("http", "https"):
            origin = Origin(stream.url, stream.connect_timeout, stream.headers, stream.header_hosts)
            async with aclosing(origin):
                await self._follow_http(origin, origin.url, before_thread)
        else:
            await _knock(stream)
            await before_thread()
            await self._play(stream.url, is_recording=is_file(stream.url))
        self._is_looping = True
        await asyncio.sleep(began + LEAST_LAP_S - time.monotonic())

    async def _follow_http(self, origin: Origin, url: str, before_thread: BeforeThread) -> None:
        async with origin.limited():
            response = await origin.open(url)
        async with aclosing(response):
            rest, content = response.aiter_bytes(), b""
            async with origin.limited():
                while len(content) < SNIFFED_BYTES and (chunk := await anext(rest, b"")):
                    content += chunk
                if has_segments := url == origin.url and is_playlist(content[:SNIFFED_BYTES]):
                    content = await whole_body(rest, MOST_PLAYLIST_BYTES, content)
                elif is_still := _is_still(response, content):
                    content = await whole_body(rest, MOST_SNAPSHOT_BYTES, content)
                elif not content or _PAGE.match(content):
                    raise StreamError("it is a web page, not video" if content else "it is empty")
            origin.timeout_s = self._stream.stall_timeout
            if not (has_segments or is_still):
                await before_thread()
                async with aclosing(RemoteFile(origin, response, content, rest)) as file:
                    return await self._play_remote(file)
        if not has_segments:
            return await self._take_all(self._snapshots(origin, content))
        playlist = await read_playlist(origin, content, str(response.url))
        if playlist.whole_file:
            return await self._follow_http(origin, playlist.whole_file, before_thread)
        video = SegmentedVideo(origin, self._stream.stall_timeout, self._edge)
        await video.start(playlist)
        if self._stream.reference:
            return await self._take_all(video.every_frame(REFERENCE_GAP_S))
        return await self._take_all(video.screenshots(self._pace))

    async def _take_all(self, frames: AsyncIterator[LiveFrame]) -> None:
        async for frame in frames:
            self._take(frame)
            del frame  # A picture takes megabytes, and the next may be minutes away.

    async def _snapshots(self, origin: Origin, content: bytes) -> AsyncIterator[LiveFrame]:
        while True:
            yield LiveFrame(time.time(), await computed(_snapshot, content), self._pace.taken())
            await asyncio.sleep(self._pace.wait_s())
            content, _ = await origin.read(origin.url, MOST_SNAPSHOT_BYTES, "")

    async def _play_remote(self, file: RemoteFile) -> None:
        try:
            await self._play(file, is_recording=file.size is not None)
        except StreamError as error:
            raise file.failure or error from None
        if file.failure:
            raise file.failure

    async def _play(self, source: str | RemoteFile, *, is_recording: bool) -> None:
        """Let FFmpeg read a continuous stream, which takes a thread for as long as it lasts."""
        stream, loop, stopped = self._stream, asyncio.get_running_loop(), threading.Event()
        heard: list[float] = []
        result: Future[None] = Future()

        def take(frame: LiveFrame) -> None:
            if not stopped.is_set():
                self._take(frame)

        def play() -> None:
            with open_stream(source, stream.connect_timeout, stream.stall_timeout) as container:
                video = LiveVideo(container, stream.stall_timeout, is_recording=is_recording)
                frames = video.screenshots(self._pace)
                for frame in video.every_frame(REFERENCE_GAP_S) if stream.reference else frames:
                    heard[:] = [time.monotonic()]
                    if stopped.is_set():
                        return
                    if frame:
                        loop.call_soon_threadsafe(take, frame)
            if not (is_recording and heard):
                raise StreamError("it has ended")

        def run() -> None:
            try:
                result.set_result(play())  # type: ignore[func-returns-value]
            except Exception as error:
                result.set_exception(error)

        result.set_running_or_notify_cancel()
        threading.Thread(target=run, name=f"{THREAD_NAME} {stream.name}", daemon=True).start()
        playing = asyncio.wrap_future(result)
        try:
            while not (await asyncio.wait([playing], timeout=1))[0]:
                # FFmpeg may take twice as long to give up, so a stall is told as soon as it is due.
                if heard and time.monotonic() > heard[0] + stream.stall_timeout:
                    self._stalled(SILENT)
            await playing
        finally:
            playing.cancel()
            stopped.set()


async def _knock(stream: Stream) -> None:
    """See that a server is there, before a thread is spent on it."""
    if usual_port := PORTS.get(scheme_of(stream.url)):
        with suppress(ValueError):  # FFmpeg takes some addresses that Python cannot split.
            parts = urlsplit("//" + stream.url.partition("://")[2])
            if parts.hostname and "@" not in parts.path + parts.query + parts.fragment:
                try:
                    async with asyncio.timeout(stream.connect_timeout):
                        place = parts.hostname, parts.port or usual_port
                        (await asyncio.open_connection(*place))[1].close()
                except OSError as error:
                    raise StreamError(failure_reason(error)) from None


def _is_still(response: httpx2.Response, start: bytes) -> bool:
    """Some cameras send JPEG after JPEG as one body, which is a video."""
    kind = response.headers.get("content-type", "")
    return bool(_IMAGE.match(start)) and not kind.startswith(("video/", "multipart/"))


def _snapshot(content: bytes) -> Image.Image:
    try:
        image = read_image(content)
    except UnreadableError as error:
        raise StreamError(f"its picture: {error.cause}") from None
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return image
