"""Reads ELAN's documents, and its delimited text with or without a column for each tier."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, takewhile
from urllib.parse import unquote

from sportlens.data.readers.cells import SpanRow, Table
from sportlens.data.readers.columns import column_key, time_name
from sportlens.data.readers.elan_times import annotation_spans
from sportlens.data.readers.label_file import NO_HEADER, LabelFile
from sportlens.data.readers.times import parse_seconds
from sportlens.data.readers.xml import read_xml
from sportlens.media.files import MEDIA_NAME

# An annotation's place, tier, media, start, end and value.
Annotation = tuple[str, str, str, str, str, str]
MEDIA_LINE = re.compile(r"#(?:file:)?(.+?) -- offset: (-?\d+)")
TIME = re.compile(r"\d+(:\d\d)*([.,]\d+)?")
NOT_TIERS = ("file", "filepath", "tier", "tiername", "participant", "annotator")


def fits(header: Sequence[str]) -> bool:
    keys = list(map(column_key, header))
    return all(any(key.startswith(word) for key in keys) for word in ("begintime", "endtime"))


def is_annotation(row: Sequence[str]) -> bool:
    return _first_time(row) is not None


def _first_time(row: Sequence[str]) -> int | None:
    """Return the index of the first time in a headerless row, after the tier and participant."""
    first = next((index for index, cell in enumerate(row[:3]) if TIME.fullmatch(cell)), 0)
    if not first or not row[0] or MEDIA_NAME.search(row[0]) or len(row) < first + 3:
        return None
    if not TIME.fullmatch(row[first + 1]) or not any(row[first + 2 :]):
        return None
    # Any title may hold two numbers. ELAN writes a clock, an empty participant or a duration.
    is_marked = ":" in row[first] or not row[first - 1] or TIME.fullmatch(row[first + 2])
    return first if is_marked and not all(map(TIME.fullmatch, filter(None, row[first:]))) else None


def read_without_header(file: LabelFile, table: Table) -> Table:
    """Read rows that each have a tier, perhaps a participant, the times and the annotation."""
    first, media = _first_time(table.header) or 0, _video_in_title(file, table)
    has_duration = TIME.fullmatch(table.header[first + 2])
    is_titled = any(not row[0].startswith("#") for row in table.title)
    if is_titled or not (has_duration or file.path.suffix.lower() == ".txt"):
        raise file.error("", NO_HEADER)
    rows = chain([("the first row", table.header)], table.rows)
    return _table_of_tiers(file, [_annotation(file, *row, first, media) for row in rows])


def _video_in_title(file: LabelFile, table: Table) -> str:
    lines = (MEDIA_LINE.match(", ".join(row)) for row in table.title)
    return _video(file, [(line[1], line[2]) for line in lines if line])


def as_table(file: LabelFile, table: Table) -> Table:
    media = _video_in_title(file, table)
    header, keys = list(table.header), list(map(column_key, table.header))
    if "label" in keys and not media and not file.options.label_columns:
        return table
    others = [i for i, key in enumerate(keys) if not re.match("begintime|endtime|duration", key)]
    tiers = [header[i] for i in others if keys[i] not in NOT_TIERS and not time_name(keys[i])]
    labels = list(map(header.index, file.label_fields(list(filter(None, tiers)))))
    rows_used = [(p, row) for p, row in table.rows if any(any(row[i : i + 1]) for i in labels)]
    files = [i for i in others if keys[i] in ("file", "filepath")]
    for _, row in rows_used:
        row += [""] * (len(header) - len(row))
        for index in files:
            row[index] = _video_of_document(row[index])
    if media and not files:
        header, labels = ["path", *header], [index + 1 for index in labels]
        rows_used = [(place, [media, *row]) for place, row in rows_used]
    return Table(header, iter(rows_used), labels=labels)


def _video_of_document(name: str) -> str:
    """Return the video's name for an ELAN document, which is taken to share its stem."""
    return re.split(r"[/\\]", name)[-1][:-4] if name.lower().endswith(".eaf") else name


def _video(file: LabelFile, linked: Iterable[tuple[str, str]]) -> str:
    """Return the first video among the linked media, each of which has an address and an offset."""
    for address, offset in linked:
        if MEDIA_NAME.search(address):
            if offset.strip("0"):
                raise file.error("", f"its times are shifted from {address} by {offset} ms")
            return re.sub(r"^(file:)?/+(?=\w:)|^(file:)?//", "", unquote(address))
    return ""


def _annotation(file: LabelFile, place: str, row: list[str], first: int, media: str) -> Annotation:
    """Read one row, in which the start, end and duration may each appear in several forms."""
    row = list(row)
    while row and not row[-1]:
        row.pop()
    while row and row[-1].lower().endswith(".eaf"):
        media = _video_of_document(row.pop())
    texts = list(takewhile(TIME.fullmatch, row[first:]))
    seconds = [(parse_seconds(t) or 0) / (1000 if t.isdecimal() else 1) for t in texts]
    forms = len(list(takewhile(lambda time: abs(time - seconds[0]) < 0.0005, seconds)))
    if forms >= len(texts) or any(text.count(":") > 2 for text in texts):
        raise file.error(place, "expected ELAN's tier, begin time, end time and annotation")
    # A spreadsheet saves 3.0 as 3, so whole numbers beside decimals are seconds too.
    if forms == 1 and not all(map(str.isdecimal, texts[:2])):
        seconds = [parse_seconds(text) or 0 for text in texts]
    value = row[first + len(texts) :] or texts[3 * forms :] or [""]
    return place, row[0], media, f"{seconds[0]:.4f}", f"{seconds[forms]:.4f}", value[0]


def _table_of_tiers(file: LabelFile, annotations: list[Annotation]) -> Table:
    names = {column_key(each[1]): each[1] for each in annotations}
    tiers = set(map(column_key, file.label_fields(list(names.values()))))
    rows = [
        SpanRow(place, media, start, end, [value])
        for place, tier, media, start, end, value in annotations
        if column_key(tier) in tiers
    ]
    if untimed := next((row for row in rows if not row.start), None):
        raise file.error(untimed.place, "it has no time. Align it with the video in ELAN.")
    return Table.of_spans(rows)


def read_document(file: LabelFile) -> Table:
    """Read an .eaf file."""
    root = read_xml(file.path)
    linked = root.iter("MEDIA_DESCRIPTOR")
    media = _video(file, ((e.get("MEDIA_URL", ""), e.get("TIME_ORIGIN", "")) for e in linked))
    spans, annotations = annotation_spans(file, root), []
    for tier in root.iter("TIER"):
        for element in tier.iterfind("ANNOTATION/*"):
            span = spans.get(element.get("ANNOTATION_ID", ""))
            start, end = (f"{time_s:.4f}" for time_s in span) if span else ("", "")
            place = f"annotation {element.get('ANNOTATION_ID')}"
            value = element.findtext("ANNOTATION_VALUE", "")
            annotations.append((place, tier.get("TIER_ID", ""), media, start, end, value))
    return _table_of_tiers(file, annotations)
