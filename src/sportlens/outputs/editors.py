"""Writes segments as an editor's timeline, exact to the frame and from the source's timecode."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from sportlens.core.errors import DataError, UsageError
from sportlens.core.options import EDITOR_FORMATS, PathLike
from sportlens.core.storage import atomic, check_new_file
from sportlens.outputs.choosing import Passage, passages
from sportlens.outputs.editor_formats import Cut, edl, fcpxml, otio
from sportlens.outputs.footage_facts import FootageFacts, main_format, sources_of
from sportlens.outputs.writers import caption
from sportlens.segments.segment import Segment

END_ROUNDING_S = 0.002  # Matroska rounds both the start and the length of its last frame.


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
        no_dead_time: Also keep the time within each rally, or with no rallies pauses of up to 3 s.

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
    facts = sources_of(chosen, for_editor=True)
    main = main_format(chosen, facts)
    cuts = [_cut(passage, facts[passage.path], main.rate) for passage in chosen]
    return {"otio": otio, "edl": edl, "fcpxml": fcpxml}[form](cuts, main)


def _cut(passage: Passage, source: FootageFacts, main_rate: Fraction) -> Cut:
    if source.is_photo:  # It has no frame rate of its own.
        whole_s = math.ceil(source.duration_s * main_rate) / main_rate
        source = replace(source, rate=main_rate, duration_s=float(whole_s))
    length_s = source.duration_s - source.start_s + END_ROUNDING_S
    count = max(math.floor(length_s * source.rate), 1)
    first, end = (
        round((t - source.start_s) * source.rate)
        for t in (passage.start_s, min(passage.end_s, source.duration_s))
    )
    first = min(max(first, 0), count - 1)
    origin = source.timecode.frames if source.timecode else 0
    used = range(origin + first, origin + min(max(end, first + 1), count))
    return Cut(passage.name, Path(passage.path), source, used, range(origin, origin + count))
