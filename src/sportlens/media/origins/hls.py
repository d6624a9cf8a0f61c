"""Reads an HLS playlist (RFC 8216 and its second edition), as leniently as players do.

Only the tags that lead to a picture are looked at, so a fault in any other does no harm.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from urllib.parse import unquote, urljoin, urlsplit

from sportlens.media.origins.playlists import (
    MOST_ADDRESS_BYTES,
    NO_VIDEO,
    PROTECTED,
    RECENT,
    TOO_LONG,
    MediaSegment,
    Playlist,
    RemoteRange,
    lacks_video,
    number,
    sensible_s,
    suitability,
    within_limits,
)
from sportlens.media.streams import StreamError

_TAG = re.compile(r"#(?:EXT-X-)?([\w-]*)[\s:]*(.*)", re.IGNORECASE)
_ATTRIBUTE = re.compile(r'(?<![\w-])([\w-]+)\s*=\s*(?:"([^"]*)"|([^,]*))')
_VARIABLE = re.compile(r"\{\$([\w-]+)\}")

Line = tuple[str, str]
"""A tag's name, less `EXT-X-`, and its value. A line that is no tag has the name `ADDRESS`."""
ADDRESS = "an address"
Keys = dict[str, dict[str, str]]
"""The attributes of the `plain` key that any player may fetch, and of any `other` one."""


def read_hls(content: bytes, url: str, imported: Mapping[str, str] | None = None) -> Playlist:
    """`imported` has the variables of the playlist that named this one."""
    text = content.decode("utf-8", "replace")
    if "#EXTINF" in text and "#EXT-X-" not in text:
        raise StreamError("it is a list of channels. Save it, and give watch that file")
    try:
        variables = _Variables(url, imported or {})
        lines = _lines(text[text.index("#EXTM3U") :], variables)
        if variants := _variants(lines):
            return Playlist(
                variants=[urljoin(url, each) for each in variants], variables=variables.values
            )
        has_ended = any(tag == "ENDLIST" for tag, _ in lines)
        listed = _segments(lines) if has_ended else deque(_segments(lines), RECENT)
        return Playlist(within_limits(_located(*each, url) for each in listed), has_ended)
    except (ValueError, OverflowError):
        raise StreamError("it is not a valid HLS playlist") from None


class _Variables:
    """What `EXT-X-DEFINE` has defined so far."""

    def __init__(self, url: str, imported: Mapping[str, str]) -> None:
        pairs = (pair.partition("=") for pair in urlsplit(url).query.split("&"))
        query = {unquote(name): unquote(value) for name, _, value in pairs}
        self._sources, self._size = {"IMPORT": imported, "QUERYPARAM": query}, 0
        self.values: dict[str, str] = {}

    def define(self, about: Mapping[str, str]) -> None:
        if "NAME" in about:
            self.values[about["NAME"]] = about.get("VALUE", "")
        for kind, source in self._sources.items():
            if (name := about.get(kind, "")) in source:
                self.values[name] = source[name]

    def value(self, reference: re.Match[str]) -> str:
        value = self.values.get(reference[1], reference[0])
        self._size += len(value)
        if self._size > MOST_ADDRESS_BYTES:
            raise StreamError(TOO_LONG)
        return value


def _lines(text: str, variables: _Variables) -> list[Line]:
    lines = []
    for raw in re.findall(r"[^\r\n\0]+", text):
        line = _VARIABLE.sub(variables.value, raw).strip()
        if line[:4].upper() == "#EXT" and (tag := _TAG.match(line)):
            lines.append((tag[1].upper(), tag[2]))
            if lines[-1][0] == "DEFINE":
                variables.define(_attributes(tag[2]))
        elif line and line[0] != "#":
            lines.append((ADDRESS, line))
    return lines


def _attributes(text: str) -> dict[str, str]:
    found = _ATTRIBUTE.findall(text)
    return {name.upper(): quoted or plain.strip() for name, quoted, plain in found}


def _variants(lines: Iterable[Line]) -> list[str]:
    """Give the addresses of the variants that have video, the most suitable first."""
    ranked, about, has_variants = [], None, False
    for tag, value in lines:
        if tag == "STREAM-INF":
            about, has_variants = _attributes(value), True
        elif tag == ADDRESS and about is not None:
            height = min(map(number, re.findall(r"\d+", about.get("RESOLUTION", ""))), default=0)
            bits = number(about.get("BANDWIDTH")) or number(about.get("AVERAGE-BANDWIDTH"))
            if height or not lacks_video(about.get("CODECS", "")):
                ranked.append((suitability(height, bits), value))
            about = None
    if has_variants and not ranked:
        raise StreamError(NO_VIDEO)
    return [address for _, address in sorted(ranked, key=lambda pair: pair[0])]


def _segments(lines: Iterable[Line]) -> Iterator[tuple[MediaSegment, Keys]]:
    """Yield each segment, with its addresses as they are written, and the keys in force."""
    own: dict[str, str] = {}  # the tags since the last segment
    keys: Keys = {}
    header, sequence, usual_s, end = None, 0, 1.0, 0
    for tag, value in lines:
        if tag == "MEDIA-SEQUENCE":
            sequence = int(number(value))
        elif tag == "SKIP":
            sequence += int(number(_attributes(value).get("SKIPPED-SEGMENTS")))
        elif tag == "TARGETDURATION":
            usual_s = number(value, usual_s)
        elif tag == "MAP":
            about = _attributes(value)
            header = _part(about["URI"], about.get("BYTERANGE"), 0) if "URI" in about else None
        elif tag == "KEY":
            keys = _with_key(keys, _attributes(value))
        elif tag != ADDRESS:
            own[tag] = value
        elif "EXTINF" in own:  # Any other line is no segment, such as a script's warning.
            part = _part(value, own.get("BYTERANGE"), end)
            if "GAP" not in own:
                duration_s = max(number(own["EXTINF"]), 0) or usual_s
                yield MediaSegment(part, sequence, sensible_s(duration_s), header), keys
            own, sequence, end = {}, sequence + 1, part.first + (part.count or 0)


def _part(address: str, byte_range: str | None, following: int) -> RemoteRange:
    count, _, first = (byte_range or "").partition("@")
    if number(count) < 1:
        return RemoteRange(address)
    return RemoteRange(address, int(number(first, following)), int(number(count)))


def _with_key(keys: Keys, about: dict[str, str]) -> Keys:
    """A key replaces only that of its own format, since an origin may offer several at once."""
    if about.get("METHOD", "NONE").upper() == "NONE":
        return {}
    is_plain = (about.get("KEYFORMAT") or "identity").lower() == "identity"
    return keys | {"plain" if is_plain else "other": about}


def _located(segment: MediaSegment, keys: Keys, url: str) -> MediaSegment:
    """Give a segment its whole addresses and its key."""
    part, header, key = segment.part, segment.header, None
    if keys:
        about = keys.get("plain", {})
        if about.get("METHOD", "").upper() != "AES-128":
            raise StreamError(PROTECTED)
        vector = int(about["IV"], 16) if about.get("IV") else segment.number
        key = urljoin(url, about.get("URI", "")), (vector % 2**128).to_bytes(16)
    header = header and replace(header, url=urljoin(url, header.url))
    return replace(segment, part=replace(part, url=urljoin(url, part.url)), header=header, key=key)
