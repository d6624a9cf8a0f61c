"""One stream's HTTP client. It keeps the stream's cookies, and its secrets to their own host."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from fnmatch import fnmatch

import httpx2

from sportlens.core.http import (
    FAILURES,
    HEADERS,
    certificates_file,
    failure_reason,
    status_text,
    tls_context,
)
from sportlens.media.origins.playlists import number
from sportlens.media.streams import StreamError

MOST_REDIRECTS = 10
MISSING = (403, 404, 410, 412, 425)  # Origins answer these for a segment that they do not have.
DATE_ERROR_S = 2  # A Date header is cut to whole seconds, and takes time to arrive.


class Origin:
    """Any failure becomes a `StreamError`. Close it with `aclose`."""

    def __init__(
        self,
        url: str,
        timeout_s: float,
        headers: Mapping[str, str] | None = None,
        header_hosts: Sequence[str] = (),
    ) -> None:
        try:
            given = httpx2.URL(url)
        except (httpx2.InvalidURL, ValueError):
            raise StreamError("its address is not valid") from None
        self._home = given.copy_with(username=None, password=None)
        self.url, self.timeout_s = str(self._home), timeout_s
        self._login = (given.username, given.password) if given.userinfo else None
        self._auth: httpx2.Auth | None = None
        self._clock_error_s = 0.0
        self._headers, self._hosts = httpx2.Headers(headers, encoding="utf-8"), header_hosts
        self._client = httpx2.AsyncClient(
            headers=HEADERS,
            verify=tls_context(certificates_file()),
            timeout=None,
            max_redirects=MOST_REDIRECTS,
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    def now(self) -> float:
        """Give our time, corrected where the server's latest answer shows it to be wrong."""
        return time.time() - self._clock_error_s

    @asynccontextmanager
    async def limited(self, what: str = "") -> AsyncIterator[None]:
        """Limit a whole exchange and not each read, so that a server cannot drip for ever."""
        prefix = f"{what}: " if what else ""
        try:
            async with asyncio.timeout(self.timeout_s):
                yield
        except StreamError as error:
            error.args = (f"{prefix}{error}",)
            raise
        except FAILURES as error:
            is_stall = isinstance(error, TimeoutError)
            raise StreamError(prefix + failure_reason(error), is_stall=is_stall) from None

    async def open(self, url: str, byte_range: str | None = None) -> httpx2.Response:
        """Follow any redirects, and give the answer with its body unread. Call it in `limited`."""
        for _ in range(MOST_REDIRECTS):
            response = await self._send(httpx2.URL(url), byte_range)
            if response.is_success or (byte_range and response.status_code == 416):
                self._clock_error_s = _clock_error_s(response.headers)
                return response
            await response.aclose()
            if response.next_request:
                url = str(response.next_request.url)
            elif not self._logs_in(response):
                reason = f"the server answers {status_text(response.status_code)}"
                raise StreamError(reason, is_missing=response.status_code in MISSING)
        raise StreamError("it redirects without end")

    async def read(self, url: str, most: int, what: str) -> tuple[bytes, str]:
        """Give a whole body of at most `most` bytes, and the address that it came from."""
        async with self.limited(what), aclosing(await self.open(url)) as response:
            return await whole_body(response.aiter_bytes(), most), str(response.url)

    async def read_part(self, url: str, first: int, count: int, what: str) -> bytes:
        """Give `count` bytes from `first` on, or fewer where the body ends."""
        wanted = f"bytes={first}-{first + count - 1}"
        async with self.limited(what), aclosing(await self.open(url, wanted)) as response:
            if response.status_code == 416:
                return b""
            skip, content = 0 if response.status_code == 206 else first, bytearray()
            async for chunk in response.aiter_bytes():
                content += chunk[skip:]
                skip = max(skip - len(chunk), 0)
                if len(content) > count:  # The server ignores ranges, so the rest is not awaited.
                    break
            return bytes(content[:count])

    async def _send(self, url: httpx2.URL, byte_range: str | None) -> httpx2.Response:
        if url.scheme not in ("http", "https"):
            raise StreamError("it points to something other than http or https")
        request = self._client.build_request("GET", url)
        names = (url.host, url.netloc.decode())
        if self._is_home(url) or any(fnmatch(n, h.lower()) for n in names for h in self._hosts):
            cookies = [*self._headers.get_list("cookie"), *request.headers.get_list("cookie")]
            request.headers.update(self._headers)
            if cookies:
                request.headers["Cookie"] = "; ".join(cookies)
        if byte_range:
            request.headers["Range"] = byte_range
        auth = self._auth if self._is_home(url) else None
        return await self._client.send(request, stream=True, auth=auth)

    def _is_home(self, url: httpx2.URL) -> bool:
        home = self._home
        return url.netloc == home.netloc and url.scheme in (home.scheme, "https")

    def _logs_in(self, response: httpx2.Response) -> bool:
        """Take up the stream's password, in the way that its own host asks for it."""
        is_asked = response.status_code == 401 and self._is_home(response.url)
        if not (is_asked and self._login) or self._auth:
            return False
        is_digest = "digest " in response.headers.get("www-authenticate", "").lower()
        self._auth = (httpx2.DigestAuth if is_digest else httpx2.BasicAuth)(*self._login)
        return True


def _clock_error_s(headers: httpx2.Headers) -> float:
    """Some caches renew the Date and some do not, so the time is up to the Age later."""
    now = time.time()
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("date", "")):
            earliest = mktime_tz(date)
            latest = earliest + number(headers.get("age")) + DATE_ERROR_S
            return now - min(max(now, earliest), latest)
    return 0


async def whole_body(chunks: AsyncIterator[bytes], most: int, start: bytes = b"") -> bytes:
    content = bytearray(start)
    async for chunk in chunks:
        content += chunk
        if len(content) > most:
            raise StreamError(f"it is larger than the limit of {most // 2**10:,} kB")
    return bytes(content)
