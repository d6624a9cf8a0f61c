"""Middleware that checks each request's host, origin, token and size before the API sees it."""

import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_BYTES = 64 * 2**20
MAX_OTHER_BYTES = 2**22
UPLOADS = ("/predict", "/pictures")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob: data:; media-src 'self' blob:; connect-src 'self'; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, pages: Collection[str]) -> None:
        self._app, self._token, self._pages = app, token, pages

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        most = MAX_UPLOAD_BYTES if scope["path"].endswith(UPLOADS) else MAX_OTHER_BYTES
        received = 0
        too_large = 413, f"the request is larger than the limit of {most:,} bytes"

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > most:
                raise HTTPException(*too_large)
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        refusal = self._refusal(headers, scope["path"])
        if not refusal and int(headers.get("content-length", 0)) > most:
            refusal = too_large
        app = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app
        return await app(scope, limited, marked)

    def _refusal(self, headers: Headers, path: str) -> tuple[int, str] | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        # This stops DNS rebinding: another site can point its name at 127.0.0.1, but has no token.
        if not self._token and not is_loopback(name):
            return 403, "with no token, the server answers only as localhost"
        if path in self._pages:  # These files hold no data, so other sites may link to them.
            return None
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if is_foreign or (origin and origin.partition("://")[2] != host):
            return 403, "requests from other web sites are refused"
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())
        ):
            return 401, "send the token as Authorization: Bearer TOKEN"
        return None
