"""Reads BORIS's exports: aggregated events, and events with a row for each start and stop."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sportlens.data.readers.cells import SpanRow, Table, named_cells
from sportlens.data.readers.columns import column_key
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.readers.times import parse_seconds
from sportlens.data.samples import name_key

MEDIA = ("mediafilename", "mediafilepath", "mediafile", "source")
NOBODY = "no focal subject"


def fits(header: Sequence[str]) -> bool:
    keys = set(map(column_key, header))
    is_boris = "behaviortype" in keys or {"status", "time"} <= keys
    return is_boris and "behavior" in keys and bool(keys & {*MEDIA, "observationid"})


def as_table(file: LabelFile, table: Table) -> Table:
    for name, *values in table.title:
        if column_key(name).startswith("timeoffset") and values:
            _check_offset(file, "", values[0])
    fields = file.label_fields(table.header) if file.options.label_columns else ["behavior"]
    tags = file.tag_fields(table.header)
    tag_keys = [column_key(table.header[index]) for index in tags.values()]
    spans = _spans(file, table, list(map(column_key, fields)), tag_keys)
    return Table.of_spans(spans, "time_s", *tags)


def _spans(
    file: LabelFile, table: Table, fields: list[str], tag_keys: list[str]
) -> Iterator[SpanRow]:
    # For each subject's behavior, the place and time of every open state, by its modifiers.
    begun: dict[tuple[str, ...], dict[tuple[str, ...], tuple[str, str]]] = defaultdict(dict)
    media_of: dict[str, str] = {}
    for place, row in named_cells(table):
        _check_offset(file, place, row.get("timeoffsets", ""))
        media = next(filter(None, map(row.get, MEDIA)), "").removeprefix("player #1:")
        observation, labels = row.get("observationid", ""), [row[field] for field in fields]
        lengths = row.get("mediadurations", "")
        has_several = "observationid" in row and media_of.setdefault(observation, media) != media
        if has_several or ";" in lengths or (";" in media and not file.media.is_media(media)):
            raise file.error(
                place,
                "its observation has several media files, whose times BORIS adds up. "
                "Export observations of one video each.",
            )
        kind = (row.get("status") or row.get("behaviortype", "")).upper()
        event = (observation, media, name_key(row.get("subject", "")), name_key(row["behavior"]))
        states = begun[event]
        modifiers = tuple(name_key(row[key]) for key in row if key.startswith("modifier"))
        if kind == "STOP" and len(states) == 1:
            (modifiers,) = states  # It can end only that one, even if its modifiers were edited.
        time = row.get("time") or row.get("times", "")
        start, stop = (row.get(f"{key}s") or row.get(key, "") for key in ("start", "stop"))
        tags = ["" if name_key(row[key]) == NOBODY else row[key] for key in tag_keys]
        if kind == "POINT":
            yield SpanRow(place, media, "", "", labels, [time or start, *tags])
        elif kind == "START" and modifiers not in states:
            states[modifiers] = place, time
        elif kind == "STOP" and modifiers in states:
            first_place, start = states.pop(modifiers)
            yield SpanRow(first_place, media, start, time, labels, ["", *tags])
        elif kind in ("START", "STOP"):
            raise file.error(place, f"this {kind} of {row['behavior']} is not one of a pair")
        else:
            if not start:
                raise file.error(place, "it has no Start (s), nor a status of START or STOP")
            yield SpanRow(place, media, start, stop, labels, ["", *tags])
    for (*_, behavior), states in begun.items():
        for place, _time in states.values():
            raise file.error(place, f"this START of {behavior} has no STOP")


def _check_offset(file: LabelFile, place: str, text: str) -> None:
    if parse_seconds(text):
        problem = f"its times are shifted from the video's by a time offset of {text} s"
        raise file.error(place, f"{problem}. Set the offset to 0 in BORIS, and export again.")
