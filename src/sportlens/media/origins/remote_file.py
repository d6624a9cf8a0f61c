"""Lets FFmpeg, in a thread of its own, read one long HTTP body that the event loop receives."""

import asyncio
import io
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError

import httpx2

from sportlens.media.origins.client import Origin
from sportlens.media.streams import StreamError


class RemoteFile:
    """After a failure it gives no more bytes, and keeps the reason in `failure`."""

    def __init__(
        self, origin: Origin, response: httpx2.Response, start: bytes, rest: AsyncIterator[bytes]
    ) -> None:
        self._origin, self._response, self._loop = origin, response, asyncio.get_running_loop()
        self._held, self._rest, self._place = start, rest, 0
        self._has_moved = self._is_closed = False
        length = response.headers.get("content-length", "")
        self.size = int(length) if length.isdecimal() else None
        self.is_multipart = response.headers.get("content-type", "").startswith("multipart/")
        self._has_ranges = response.headers.get("accept-ranges") == "bytes"
        self.failure: StreamError | None = None

    def read(self, size: int) -> bytes:
        if not (self._held or self.failure or self._is_closed):
            try:
                wait = asyncio.run_coroutine_threadsafe(self._next(), self._loop)
                self._held = wait.result(self._origin.timeout_s + 1)
            except StreamError as error:
                self.failure = error
            except (CancelledError, TimeoutError, RuntimeError):  # The loop has stopped.
                self._is_closed = True
        content, self._held = self._held[:size], self._held[size:]
        self._place += len(content)
        return content

    def seekable(self) -> bool:
        return self._has_ranges and self.size is not None

    def tell(self) -> int:
        return self._place

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        place = offset + (0, self._place, self.size or 0)[whence]
        if place != self._place:
            self._place, self._held, self._has_moved = place, b"", True
        return place

    async def aclose(self) -> None:
        self._is_closed = True
        await self._response.aclose()

    async def _next(self) -> bytes:
        if self.size is not None and self._place >= self.size:
            return b""
        async with self._origin.limited():
            if self._has_moved:
                await self._response.aclose()
                wanted = f"bytes={self._place}-"
                self._response = await self._origin.open(str(self._response.url), wanted)
                self._rest, self._has_moved = self._response.aiter_bytes(), False
            return await anext(self._rest, b"")
