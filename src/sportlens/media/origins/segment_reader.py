"""Fetches as little of a segment as a picture needs, and decrypts it."""

from asyncio import get_running_loop
from base64 import b64decode
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from PIL import Image

from sportlens.core.http import THREAD_NAME
from sportlens.core.parallel import thread_count
from sportlens.media.origins.client import Origin
from sportlens.media.origins.playlists import MediaSegment, RemoteRange
from sportlens.media.origins.segment_pictures import picture_at
from sportlens.media.streams import StreamError

T = TypeVar("T")

FIRST_BYTES, SPARE_BYTES = 2**16, 2**14
MOST_SEGMENT_BYTES = 64 * 2**20
MOST_HEADER_BYTES = 2**20
KEY_BYTES = 16

_decoders = ThreadPoolExecutor(thread_count(), f"{THREAD_NAME} decoder")


async def computed(work: Callable[..., T], *arguments: object) -> T:
    """Run a decoder or a parser beside the event loop, with one thread for each core."""
    return await get_running_loop().run_in_executor(_decoders, work, *arguments)


class SegmentReader:
    """It holds what it has of the latest segment, its header and its key."""

    def __init__(self, origin: Origin) -> None:
        self._origin, self._usual = origin, FIRST_BYTES
        self._segment: MediaSegment | None = None
        self._content, self._is_whole, self._header, self._key = b"", False, b"", b""

    async def start(self, segment: MediaSegment) -> None:
        """Fetch the start of a segment, which shows whether the server has it."""
        await self._turn_to(segment)
        await self._first(self._usual)
        if not self._content:
            self._segment = None
            raise StreamError("a segment: it is empty", is_missing=True)

    async def picture(self, segment: MediaSegment, offset_s: float) -> Image.Image | None:
        await self._turn_to(segment)
        count = len(self._content) or self._usual
        while True:
            content = await self._first(count)
            if found := await computed(picture_at, content, self._is_whole, offset_s):
                if (
                    not offset_s
                ):  # Key frames vary, and a second request costs more than spare bytes.
                    self._usual = max(int(1.3 * found[1]) + SPARE_BYTES, int(0.9 * self._usual))
                return found[0]
            if self._is_whole:
                return None
            count += max(count // 2, FIRST_BYTES)

    async def whole(self, segment: MediaSegment) -> bytes:
        await self._turn_to(segment)
        return await self._first(MOST_SEGMENT_BYTES)

    async def _turn_to(self, segment: MediaSegment) -> None:
        if (before := self._segment) and before.identity == segment.identity:
            return
        self._segment = None  # After a failure, its key and its header may not belong together.
        if segment.key and not (before and before.key and before.key[0] == segment.key[0]):
            self._key = await self._read_key(segment.key[0])
        if not segment.header:
            self._header = b""
        elif not before or before.header != segment.header:
            header = await self._read(segment.header, 0, MOST_HEADER_BYTES)
            self._header = header if b"moov" in header else self._plain(header, segment)
        self._segment, self._content, self._is_whole = segment, b"", False

    async def _first(self, count: int) -> bytes:
        """Give the header, and at least the first `count` bytes of the segment."""
        assert self._segment
        part, have = self._segment.part, len(self._content)
        if not self._is_whole and (lacking := min(count, MOST_SEGMENT_BYTES) - have) > 0:
            self._content += (more := await self._read(part, have, lacking))
            self._is_whole = len(more) < lacking or len(self._content) == part.count
            if len(self._content) >= MOST_SEGMENT_BYTES:
                limit = f"{MOST_SEGMENT_BYTES // 2**20} MB"
                raise StreamError(f"a segment: it is larger than the limit of {limit}")
        return self._header + self._plain(self._content, self._segment)

    async def _read(self, part: RemoteRange, skip: int, count: int) -> bytes:
        count = count if part.count is None else min(count, part.count - skip)
        return await self._origin.read_part(part.url, part.first + skip, count, "a segment")

    async def _read_key(self, url: str) -> bytes:
        if url.startswith("data:"):
            key = b64decode(url.partition(",")[2] + "==")
        else:
            key = (await self._origin.read(url, 2**10, "its key"))[0]
        if len(key) < KEY_BYTES or key[KEY_BYTES:].strip():  # A line break may follow it.
            raise StreamError("its key: it is not an AES-128 key")
        return key[:KEY_BYTES]

    def _plain(self, content: bytes, segment: MediaSegment) -> bytes:
        """Each block needs only the one before it, so the start decrypts without the rest."""
        if not segment.key:
            return content
        cipher = Cipher(algorithms.AES(self._key), modes.CBC(segment.key[1]))
        return cipher.decryptor().update(content)
