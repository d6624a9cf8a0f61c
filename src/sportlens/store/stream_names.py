"""Names for streams that tell them apart and reveal nothing of their URLs."""

import hmac
import os
import re
from collections import Counter
from collections.abc import Sequence

from sportlens.core.urls import HIDDEN, redacted, scheme_of, without_secrets

_PASSWORD = re.compile(r"^([^:]+:/+[^:/?#]*):[^/?#]*@")


def _keyed_hash(key: bytes, text: str, length: int = 4) -> str:
    """Return a short hash, which cannot be used to guess a secret without the store's key."""
    return hmac.digest(key, os.fsencode(text), "sha256")[:length].hex()


def without_url(name: str, key: bytes) -> str:
    """Cut a URL within a name down to its host, and add a hash that keeps the name distinct."""
    shown = without_secrets(name)
    return name if shown == name else f"{shown} {_keyed_hash(key, name)}"


def stream_names(streams: Sequence[tuple[str, str]], key: bytes) -> list[str]:
    """Name each stream, which is given as its own name (or an empty one) and its URL.

    A stream with no name goes by its scheme, its host and a hash of its URL. The hash depends
    neither on the password nor on the other streams, so the name is the same in every run.
    """

    def name_of(own: str, url: str) -> str:
        if own or not scheme_of(url):
            return without_url(own, key) or redacted(url)
        address = _PASSWORD.sub(r"\1@", url)
        return f"{redacted(url)} {_keyed_hash(key, address)}"

    # Streams that still share a name are numbered, in an order that does not depend on the list's.
    order = sorted(
        range(len(streams)), key=lambda i: (not streams[i][0], _keyed_hash(key, streams[i][1]))
    )
    names = dict(zip(order, _numbered([name_of(*streams[i]) for i in order]), strict=True))
    return [names[index] for index in range(len(streams))]


def _numbered(names: list[str]) -> list[str]:
    used, numbered = Counter[str](), []
    for name in names:
        used[name] += 1
        numbered.append(name if used[name] == 1 else f"{name} #{used[name]}")
    return numbered


# The rest repeats how version 1 of the store named streams, and must not change.
_URL_1 = re.compile(r"([a-z][a-z0-9+]{1,9}):/+[^/?#]*([^?#]*)", re.IGNORECASE)
_PLAIN_1 = re.compile(r"(?:[A-Z]?[a-z]{1,11}(?:[-_][a-z]{1,11}){0,2}[-_]?)?\d{0,4}(?:\.\w{2,4})?")
_IN_TEXT_1 = re.compile(r"\b(?:rtsps?|rtmps?|srt|https?|udp|rtp):/\S*[^\s:,.'\")]", re.IGNORECASE)


def migrated_names(streams: Sequence[tuple[str, str]], key: bytes) -> list[str]:
    """Give the names under which a store that began as version 1 has these streams' history.

    The migration had no URLs, so it could not give the names that `stream_names` does.
    """
    names = [
        _IN_TEXT_1.sub(lambda found: _address_1(found[0]), own) or _address_1(url)
        for own, url in streams
    ]
    counts = Counter(names)
    marked = [
        f"{name} {_keyed_hash(key, url.rpartition('@')[2], 3)}"
        if counts[name] > 1 and not own
        else name
        for name, (own, url) in zip(names, streams, strict=True)
    ]
    return [without_url(name, key) for name in _numbered(marked)]


def _address_1(url: str) -> str:
    if not (found := _URL_1.match(url)) or redacted(url).endswith(HIDDEN):
        return redacted(url)
    scheme, path = found[1].lower(), found[2]
    parts = [part for part in path.split("/") if part]
    has_name = scheme.startswith("rtsp") or (scheme.startswith("http") and "." in path[-5:])
    shown = {0, len(parts) - 1} if has_name else {0}
    kept = [p if i in shown and _PLAIN_1.fullmatch(p) else HIDDEN for i, p in enumerate(parts)]
    return "/".join([redacted(url), *kept])
