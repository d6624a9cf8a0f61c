"""Reads a DASH manifest (ISO/IEC 23009-1), which PyAV's build of FFmpeg cannot."""

import math
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from urllib.parse import urljoin
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring
from pydantic import TypeAdapter

from sportlens.media.origins.playlists import (
    MOST_SEGMENTS,
    PROTECTED,
    Part,
    Playlist,
    Segment,
    suitability,
)
from sportlens.media.streams import StreamError

RECENT = 20  # Only this many of a live run of equal segments can still be of use.
LATE_S = 1.0  # A segment is asked for this long after it is due, as clocks differ.
_DURATION = TypeAdapter(timedelta)

Levels = list[Element]
"""A representation and the elements above it, from which it inherits, the outermost first."""


def read_dash(content: bytes, url: str) -> Playlist:
    try:
        return _read(fromstring(content), url)
    except (ParseError, ValueError, LookupError, ArithmeticError):
        raise StreamError("it is not a valid DASH manifest") from None


def _read(root: Element, url: str) -> Playlist:
    is_live = root.get("type") == "dynamic"
    end_s = _seconds(root.get("mediaPresentationDuration"))
    if is_live:
        began = datetime.fromisoformat(root.attrib["availabilityStartTime"])
        now_s = time.time() - began.replace(tzinfo=began.tzinfo or UTC).timestamp()
        end_s = min(now_s - LATE_S, end_s or math.inf)
    periods, starts = root.findall("{*}Period"), [0.0]
    for period in periods:
        starts[-1] = _seconds(period.get("start")) or starts[-1]
        starts.append(starts[-1] + _seconds(period.get("duration")))
    starts[-1] = end_s or starts[-1]
    segments: list[Segment] = []
    for period, start_s, until_s in zip(periods, starts, starts[1:], strict=False):
        levels, base = [root, period, *_choose(period)], url
        for level in levels:
            base = urljoin(base, level.findtext("{*}BaseURL", "").strip())
        if not _inherited(levels, "SegmentTemplate") + _inherited(levels, "SegmentList"):
            return Playlist(whole_file=base)
        for segment in _segments(levels, base, min(until_s, starts[-1]) - start_s, is_live):
            segments.append(segment)
            if len(segments) > MOST_SEGMENTS:
                raise StreamError(f"it has more than the limit of {MOST_SEGMENTS:,} segments")
    return Playlist(segments, has_ended=not is_live)


def _choose(period: Element) -> Levels:
    """Give the most suitable representation of video, after its adaptation set."""
    ranked = []
    for group in period.iterfind("{*}AdaptationSet"):
        for each in group.iterfind("{*}Representation"):
            about = group.attrib | each.attrib
            if (about.get("contentType") or about.get("mimeType", "")).startswith("video"):
                rank = suitability(int(about.get("height", 0)), int(about.get("bandwidth", 0)))
                ranked.append((rank, [group, each]))
    if not ranked:
        raise StreamError("it has no video track")
    chosen = min(ranked, key=lambda pair: pair[0])[1]
    if _inherited(chosen, "ContentProtection"):
        raise StreamError(PROTECTED)
    return chosen


def _segments(levels: Levels, base: str, length_s: float, is_live: bool) -> Iterator[Segment]:
    holders = _inherited(levels, "SegmentTemplate") or _inherited(levels, "SegmentList")
    about = {key: value for holder in holders for key, value in holder.attrib.items()}
    own = levels[-1].attrib
    names = {"RepresentationID": own.get("id", ""), "Bandwidth": int(own.get("bandwidth", 0))}
    header = None
    if "initialization" in about:
        header = Part(urljoin(base, _filled(about["initialization"], names)))
    for given in _inherited(holders, "Initialization"):
        header = _part(base, given.get("sourceURL"), given.get("range"))
    listed, scale = holders[-1].findall("{*}SegmentURL"), int(about.get("timescale", 1))
    first, offset = int(about.get("startNumber", 1)), int(about.get("presentationTimeOffset", 0))
    timelines = _inherited(holders, "SegmentTimeline")
    runs = [run.attrib for run in timelines[-1]] if timelines else []
    endless = {"t": str(offset), "d": about.get("duration", "0"), "r": str(len(listed) - 1)}
    for index, ticks, count in _timeline(runs or [endless], offset + length_s * scale, is_live):
        if listed:
            part = _part(base, listed[index].get("media"), listed[index].get("mediaRange"))
        else:
            values = names | {"Number": first + index, "Time": ticks}
            part = Part(urljoin(base, _filled(about["media"], values)))
        # A timeline may slide with no new startNumber, so its times give the order.
        yield Segment(part, ticks if runs else first + index, count / scale, header)


def _timeline(runs: list[dict[str, str]], end: float, is_live: bool) -> Iterator[tuple[int, ...]]:
    """Yield each segment's index, start and length. A run of `r = -1` lasts until `end`."""
    index = ticks = 0
    for run, following in zip(runs, [*runs[1:], {}], strict=True):
        ticks, length, count = int(run.get("t", ticks)), int(run["d"]), int(run.get("r", 0)) + 1
        if count < 1:
            fitting = (float(following.get("t", end)) - ticks) / length
            count = max(math.floor(fitting) if is_live else math.ceil(fitting - 1e-6), 0)
        for step in range(max(count - RECENT, 0) if is_live else 0, count):
            yield index + step, ticks + step * length, length
        index, ticks = index + count, ticks + count * length


def _inherited(levels: Levels, name: str) -> list[Element]:
    return [found for level in levels for found in level.iterfind("{*}" + name)]


def _filled(template: str, values: dict[str, object]) -> str:
    def value(found: re.Match[str]) -> str:
        return str(values[found[1]]).zfill(int(found[2] or 0)) if found[1] else "$"

    return re.sub(r"\$(\w*)(?:%0(\d\d?)d)?\$", value, template)


def _part(base: str, address: str | None, byte_range: str | None) -> Part:
    url = urljoin(base, address or "")
    if not byte_range:
        return Part(url)
    first, last = map(int, byte_range.split("-"))
    return Part(url, first, last - first + 1)


def _seconds(text: str | None) -> float:
    return _DURATION.validate_python(text).total_seconds() if text else 0
