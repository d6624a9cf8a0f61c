"""What our HTTP clients share: the trusted certificates, and reasons that quote no URL."""

import logging
import os
import socket
import ssl
import threading
from functools import cache

import certifi
import httpx2

from sportlens.core.errors import UsageError

THREAD_NAME = "sportlens"
"""The names of the monitor's threads start with this."""
HEADERS = {"User-Agent": "sportlens", "Accept-Encoding": "identity"}
FAILURES = (httpx2.HTTPError, httpx2.InvalidURL, httpx2.StreamError, OSError, ValueError)
_REASONS: dict[type[BaseException], str] = {
    ssl.SSLError: "the secure connection fails",
    socket.gaierror: "its host name is unknown",
    ConnectionRefusedError: "the connection is refused",
    TimeoutError: "the server does not answer",
    httpx2.TimeoutException: "the server does not answer",
    httpx2.TooManyRedirects: "it redirects without end",
    httpx2.UnsupportedProtocol: "it points to something other than http or https",
    httpx2.ProxyError: "the proxy refuses it",
    httpx2.RemoteProtocolError: "the server breaks off the connection",
    httpx2.ReadError: "the server breaks off the connection",
    httpx2.InvalidURL: "an address is not valid",
}


def in_monitor_thread() -> bool:
    return threading.current_thread().name.startswith(THREAD_NAME)


# The client logs whole URLs and headers, which may hold passwords and tokens.
for _name in ("httpx2", "httpcore2.connection", "httpcore2.http11", "httpcore2.proxy"):
    logging.getLogger(_name).addFilter(lambda _: not in_monitor_thread())


def certificates_file() -> str:
    return os.environ.get("SSL_CERT_FILE") or certifi.where()


@cache
def tls_context(certificates: str) -> ssl.SSLContext:
    """Load a file of certificates once, as that takes as long as many requests."""
    try:
        return ssl.create_default_context(cafile=certificates)
    except OSError:
        raise UsageError(f"SSL_CERT_FILE: {certificates} holds no certificates") from None


def status_text(status: int) -> str:
    """Give the standard words for a status. The server's own words might be anything."""
    return f"{status} {httpx2.codes.get_reason_phrase(status)}".strip()


def failure_reason(error: BaseException) -> str:
    """Name the cause of a failed connection or request. The error's own text may quote the URL."""
    causes: list[BaseException] = []
    link: BaseException | None = error
    while link and link not in causes:
        causes.append(link)
        link = link.exceptions[0] if isinstance(link, BaseExceptionGroup) else _cause(link)
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message})"
    for kind, reason in _REASONS.items():
        # Reading over TLS passes through "want read" errors, which are no failure.
        if any(isinstance(c, kind) and not isinstance(c, ssl.SSLWantReadError) for c in causes):
            return reason
    numbers = [cause.errno for cause in causes if isinstance(cause, OSError) and cause.errno]
    return os.strerror(numbers[-1]).lower() if numbers else type(error).__name__


def _cause(error: BaseException) -> BaseException | None:
    return error.__cause__ or error.__context__
