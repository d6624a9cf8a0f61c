"""Shows a URL without its secrets. This module imports nothing heavy.

A password, key or token can stand anywhere in a URL, so only its scheme, host and port are shown.
"""

import os
import re

HIDDEN = "***"
# A `Path` made from a URL has one slash after the colon, which is a backslash on Windows.
_START = r"([a-z][a-z0-9+.-]{1,31}):[/\\]+"
_URL = re.compile(_START + r"([^/\\?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?")
_LOGIN_WITHOUT_SCHEME = re.compile(r"[^\s/\\:]{2,64}:.+@(?:[\w.-]+[:/]|[\d.]+\Z)", re.DOTALL)
# This is a host and a port before a path or a query, or a dotted host with a query further on.
_HOST_WITHOUT_SCHEME = re.compile(
    r"(?:[a-z][a-z0-9-]*|[\w-]+\.[\w.-]+|\[[0-9a-f:.]+\]):\d{1,5}(?=[/\\?])"
    r"|(?:localhost|[\w-]+\.[\w.-]+)(?=(?:[/\\][^?]*)?\?.)",
    re.IGNORECASE,
)
_START_IN_TEXT = re.compile(_START, re.IGNORECASE)
_NEXT_URL = re.compile(r"\s['\"(]?" + _START, re.IGNORECASE)
_PHRASE_END = r"['\")]*(?:[:,.;]\s|[:,.;]?\Z)"
_BARE_HOST = re.compile(rf"(?:{_HOST.pattern}|\*\*\*)(?=['\")]*[:,.;]?(?:\s|\Z))")
_URL_END = re.compile(rf"(?<!['\")]){_PHRASE_END}")


def scheme_of(url: str) -> str:
    """Give the scheme in lower case, or an empty string for a path."""
    return found[1].lower() if (found := _URL.match(url)) else ""


def holds_url(argument: str) -> bool:
    """Tell whether something that was given as a path is a URL, or has one in it."""
    if found := _START_IN_TEXT.search(argument):
        # With one slash, it may lie below a real folder whose name ends in a colon.
        return "//" in found[0] or not os.path.lexists(argument[: found.end()])
    if (host := _HOST_WITHOUT_SCHEME.match(argument)) and not os.path.lexists(host[0]):
        return not os.path.lexists(argument)
    return bool(_LOGIN_WITHOUT_SCHEME.match(argument)) and not os.path.lexists(argument)


def redacted(url: str) -> str:
    """Give the scheme, the host and the port. A file or a camera keeps its name."""
    if not (found := _URL.match(url)):
        return url if os.path.exists(url) or re.fullmatch(r"[\w :.-]*", url) else HIDDEN  # noqa: PTH110
    host = found[2].rpartition("@")[2]
    # A password may hold a slash or a question mark, and then what looks like the host is not.
    is_host = "@" not in found[3] and _HOST.fullmatch(host)
    return f"{found[1].lower()}://{host if is_host else HIDDEN}"


def shown_path(path: str) -> str:
    """Give a path as it is, unless it is really a URL."""
    if not holds_url(path):
        return path
    return redacted(path[found.start() :]) if (found := _START_IN_TEXT.search(path)) else HIDDEN


def without_secrets(text: str) -> str:
    """Redact each URL in a message.

    A URL may hold spaces, so it is taken to run past its last `@` to the end of the phrase.
    """
    parts, done = [], 0
    while start := _START_IN_TEXT.search(text, done):
        following = _NEXT_URL.search(text, start.end())
        limit = following.start() if following else len(text)
        host_at = max(text.rfind("@", start.end(), limit) + 1, start.end())
        quote = text[start.start() - 1 : start.start()]
        if bare := _BARE_HOST.match(text, host_at, limit):
            end = bare.end()
        elif quote in ("'", '"') and (closing := text.rfind(f"{quote} ", host_at, limit)) >= 0:
            end = closing
        else:
            end = found.start() if (found := _URL_END.search(text, host_at, limit)) else limit
        parts += [text[done : start.start()], redacted(text[start.start() : end])]
        done = end
    return "".join([*parts, text[done:]])
