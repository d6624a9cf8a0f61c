"""Reads a DASH manifest (ISO/IEC 23009-1), which PyAV's build of FFmpeg cannot."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers.expat import ExpatError, ParserCreate

from sportlens.media.origins.dash_segments import Representation, inherited
from sportlens.media.origins.playlists import (
    NO_VIDEO,
    PROTECTED,
    MediaSegment,
    Playlist,
    lacks_video,
    number,
    suitability,
    within_limits,
)
from sportlens.media.streams import StreamError

LATE_S = 1.0  # A segment is asked for this long after it is due, as it takes time to publish.
MANIFEST = re.compile(rb"<((?:\w+:)?MPD)\b")
_BARE_AMPERSAND = re.compile(
    r"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)", re.DOTALL
)
_DURATION = re.compile(
    r"P(?:{0}Y)?(?:{0}M)?(?:{0}D)?T?(?:{0}H)?(?:{0}M)?(?:{0}S)?".format(r"([\d.]+)")
)
_UNITS_S = (365 * 86400, 30 * 86400, 86400, 3600, 60, 1)


def read_dash(content: bytes, url: str, now: float) -> Playlist:
    """`now` is a Unix time, which tells how far a live manifest has come."""
    try:
        return _read(_parsed(content), url, now)
    except (ExpatError, ValueError, LookupError, ArithmeticError):
        raise StreamError("it is not a valid DASH manifest") from None


def _parsed(content: bytes) -> Element:
    """Parse the MPD element alone, so that no text around it matters and no entity is declared.

    Like players, this takes an undeclared namespace, and a bare `&` in an address.
    """
    if not (start := MANIFEST.search(content)):
        raise ValueError
    inside, name, _ = content[start.start() :].rpartition(b"</" + start[1])
    text = (inside + name).decode("utf-8", "replace") + ">"
    builder, parser = TreeBuilder(), ParserCreate()
    parser.StartElementHandler = lambda tag, about: builder.start(tag.rpartition(":")[2], about)
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(":")[2])
    parser.CharacterDataHandler = builder.data
    parser.Parse(_BARE_AMPERSAND.sub(lambda found: found[1] or "&amp;", text), True)
    return builder.close()


def _read(root: Element, url: str, now: float) -> Playlist:
    tracks, now_s = _tracks(root, url), None
    if root.get("type", "").strip().lower() == "dynamic":
        began = datetime.fromisoformat(root.get("availabilityStartTime", "").strip() or "19700101")
        now_s = now - began.replace(tzinfo=began.tzinfo or UTC).timestamp() - LATE_S
        # Only the period that is showing has to be readable. Those before it fill in its start.
        *earlier, showing = [each for each in tracks if each.start_s <= now_s] or tracks[:1]
        tracks = [*(each for each in earlier if each.holders and not each.is_protected), showing]
    if any(track.is_protected for track in tracks):
        raise StreamError(PROTECTED)
    if whole_file := next((track.base for track in tracks if not track.holders), None):
        return Playlist(whole_file=whole_file)
    early = 0

    def segments() -> Iterator[MediaSegment]:
        nonlocal early
        for track in tracks:
            for segment, is_due in track.segments(now_s):
                early = 0 if is_due else early + 1
                yield segment

    listed = within_limits(segments())
    return Playlist(listed, has_ended=now_s is None, early=early)


def _tracks(root: Element, url: str) -> list[Representation]:
    """Give the video of each period that has some, and whose start is known."""
    found, end_s = [], 0.0
    # Each track looks through its levels, which need not hold all the other periods.
    top = Element(root.tag)
    top.extend(root.findall("BaseURL")[:1])
    for period in root.iterfind("Period"):
        start_s = _seconds(period.get("start"), end_s)
        if start_s == math.inf:  # It is announced, but not scheduled.
            continue
        levels = _choose(period)
        end_s = start_s + _seconds(period.get("duration"), math.inf if levels else 0)
        if levels:
            found.append(([top, period, *levels], start_s, end_s))
    if not found:
        raise StreamError(NO_VIDEO)
    limits = [start_s for _, start_s, _ in found[1:]]
    limits.append(_seconds(root.get("mediaPresentationDuration"), 0) or math.inf)
    return [
        Representation(levels, url, start_s, min(end_s, limit_s))
        for (levels, start_s, end_s), limit_s in zip(found, limits, strict=True)
    ]


def _choose(period: Element) -> list[Element]:
    """Give the most suitable representation of video after its adaptation set, or nothing."""
    ranked = []
    for group in period.iterfind("AdaptationSet"):
        parts = " ".join(part.get("contentType", "") for part in group.iterfind("ContentComponent"))
        shared = _drawbacks(group)
        for each in group.iterfind("Representation"):
            about = {
                key: each.get(key) or group.get(key, "")
                for key in ("contentType", "mimeType", "codecs", "height", "bandwidth")
            }
            kind = f"{about['contentType']} {about['mimeType']} {parts}".lower()
            height = number(about["height"])
            is_unstated = not re.search("audio|text|image", kind) and (height or about["codecs"])
            if ("video" in kind or is_unstated) and (height or not lacks_video(about["codecs"])):
                drawbacks = [*map(max, shared, _drawbacks(each))]
                rank = drawbacks, suitability(height, number(about["bandwidth"]))
                ranked.append((rank, [group, each]))
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else []


def _drawbacks(level: Element) -> tuple[bool, ...]:
    """Tell what speaks against a set or a representation, the worst first."""
    needs, extras = level.findall("EssentialProperty"), level.findall("SupplementalProperty")
    roles = {role.get("value") for role in level.iterfind("Role")}
    is_for_seeking = any("trickmode" in each.get("schemeIdUri", "") for each in needs + extras)
    return (
        is_for_seeking or "dependencyId" in level.attrib,
        bool(roles) and "main" not in roles,
        bool(inherited([level], "ContentProtection")),
        bool(needs) or number(level.get("maxPlayoutRate")) > 1,
    )


def _seconds(text: str | None, default: float) -> float:
    found = _DURATION.fullmatch((text or "").strip().upper())
    if not found:
        return default
    return sum(number(part) * unit_s for part, unit_s in zip(found.groups(), _UNITS_S, strict=True))
