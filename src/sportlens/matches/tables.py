"""Reads a table of tags, or a saved timeline, as a match's strokes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sportlens.athletes.areas import Area
from sportlens.core.errors import DataError
from sportlens.core.messages import listed, log, quiet
from sportlens.core.options import several
from sportlens.data.labels import TABLES, read_labels
from sportlens.data.moments import middle_s
from sportlens.data.readers.columns import column_key
from sportlens.data.readers.label_file import LabelFile, Options
from sportlens.data.readers.moment_columns import OWN_KEYS
from sportlens.data.readers.tables import entries_of, tables_of
from sportlens.data.samples import PLAYER, Sample, name_key
from sportlens.segments.segment import MomentSegment
from sportlens.spotting.learning.train import NO_ACTION
from sportlens.tagging.notes import Notes
from sportlens.tagging.proposals import covered
from sportlens.tagging.table import video_name
from sportlens.tagging.tags import Tag

RALLY, SIDE, SCORE = "rally", "side", "score"
MOST_VALUES, LONGEST_VALUE = 20, 30  # A column with more, or longer ones, is not a tag unasked.
_NOT_TAGS = re.compile(r"note|comment|remark|description|^(athlete|box|recording)$|angle")


def strokes_in(table: Path, label_options: Mapping[str, Any]) -> list[MomentSegment]:
    """Every column of a few short values is a tag. Notes stay out of a page that is to be sent."""
    asked = several(label_options.get("tags", ()))
    with quiet():
        keys, spare = _columns(table, label_options)
    is_timeline = set(OWN_KEYS) <= set(keys)
    own = [name for name in (RALLY, *(SIDE, SCORE) * is_timeline) if name in keys]
    taken = set(map(column_key, (*asked, *own)))
    spare = [name for name in spare if column_key(name) not in taken]
    asked = [name for name in asked if column_key(name) not in own]
    samples = read_labels(table, **{**label_options, "tags": [*asked, *own, *spare]})
    if untimed := next((sample for sample in samples if not sample.is_timed), None):
        raise DataError(f"{table}: a report needs the time of each stroke, and {untimed} has none")
    dropped = [name for name in spare if not _is_tag(name, samples)]
    if told := [
        name for name in dropped if not is_timeline and any(name in s.tags for s in samples)
    ]:
        log.info("%s: not in the report, unless you name it with --tag: %s", table, listed(told))
    return [
        _stroke(sample, own, dropped)
        for sample in samples
        if name_key(sample.label) not in NO_ACTION
    ]


def review_notes(table: Path, strokes: Sequence[MomentSegment]) -> tuple[dict[Path, Area], int]:
    """Give the playing areas that were set in the table's review, and its open proposals' count."""
    try:  # A review may be running, so its files are only read.
        notes = Notes.model_validate_json(table.with_name(f"{table.name}.review.json").read_bytes())
    except (OSError, ValueError):
        return {}, 0
    paths = {video_name(table, Path(path)): Path(path) for path in {s.path for s in strokes}}
    proposals = [tag for own in notes.proposals.values() for tag in own]
    rows = [Tag(row.id, row.video, row.start, row.end) for row in notes.rows]
    decided = covered(proposals, [*rows, *notes.choices.rejected])
    areas = {paths[video]: area for video, area in notes.areas.items() if video in paths}
    return areas, len(proposals) - len(decided)


def _columns(table: Path, label_options: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """Give the keys of the columns that all its sheets have, and the names of the unused."""
    if table.suffix.lower() not in TABLES or not table.is_file():
        return [], []
    options = Options(
        media=Path(media) if (media := label_options.get("media")) else None,
        label_columns=several(label_options.get("label_column", ())),
        tags=several(label_options.get("tags", ())),
        time_unit=label_options.get("time_unit"),
        fps=label_options.get("fps"),
    )
    file, keys, spare = LabelFile(table, options), list[set[str]](), list[str]()
    for sheet in tables_of(file):
        if entry := next(entries_of(file, sheet), None):
            own = list(map(column_key, sheet.header))
            keys.append({key for key in own if key and own.count(key) == 1})
            spare += [sheet.header[index] for index in entry.layout.spare]
    shared = set.intersection(*keys) if keys else set()
    return list(shared), list({column_key(n): n for n in spare if column_key(n) in shared}.values())


def _is_tag(name: str, samples: list[Sample]) -> bool:
    values = {name_key(sample.tags[name]) for sample in samples if name in sample.tags}
    return (
        0 < len(values) <= MOST_VALUES
        and max(map(len, values)) <= LONGEST_VALUE
        and not _NOT_TAGS.search(column_key(name))
        and not any(re.fullmatch(r"-?\d+[.,]\d+", value) for value in values)
    )


def _stroke(sample: Sample, own: list[str], dropped: list[str]) -> MomentSegment:
    tags = {name: value for name, value in sample.tags.items() if name not in dropped}
    read, time_s = {name: tags.pop(name, "") for name in own}, middle_s(sample)
    rally, score = read.get(RALLY, ""), read.get(SCORE, "")
    return MomentSegment(
        str(sample.path),
        start_s=time_s,
        end_s=time_s,
        label=sample.label,
        score=float(score) if re.fullmatch(r"0\.\d+", score) else 1,
        time_s=time_s,
        player=tags.pop(PLAYER, None),
        tags=tags,
        box=[],
        rally=int(rally) if re.fullmatch(r"\d{1,9}", rally) else None,
        side=read.get(SIDE) or None,
    )
