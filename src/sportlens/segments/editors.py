"""Writes segments as an editor's timeline, exact to the frame and from the source's timecode."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import opentimelineio as otio
from opentimelineio.opentime import RationalTime, TimeRange, from_timecode

from sportlens.core.errors import DataError, UsageError
from sportlens.core.messages import log
from sportlens.core.options import EDITOR_FORMATS, PathLike
from sportlens.core.storage import atomic, check_new_file
from sportlens.segments.choosing import Passage, passages
from sportlens.segments.footage_facts import FootageFacts, sources_of
from sportlens.segments.segment import Segment
from sportlens.segments.writers import caption, xml_text

RATES = [Fraction(n * 1000, d) for n in (24, 30, 60) for d in (1000, 1001)] + [25, 48, 50]
Shot = tuple[Passage, FootageFacts, Any]
"""A passage, the facts of its file, and its clip in OpenTimelineIO."""


def write_edit(
    segments: Sequence[Segment],
    output: PathLike,
    *,
    pad: float | None = None,
    no_dead_time: bool = False,
) -> None:
    """Write the labelled segments, one after another, as a timeline for a video editor.

    Args:
        segments: The segments of one or more videos.
        output: A new file that ends in `.otio`, `.edl` or `.fcpxml`.
        pad: The seconds to add before and after each. With it, those that overlap are merged.
        no_dead_time: Also keep pauses of up to 3 s, which gives whole rallies.

    Example:
        sportlens.write_edit(sportlens.timeline("match.mp4", "strokes"), "hits.edl", pad=1)
    """
    if (form := (target := Path(output)).suffix.lower()[1:]) not in EDITOR_FORMATS:
        raise UsageError(f"{target}: its name must end in .otio, .edl or .fcpxml")
    check_new_file(target)
    with atomic(target) as draft:
        text = edit_text(segments, form, pad, no_dead_time=no_dead_time)
        draft.write_text(text, "utf-8", "replace")


def edit_text(
    segments: Sequence[Segment], form: str, pad_s: float | None, *, no_dead_time: bool = False
) -> str:
    chosen = [Passage(s.path, s.start_s, s.end_s, caption(s)) for s in segments if s.label]
    if pad_s is not None or no_dead_time:
        chosen = passages(segments, pad_s, no_dead_time=no_dead_time)
    if not chosen:
        raise DataError("there is no labelled segment to put in an editor's timeline")
    facts = sources_of(chosen)
    if video := next((facts[each.path] for each in chosen if not facts[each.path].is_photo), None):
        # A photo has no frame rate of its own, so it counts as the first video does.
        zero = video.timecode and re.sub(r"\d", "0", video.timecode)
        photos = [path for path in facts if facts[path].is_photo]
        facts |= {path: replace(facts[path], rate=video.rate, timecode=zero) for path in photos}
    shots = [(each, facts[each.path], _clip(each, facts[each.path])) for each in chosen]
    return {"otio": _otio, "edl": _edl, "fcpxml": _fcpxml}[form](shots)


def _rate(facts: FootageFacts) -> Fraction:
    """Give the video's standard rate, or else the one at which editors would show it."""
    nearest = Fraction(min(RATES, key=lambda rate: abs(rate - facts.rate)))
    if abs(nearest / facts.rate - 1) < 0.02:
        return nearest
    return Fraction(25 if facts.rate % 25 == 0 or 25 % facts.rate == 0 else 30)


def _clip(passage: Passage, facts: FootageFacts) -> Any:
    rate, origin = float(_rate(facts)), 0
    try:
        origin = round(from_timecode(facts.timecode or "00:00:00:00", rate).value)
    except ValueError:
        log.warning(
            "%s: its timecode does not fit its frame rate, so it counts from 0", passage.path
        )
    times_s = passage.start_s, passage.end_s, facts.duration_s
    first, end, count = (max(round((time_s - facts.start_s) * rate), 0) for time_s in times_s)
    first = max(min(first, count - 1), 0)

    def frames(start: int, length: int) -> Any:
        return TimeRange(RationalTime(origin + start, rate), RationalTime(max(length, 1), rate))

    file = otio.schema.ExternalReference(Path(passage.path).resolve().as_uri(), frames(0, count))
    return otio.schema.Clip(passage.name, file, frames(first, min(end, count) - first))


def _timeline(clips: Sequence[Any]) -> Any:
    return otio.schema.Timeline("sportlens", [otio.schema.Track("Video", list(clips))])


