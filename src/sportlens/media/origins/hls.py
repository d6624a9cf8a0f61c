"""Reads an HLS playlist (RFC 8216)."""

import re
from typing import Any
from urllib.parse import urljoin

import m3u8

from sportlens.media.origins.playlists import PROTECTED, Part, Playlist, Segment, suitability
from sportlens.media.streams import StreamError

RECENT = 50  # Only this many of a live playlist's segments can still be of use.
_SOUND_ONLY = re.compile(r"(\s*(mp4a|ac-3|ec-3|opus|flac)[^,]*,?)+", re.IGNORECASE)


def read_hls(content: bytes, url: str) -> Playlist:
    text = content.decode("utf-8-sig", "replace")
    if "#EXTINF" in text and "#EXT-X-" not in text:
        raise StreamError("it is a list of channels. Save it, and give watch that file")
    try:
        found = m3u8.parse(text[text.index("#EXTM3U") :])
        if found["playlists"]:
            return Playlist(variants=_variants(found["playlists"], url))
        return Playlist(_segments(found, url), found["is_endlist"])
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise StreamError("it is not a valid HLS playlist") from None


def _variants(listed: list[dict[str, Any]], url: str) -> list[str]:
    ranked = []
    for variant in listed:
        about = variant["stream_info"]
        if not _SOUND_ONLY.fullmatch(about.get("codecs", "").strip('"')):
            lines = min(map(int, re.findall(r"\d+", about.get("resolution", ""))), default=0)
            ranked.append((suitability(lines, about.get("bandwidth", 0)), variant["uri"]))
    if not ranked:
        raise StreamError("it has no video track")
    return [urljoin(url, address) for _, address in sorted(ranked)]


def _segments(found: dict[str, Any], url: str) -> list[Segment]:
    segments, end, first_number = [], 0, found.get("media_sequence") or 0
    listed = [entry for entry in found["segments"] if entry.get("uri")]
    for index, entry in enumerate(listed):
        first, count = _byte_range(entry.get("byterange"), end)
        end, number = first + (count or 0), first_number + index
        if entry.get("gap_tag") or not (found["is_endlist"] or index >= len(listed) - RECENT):
            continue
        header = None
        if about := entry.get("init_section"):
            header = Part(urljoin(url, about["uri"]), *_byte_range(about.get("byterange"), 0))
        part, key = Part(urljoin(url, entry["uri"]), first, count), _key(entry, number, url)
        duration_s = min(max(entry.get("duration") or 0, 0.1), 3600)
        segments.append(Segment(part, number, duration_s, header, key))
    return segments


def _byte_range(text: str | None, following: int) -> tuple[int, int | None]:
    if not text:
        return 0, None
    count, _, first = text.partition("@")
    return int(first) if first else following, int(count)


def _key(entry: dict[str, Any], number: int, url: str) -> tuple[str, bytes] | None:
    key = entry.get("key")
    if not key or key["method"] == "NONE":
        return None
    if key["method"] != "AES-128" or key.get("keyformat", "identity") != "identity":
        raise StreamError(PROTECTED)
    vector = int(key["iv"], 16) if key.get("iv") else number
    return urljoin(url, key["uri"]), vector.to_bytes(16)
