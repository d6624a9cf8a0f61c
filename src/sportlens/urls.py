"""Showing a URL without its secrets. Imports nothing heavy."""

import os
import re

HIDDEN = "***"
_URL = re.compile(r"([a-z][a-z0-9+]{1,9}):/+([^/?#]*)([^?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?")
# Words with a number and an extension at most, such as cam2 or index.m3u8. Tokens look otherwise.
_PLAIN = re.compile(r"(?:[A-Z]?[a-z]{1,11}(?:[-_][a-z]{1,11}){0,2}[-_]?)?\d{0,4}(?:\.\w{2,4})?")
_IN_TEXT = re.compile(r"\b(?:rtsps?|rtmps?|srt|https?|udp|rtp):/\S*[^\s:,.'\")]", re.IGNORECASE)


def scheme_of(url: str) -> str:
    """In lower case, and empty for a path."""
    return found[1].lower() if (found := _URL.match(url)) else ""


def redacted(url: str) -> str:
    """The scheme, the host and the plain ends of the path. Anything else may be a secret."""
    if not (found := _URL.match(url)):
        return url if os.path.exists(url) or re.fullmatch(r"[\w :.-]*", url) else HIDDEN  # noqa: PTH110
    scheme, place, path, query = found[1].lower(), *found.groups()[1:]
    host = place.rpartition("@")[2]
    if "@" in path + query or not _HOST.fullmatch(host):  # a password may hold a / or a ?
        return f"{scheme}://{HIDDEN}"
    parts = [part for part in path.split("/") if part]
    # IPTV has the password in the middle of the path, and RTMP has its key at the end.
    has_name = scheme.startswith("rtsp") or (scheme.startswith("http") and "." in path[-5:])
    shown = {0, len(parts) - 1} if has_name else {0}
    kept = [p if i in shown and _PLAIN.fullmatch(p) else HIDDEN for i, p in enumerate(parts)]
    return "/".join([f"{scheme}://{host}", *kept])


def without_secrets(text: str) -> str:
    """For a message that may quote what the user typed."""
    return _IN_TEXT.sub(lambda found: redacted(found[0]), text)
