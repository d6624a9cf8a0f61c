"""Writes a list of cuts as OpenTimelineIO's JSON, a CMX 3600 EDL, or Final Cut's XML."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from sportlens.core.errors import UsageError
from sportlens.media.encoding import VideoFormat
from sportlens.media.frame_rates import CAMERA_RATES, USUAL_RATE
from sportlens.media.timecodes import timecode_text
from sportlens.outputs.footage_facts import FootageFacts
from sportlens.outputs.writers import xml_text

TITLE = "sportlens"
MOST_EVENTS = 999  # An EDL numbers its events with three digits.
DROP_FRAME_RATES = (Fraction(30_000, 1001), Fraction(60_000, 1001))
TIMELINE_RATES = [rate for rate in CAMERA_RATES if rate <= 120]
NAMED_RATES = [rate for rate in CAMERA_RATES if rate <= 60]  # those in FCPXML's own list


@dataclass(frozen=True)
class Cut:
    """A passage in its source's own frames, which are numbered from 00:00:00:00."""

    name: str
    path: Path
    source: FootageFacts
    frames: range
    all_frames: range

    @property
    def url(self) -> str:
        return self.path.resolve().as_uri()


def otio(cuts: Sequence[Cut], main: VideoFormat) -> str:
    def item(schema: str, name: str = "", **fields: Any) -> dict[str, Any]:
        common: dict[str, Any] = {
            "source_range": None,
            "effects": [],
            "markers": [],
            "enabled": True,
        }
        return {"OTIO_SCHEMA": schema, "metadata": {}, "name": name} | common | fields

    def time(frames: int, rate: Fraction) -> dict[str, Any]:
        return {"OTIO_SCHEMA": "RationalTime.1", "rate": float(rate), "value": float(frames)}

    def span(frames: range, rate: Fraction) -> dict[str, Any]:
        times = {"duration": time(len(frames), rate), "start_time": time(frames.start, rate)}
        return {"OTIO_SCHEMA": "TimeRange.1"} | times

    def clip(cut: Cut) -> dict[str, Any]:
        file: dict[str, Any] = {"OTIO_SCHEMA": "ExternalReference.1", "metadata": {}, "name": ""}
        file |= {"available_range": span(cut.all_frames, cut.source.rate), "target_url": cut.url}
        return item(
            "Clip.2",
            cut.name,
            source_range=span(cut.frames, cut.source.rate),
            media_references={"DEFAULT_MEDIA": file},
            active_media_reference_key="DEFAULT_MEDIA",
        )

    def gap(cut: Cut) -> dict[str, Any]:
        return item("Gap.1", source_range=span(range(len(cut.frames)), cut.source.rate))

    tracks = [item("Track.1", "Video", kind="Video", children=[clip(cut) for cut in cuts])]
    if main.has_sound:
        sounds = [clip(cut) if cut.source.channels else gap(cut) for cut in cuts]
        tracks.append(item("Track.1", "Sound", kind="Audio", children=sounds))
    timeline: dict[str, Any] = {"OTIO_SCHEMA": "Timeline.1", "metadata": {}, "name": TITLE}
    timeline["global_start_time"] = time(0, _timeline_rate(main))
    timeline["tracks"] = item("Stack.1", "tracks", children=tracks)
    return json.dumps(timeline, indent=4) + "\n"


def edl(cuts: Sequence[Cut], main: VideoFormat) -> str:
    drops_frames = _check_edl(cuts, main.rate)

    def in_and_out(frames: range, name: object) -> str:
        first, end = (
            timecode_text(each, main.rate, drops_frames=drops_frames)
            for each in (frames.start, frames.stop)
        )
        if end <= first:
            raise _no_edl(f"cannot count past midnight, as the timecode of {name} does in a cut")
        return f"{first} {end}"

    lines, place = (
        [f"TITLE: {TITLE}", f"FCM: {'DROP' if drops_frames else 'NON-DROP'} FRAME", ""],
        0,
    )
    for number, cut in enumerate(cuts, 1):
        channels = ("V", "B", "AA/V")[min(cut.source.channels, 2)]  # picture, with 0 to 2 of sound
        record = range(place, place := place + len(cut.frames))
        times = f"{in_and_out(cut.frames, cut.path)} {in_and_out(record, 'the timeline')}"
        lines += [
            f"{number:03}  AX       {channels:5} C        {times}",
            f"* FROM CLIP NAME:  {_printable(cut.path.name)}",  # Editors find the file by this.
            f"* FROM CLIP: {cut.url}",
            f"* COMMENT: {cut.name}",
        ]
    return "\n".join(lines) + "\n"