def _otio(shots: list[Shot]) -> str:
    timeline = _timeline([clip for _, _, clip in shots])
    if any(facts.has_sound for _, facts, _ in shots):
        sounds = [
            clip.clone() if facts.has_sound else otio.schema.Gap(duration=clip.duration())
            for _, facts, clip in shots
        ]
        timeline.tracks.append(otio.schema.Track("Sound", sounds, kind=otio.schema.TrackKind.Audio))
    return str(otio.adapters.write_to_string(timeline, "otio_json")) + "\n"


def _drops_frames(facts: FootageFacts) -> bool:
    can_drop = _rate(facts) in (Fraction(30_000, 1001), Fraction(60_000, 1001))
    return can_drop and (facts.timecode is None or ";" in facts.timecode)


def _edl(shots: list[Shot]) -> str:
    kinds = {(_rate(f), _drops_frames(f)): each.path for each, f, _ in shots if not f.is_photo}
    if len(kinds) > 1:
        rates = [f"{path} has {float(rate):.5g}" for (rate, _), path in kinds.items()]
        raise UsageError(
            f"an EDL has one frame rate and one kind of timecode, but {' and '.join(rates[:2])}. "
            "Use .otio or .fcpxml."
        )
    exact, drops = _rate(shots[0][1]), _drops_frames(shots[0][1])
    # The adapter drops frames at any rate that can, so other timecodes are given a whole rate.
    rate = float(exact if drops else round(exact))
    for passage, _, clip in shots:
        start, length = clip.source_range.start_time.value, clip.duration().value
        clip.source_range = TimeRange(RationalTime(start, rate), RationalTime(length, rate))
        # Editors find the file by the clip's name.
        clip.name = "".join(filter(str.isprintable, Path(passage.path).name))
        clip.metadata["cmx_3600"] = {"reel": "AX", "comments": [f"COMMENT: {passage.name}"]}
    text = str(
        otio.adapters.write_to_string(_timeline([s[2] for s in shots]), "cmx_3600", rate=rate)
    )
    channels = ("B    " if facts.has_sound else "V    " for _, facts, _ in shots)
    text = re.sub(r"(?m)^(\d+  AX +)V {4}", lambda found: found[1] + next(channels), text)
    return text.replace("\n", f"\nFCM: {'DROP' if drops else 'NON-DROP'} FRAME\n", 1)


def _fcpxml(shots: list[Shot]) -> str:
    """OpenTimelineIO's own adapter has no exact 29.97 or 23.976, and ignores a start timecode."""

    def seconds(value: Fraction) -> str:
        return f"{value.numerator}/{value.denominator}s"

    def times(span: Any, rate: Fraction) -> dict[str, str]:
        frames = {"start": span.start_time.value, "duration": span.duration.value}
        return {name: seconds(round(count) / rate) for name, count in frames.items()}

    root = Element("fcpxml", version="1.8")
    resources, spine, offset = SubElement(root, "resources"), Element("spine"), Fraction(0)
    ids: dict[str, str] = {}
    for passage, facts, clip in shots:
        rate, file = _rate(facts), clip.media_reference
        if passage.path not in ids:
            ids[passage.path] = own = f"r{2 * len(ids) + 2}"
            shape = {"id": f"{own}f", "width": str(facts.size[0]), "height": str(facts.size[1])}
            SubElement(resources, "format", shape, frameDuration=seconds(1 / rate))
            name = "".join(filter(str.isprintable, Path(passage.path).stem))
            about = {"id": own, "name": name, "src": file.target_url, "format": f"{own}f"}
            about |= {"hasVideo": "1", "hasAudio": str(int(facts.has_sound))}
            SubElement(resources, "asset", about | times(file.available_range, rate))
        place = {"ref": ids[passage.path], "name": passage.name, "offset": seconds(offset)}
        place["tcFormat"] = "DF" if _drops_frames(facts) else "NDF"
        # A clip of another rate must still fill whole frames of the timeline.
        main = _rate(shots[0][1])
        length = max(round(round(clip.duration().value) / rate * main), 1) / main
        SubElement(
            spine, "asset-clip", place | times(clip.source_range, rate), duration=seconds(length)
        )
        offset += length
    event = SubElement(SubElement(root, "library"), "event", name="sportlens")
    project = SubElement(event, "project", name="sportlens")
    SubElement(project, "sequence", format="r2f", duration=seconds(offset)).append(spine)
    return xml_text(root)
