"""Lists the segments of one representation of DASH, from its template or its list."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urljoin
from xml.etree.ElementTree import Element

from sportlens.media.origins.playlists import (
    RECENT,
    SLACK_S,
    MediaSegment,
    RemoteRange,
    number,
    sensible_s,
    slack_steps,
)

LONGEST_ID = 256
_IDENTIFIER = re.compile(r"\$(RepresentationID|Bandwidth|Number|Time|)(?:%(\d{0,2})([diuxXo]))?\$")


class SegmentRun(NamedTuple):
    """Segments of one length, in ticks. The size is infinite if a live run has no end yet."""

    first: int
    start: float
    length: float
    size: float


@dataclass(frozen=True)
class Representation:
    """The chosen representation of one period."""

    levels: list[Element]
    """The representation and the elements above it, from which it inherits, outermost first."""
    manifest_url: str
    start_s: float
    end_s: float

    @property
    def base(self) -> str:
        url = self.manifest_url
        for level in self.levels:
            url = urljoin(url, level.findtext("BaseURL", "").strip())
        return url

    @property
    def is_protected(self) -> bool:
        return bool(inherited(self.levels[2:], "ContentProtection"))

    @property
    def holders(self) -> list[Element]:
        """The elements that describe its segments. There are none if it is one whole file."""
        return inherited(self.levels, "SegmentTemplate") or inherited(self.levels, "SegmentList")

    def segments(self, now_s: float | None) -> Iterator[tuple[MediaSegment, bool]]:
        """Yield the segments, and whether each is due. If it is live, only those near `now_s`."""
        holders, base, own = self.holders, self.base, self.levels[-1].attrib
        about = {key: value for holder in holders for key, value in holder.attrib.items()}
        names: dict[str, str | int] = {
            "RepresentationID": own.get("id", "")[:LONGEST_ID],
            "Bandwidth": int(number(own.get("bandwidth"))),
        }
        header = None
        if "initialization" in about:
            header = RemoteRange(urljoin(base, _filled(about["initialization"], names)))
        for given in inherited(holders, "Initialization"):
            header = _part(base, given.get("sourceURL"), given.get("range"))
        listed, scale = inherited(holders, "SegmentURL"), number(about.get("timescale")) or 1
        first = int(number(about.get("startNumber"), 1))
        offset = number(about.get("presentationTimeOffset"))
        if timelines := inherited(holders, "SegmentTimeline"):
            entries = [entry.attrib for entry in timelines[-1].iterfind("S")]
        else:
            length = about.get("duration", str(scale) if listed else "")
            entries = [{"t": str(offset), "d": length, "r": str(len(listed) - 1)}]
        most = len(listed) or number(about.get("endNumber"), math.inf) - first + 1
        runs = list(_runs(entries, offset + (self.end_s - self.start_s) * scale, most))
        now = None if now_s is None else offset + (now_s - self.start_s) * scale
        for run, step, is_due in _steps(runs, now, scale):
            index, ticks = run.first + step, int(run.start + step * run.length)
            if listed:
                part = _part(base, listed[index].get("media"), listed[index].get("mediaRange"))
            else:
                values = names | {"Number": first + index, "Time": ticks}
                part = RemoteRange(urljoin(base, _filled(about["media"], values)))
            # A timeline may slide with no new startNumber, so its times give the order.
            place = ticks if timelines else first + index
            yield MediaSegment(part, place, sensible_s(run.length / scale), header), is_due


def inherited(levels: list[Element], name: str) -> list[Element]:
    return [found for level in levels for found in level.iterfind(name)]


def _runs(entries: list[dict[str, str]], end: float, most: float) -> Iterator[SegmentRun]:
    """Read a timeline of at most `most` segments. With `r = -1`, a run lasts until the next."""
    index = 0
    start: float = 0  # It stays an int if it can, as ticks may be too many for a float.
    for entry, following in zip(entries, [*entries[1:], {}], strict=False):
        start, length = number(entry.get("t"), start), number(entry.get("d"))
        if length <= 0:
            continue
        size: float = int(number(entry.get("r"))) + 1
        if size < 1:
            size = (number(following.get("t"), end) - start) / length
            size = size if size == math.inf else max(math.ceil(size - 1e-6), 0)
        yield SegmentRun(index, start, length, size := min(size, most - index))
        if size == math.inf:
            return
        index, start = index + int(size), start + size * length


def _steps(
    runs: list[SegmentRun], now: float | None, scale: float
) -> Iterator[tuple[SegmentRun, int, bool]]:
    """Yield each segment's run, its place in that run, and whether it has ended by `now`."""
    if now is not None and runs and runs[0].start > now + SLACK_S * scale:
        # Nothing is near the clock, so the encoder keeps a time of its own. A list is believed.
        now = now if runs[-1].size == math.inf else None
    for run in runs:
        if now is None:
            yield from ((run, step, True) for step in range(int(run.size)))
            continue
        due = math.floor((now - run.start) / run.length)
        last = min(run.size, due + slack_steps(run.length / scale))
        for step in range(max(int(min(run.size, due)) - RECENT, 0), int(last)):
            yield run, step, step < due


def _filled(template: str, values: dict[str, str | int]) -> str:
    def value(found: re.Match[str]) -> str:
        given = values.get(found[1], found[0] if found[1] else "$")
        is_other_base = isinstance(given, int) and found[3] in ("x", "X", "o")
        return format(given, found[3] if is_other_base else "").zfill(int(found[2] or 0))

    return _IDENTIFIER.sub(value, template.strip())


def _part(base: str, address: str | None, byte_range: str | None) -> RemoteRange:
    first, _, last = (byte_range or "").partition("-")
    start = int(number(first))
    count = int(number(last)) - start + 1 if last.strip() else None
    return RemoteRange(urljoin(base, (address or "").strip()), start, count)