def _check_edl(cuts: Sequence[Cut], rate: Fraction) -> bool:
    """Refuse what an EDL cannot hold, and tell whether its timecode drops frames."""
    if len(cuts) > MOST_EVENTS:
        raise _no_edl(f"holds at most {MOST_EVENTS} cuts, and there are {len(cuts):,}")
    rates = {cut.source.rate: cut.path for cut in cuts if not cut.source.is_photo}
    if len(rates) > 1:
        first, second, *_ = (f"{path} has {float(own):.6g}" for own, path in rates.items())
        raise _no_edl(f"has one frame rate, but {first} and {second}")
    kinds = {code.drops_frames: cut.path for cut in cuts if (code := cut.source.timecode)}
    if len(kinds) > 1:
        both = f"{kinds[True]} has drop-frame and {kinds[False]} has non-drop-frame"
        raise _no_edl(f"has one kind of timecode, but {both}")
    return next(iter(kinds), rate in DROP_FRAME_RATES)


def _no_edl(reason: str) -> UsageError:
    return UsageError(f"an EDL {reason}. Use .otio or .fcpxml.")


def fcpxml(cuts: Sequence[Cut], main: VideoFormat) -> str:
    root, rate = Element("fcpxml", version="1.8"), _timeline_rate(main)
    resources, spine, offset = SubElement(root, "resources"), Element("spine"), Fraction(0)
    _add_format(resources, "r1", main.size, rate)
    assets: dict[Path, str] = {}
    for cut in cuts:
        if cut.path not in assets:
            assets[cut.path] = _add_asset(resources, cut)
        start, length = _on_timeline(cut, rate)
        place = {"ref": assets[cut.path], "name": cut.name, "offset": _seconds(offset)}
        place |= {"start": _seconds(start), "duration": _seconds(length)}
        offset += length
        if cut.source.is_photo:
            SubElement(spine, "video", place)
            continue
        own, code = cut.source.rate, cut.source.timecode
        drops_frames = code.drops_frames if code else own in DROP_FRAME_RATES
        clip = SubElement(spine, "asset-clip", place, tcFormat="DF" if drops_frames else "NDF")
        if own != rate:  # By default, Final Cut would play a clip of a near rate faster or slower.
            named = {"srcFrameRate": f"{float(own):.4g}"} if own in NAMED_RATES else {}
            SubElement(clip, "conform-rate", {"scaleEnabled": "0"} | named)
    event = SubElement(SubElement(root, "library"), "event", name=TITLE)
    project = SubElement(event, "project", name=TITLE)
    SubElement(project, "sequence", format="r1", duration=_seconds(offset)).append(spine)
    return xml_text(root)


def _on_timeline(cut: Cut, rate: Fraction) -> tuple[Fraction, Fraction]:
    """Give a cut's start and length. It fills whole frames of the timeline, within its source."""
    own = cut.source.rate
    count = round(len(cut.frames) / own * rate)
    left = math.floor((cut.all_frames.stop - cut.frames.start) / own * rate)
    length = max(min(count, left), 1) / rate
    # If less than one frame of the timeline is left of the source, the cut starts earlier.
    latest = max(cut.all_frames.stop - math.ceil(length * own), cut.all_frames.start)
    return min(cut.frames.start, latest) / own, length


def _add_asset(resources: Element, cut: Cut) -> str:
    """Describe a source file, and give its id. A photo has neither a rate nor a length."""
    source, frames = cut.source, range(0) if cut.source.is_photo else cut.all_frames
    format_id, asset_id = f"r{len(resources) + 1}", f"r{len(resources) + 2}"
    _add_format(resources, format_id, source.size, None if source.is_photo else source.rate)
    about = {"id": asset_id, "name": _printable(cut.path.stem), "src": cut.url, "format": format_id}
    about |= {"hasVideo": "1", "hasAudio": "1" if source.channels else "0"}
    start, length = (_seconds(count / source.rate) for count in (frames.start, len(frames)))
    SubElement(resources, "asset", about, start=start, duration=length)
    return asset_id


def _add_format(
    resources: Element, name: str, size: tuple[int, int], rate: Fraction | None
) -> None:
    timing = {"name": "FFVideoFormatRateUndefined"}
    if rate:
        timing = {"frameDuration": f"{rate.denominator}/{rate.numerator}s"}
    SubElement(resources, "format", {"id": name} | timing, width=str(size[0]), height=str(size[1]))


def _timeline_rate(main: VideoFormat) -> Fraction:
    """Give the rate nearest to the footage's that editors offer, and whose frames fit its own."""
    ratios = {rate: max(rate / main.rate, main.rate / rate) for rate in TIMELINE_RATES}
    fitting = [rate for rate, ratio in ratios.items() if ratio.denominator == 1]
    return min(fitting, key=ratios.__getitem__, default=USUAL_RATE)


def _seconds(value: Fraction) -> str:
    return f"{value}s"


def _printable(name: str) -> str:
    return "".join(filter(str.isprintable, name))
