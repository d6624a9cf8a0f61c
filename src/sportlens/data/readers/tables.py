"""Tables of labels: a user's own, and Hugging Face's, Roboflow's and Kinetics'."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from sportlens.data.readers.cells import SEVERAL, Table, column_key, read_tables
from sportlens.data.readers.checks import video_length
from sportlens.data.readers.context import LabelFile, parse_seconds
from sportlens.data.readers.folders import SPLIT_NAMES
from sportlens.data.samples import Sample, name_key, original_of
from sportlens.errors import DataError

UNITS = ("", "s", "sec", "secs", "seconds", "mmss", "hhmmss", "frame", "frames", "ms")
TIME_WORDS = re.compile(r"start|begin|onset|^from$|^in$")


def _timed(*words: str) -> list[str]:
    forms = ("{0}{1}", "{1}{0}", "{0}time{1}", "time{0}{1}", "{0}timestamp{1}", "t{0}{1}")
    return [form.format(word, unit) for word in words for form in forms for unit in UNITS]


# Of several columns that fit a role, the first here takes it.
ROLES = {
    "path": "path filepath filename file imagepath videopath image video clip youtubeid".split(),
    "label": "label labels class classname category sport stroke action code tag".split(),
    "start": _timed("start", "begin", "from"),
    "end": _timed("end", "stop", "to"),
    "group": ["group", "groupid"],
    "split": ["split", "subset", "partition", "set"],
    "score": ["score"],
}
# How long spans in whole numbers typically are, when they may be frames.
SHORTEST_FRAMES = 8
LONGEST_SECONDS = 15

Times = tuple[float | None, float | None]


@dataclass(frozen=True, slots=True)
class Entry:
    """A row, with its file found and its times in seconds."""

    place: str
    path: Path
    labels: list[str]
    span: Times
    cells: dict[str, str]


def _columns(header: Sequence[str]) -> dict[str, int]:
    keys = list(map(column_key, header))
    found = {role: next((n for n in names if n in keys), None) for role, names in ROLES.items()}
    return {role: keys.index(name) for role, name in found.items() if name}


def _is_header(cells: Sequence[str]) -> bool:
    roles = _columns(cells).keys()
    return "label" in roles and ("path" in roles or {"start", "end"} <= roles)


def is_label_table(path: Path) -> bool:
    try:
        return any(read_tables(path, lambda cells: {"path", "label"} <= _columns(cells).keys()))
    except DataError:
        return False


def read_entries(file: LabelFile) -> Iterator[Entry]:
    table = None
    for table in read_tables(file.path, _is_header):
        yield from _entries(file, table)
    if not table:
        raise file.error("", "no header names a path column and a label column")


def _checked_columns(file: LabelFile, header: list[str]) -> dict[str, int]:
    columns, keys = _columns(header), list(map(column_key, header))
    for role, index in columns.items():
        if keys.count(keys[index]) > 1:
            raise file.error("", f"two columns are named {header[index]!r}, the {role}")
    rivals = [name for name, key in zip(header, keys, strict=True) if key in ROLES["label"]]
    if rivals[1:] and not keys[columns["label"]].startswith(("label", "class")):
        raise file.error("", f"the label may be {' or '.join(rivals)}. Name one column label.")
    if ("start" in columns) != ("end" in columns):
        raise file.error("", "it needs both a start column and an end column, or neither")
    unused = [name for name, key in zip(header, keys, strict=True) if TIME_WORDS.search(key)]
    if unused and "start" not in columns:
        problem = f"the column {unused[0]!r} may hold times"
        raise file.error("", f"{problem}. Name them start and end, or else give it another name.")
    return columns


def _entries(file: LabelFile, table: Table) -> Iterator[Entry]:
    header, rows = table
    columns, keys = _checked_columns(file, header), list(map(column_key, header))
    is_kinetics, is_set = (
        "youtubeid" in keys,
        "split" in columns and keys[columns["split"]] == "set",
    )
    stated = keys[columns["start"]] if "start" in columns else ""
    unit = file.options.time_unit or ("frames" if "frame" in stated else None)
    if not unit and stated not in ("start", "begin", "from"):
        unit = "seconds"
    in_milliseconds = bool(re.search("^ms|(?<!fro)ms$", stated))
    doubts = []
    for place, row in rows:
        if any(row[len(header) :]):
            raise file.error(place, "it has more cells than the header. Put a 1,5 in quotes.")
        cells = {role: row[index] if index < len(row) else "" for role, index in columns.items()}
        if row[0][:1] == "#" and not any(row[1:]):
            continue
        if cells.get("path") == "":
            raise file.error(place, "it names no file")
        texts = cells.get("start", ""), cells.get("end", "")
        span = _times(file, place, texts, unit) if any(texts) else (None, None)
        if in_milliseconds:
            span = span[0] and span[0] / 1000, span[1] and span[1] / 1000
        if is_set and name_key(cells["split"]) not in SPLIT_NAMES:  # a set of tennis
            cells["split"] = ""
        if is_kinetics:
            path, span = _kinetics(file, place, cells, span)
        else:
            path = file.find(place, cells["path"]) if "path" in cells else file.own_video(place)
        if any(texts) and unit == "frames":
            start, end = (t if t is None else file.frame_time(place, path, t) for t in span)
            span = start, end
        elif any(texts) and not unit:
            doubts.append((place, path, span if ":" not in "".join(texts) else (0.5, 0.5)))
        yield Entry(place, path, cells["label"].split(SEVERAL), span, cells)
    _check_unit(file, doubts)


def _times(file: LabelFile, place: str, texts: Sequence[str], unit: str | None) -> Times:
    start, end = times = list(map(parse_seconds, texts))
    for text, time in zip(texts, times, strict=True):
        if unit == "frames" and (time is None or time < 0 or ":" in text):
            raise file.error(place, f"{text!r} is not a frame number")
        if time is None:
            raise file.error(place, f"{text!r} is not a time such as 83.5, 1:23.5 or 00:01:23,500")
    return start, end


def _check_unit(file: LabelFile, doubts: list[tuple[str, Path, Times]]) -> None:
    """Bare whole numbers are seconds only if they fit the video and are short for frames."""
    spans = [(start or 0.0, end or 0.0) for *_, (start, end) in doubts]
    if not spans or not all(time.is_integer() for span in spans for time in span):
        return
    typical = median(end - start for start, end in spans)
    place, path, (start, end) = max(doubts, key=lambda doubt: doubt[2][1] or 0)
    if typical < SHORTEST_FRAMES or not (length_s := video_length(path)):
        return
    if typical > LONGEST_SECONDS or (end or 0) > length_s + 1:
        raise file.error(
            place,
            f"{start:g} to {end:g} may be frames or seconds of {path} ({length_s:.1f} s). "
            "Pass --time-unit frames or --time-unit seconds, or name the column start_s.",
        )


def _kinetics(
    file: LabelFile, place: str, cells: dict[str, str], span: Times
) -> tuple[Path, Times]:
    """The downloader's clips are already cut to the span. A whole video is not."""
    video = cells["group"] = cells["path"]
    clip = f"{video}_{int(span[0] or 0):06}_{int(span[1] or 0):06}"
    names = (f"{cells['label']}/{clip}.mp4", f"{cells['label']}/{clip}", clip, video)
    path = file.find(place, *names)
    return path, span if path.stem == video else (None, None)


def read_labelled_table(file: LabelFile) -> Iterator[Sample]:
    for entry in read_entries(file):
        split, group = entry.cells.get("split", ""), entry.cells.get("group")
        group = name_key(group) if group else original_of(entry.path)
        yield from file.samples(entry.place, entry.path, entry.labels, split, group, entry.span)


def read_roboflow(file: LabelFile) -> Iterator[Sample]:
    """`_classes.csv` has a column of 0 and 1 for each class."""
    table = next(read_tables(file.path, lambda cells: column_key(cells[0]) == "filename"), None)
    if not table:
        raise file.error("", "its header must start with filename")
    for place, (name, *marks) in table[1]:
        pairs = list(zip(table[0][1:], marks, strict=False))
        if len(marks) < len(table[0]) - 1 or any(c and m not in ("0", "1") for c, m in pairs):
            raise file.error(place, "expected a 0 or a 1 for each class")
        labels = [label for label, mark in pairs if mark == "1" and label != "Unlabeled"]
        path = file.find(place, name)
        yield from file.samples(place, path, labels, group=original_of(path))
