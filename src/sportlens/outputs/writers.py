"""Writes a timeline in other programs' formats, and as an HTML page."""

import html
import os
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sportlens.core.pages import load_template
from sportlens.core.spreadsheet import csv_row
from sportlens.core.storage import path_from
from sportlens.data.readers.columns import column_key
from sportlens.data.samples import PLAYER
from sportlens.media.video import open_video
from sportlens.segments.segment import MomentSegment, Segment

Timelines = Mapping[str, Sequence[Segment]]
COLOURS = "#2166ac #b35806 #1b7837 #b2182b #762a83 #087a7a #8c510a #c51b7d #5a6e1f #4d4dbf".split()


def clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _one_line(label: str | None) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in label or "unknown")


def tags_of(segment: Segment) -> dict[str, str]:
    """Return a moment's player and other tags. Any other segment has none."""
    if not isinstance(segment, MomentSegment):
        return {}
    return ({PLAYER: segment.player} if segment.player else {}) | segment.tags


def caption(segment: Segment) -> str:
    """Return the label, and after it the values of any tags."""
    return _one_line(", ".join([segment.label or "unknown", *tags_of(segment).values()]))


def xml_text(root: Element) -> str:
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def csv_header(tags: Sequence[str], *, has_moments: bool) -> list[str]:
    header = ["path", "start_s", "end_s", "label", "score"]
    return [*header, "time_s", *tags, *rally_columns(tags)] if has_moments else [*header, *tags]


def rally_columns(tags: Sequence[str]) -> list[str]:
    """These follow a moment's tags. A tag of the same name takes the place of one."""
    return [name for name in ("rally", "side") if name not in map(column_key, tags)]


def csv_cells(s: Segment, tags: Sequence[str]) -> list[object]:
    cells, values = [s.path, s.start_s, s.end_s, s.label, s.score], map(tags_of(s).get, tags)
    if not isinstance(s, MomentSegment):
        return [*cells, *values]
    return [*cells, s.time_s, *values, *(getattr(s, name) for name in rally_columns(tags))]


def csv_text(segments: Sequence[Segment]) -> str:
    tags = list(dict.fromkeys(tag for segment in segments for tag in tags_of(segment)))
    header = csv_header(tags, has_moments=any(isinstance(s, MomentSegment) for s in segments))
    rows: list[Sequence[object]] = [header, *(csv_cells(segment, tags) for segment in segments)]
    return "".join(f"{csv_row(row)}\n" for row in rows)


def vtt(path: str, segments: Sequence[Segment]) -> str:
    cues = (
        f"\n{clock(s.start_s)} --> {clock(s.end_s)}\n{html.escape(caption(s), False)}\n"
        for s in segments
    )
    return "WEBVTT\n" + "".join(cues)


def sportscode(path: str, segments: Sequence[Segment]) -> str:
    root = Element("file")
    instances = SubElement(root, "ALL_INSTANCES")
    for number, s in enumerate((s for s in segments if s.label), 1):
        instance = SubElement(instances, "instance")
        fields = {"ID": number, "start": s.start_s, "end": s.end_s, "code": _one_line(s.label)}
        for tag, value in fields.items():
            SubElement(instance, tag).text = str(value)
        for group, text in tags_of(s).items():
            label = SubElement(instance, "label")
            SubElement(label, "group").text = _one_line(group)
            SubElement(label, "text").text = _one_line(text)
    return xml_text(root)


def mediaeval(path: str, segments: Sequence[Segment]) -> str:
    with open_video(Path(path)) as video:
        times = video.frame_times()
    root = Element("video")
    for s in (s for s in segments if s.label):
        begin, end = (bisect_left(times, t - 1e-3, hi=len(times) - 1) for t in (s.start_s, s.end_s))
        if begin < end:
            SubElement(root, "action", begin=str(begin), end=str(end))
    return xml_text(root)


def page(timelines: Timelines, place: Path) -> str:
    """Return a page that plays each video, by its path from the page's folder `place`."""
    videos = []
    for path, segments in timelines.items():
        with open_video(Path(path)) as video:
            address = _address(Path(path), place)
            videos.append((Path(path).name, address, video.duration_s, segments))
    labels = dict.fromkeys(s.label for part in timelines.values() for s in part if s.label)
    colours = {label: COLOURS[index % len(COLOURS)] for index, label in enumerate(labels)}
    return load_template(__package__, "timeline.html").render(
        videos=videos, colours=colours, clock=clock, caption=caption
    )


def _address(video: Path, place: Path) -> str:
    way = path_from(place, video)
    return way.as_uri() if way.is_absolute() else quote(os.fsencode(way.as_posix()))
