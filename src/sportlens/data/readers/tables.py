"""Tables of labels: a user's own, and Hugging Face's, Roboflow's and Kinetics'."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from sportlens.data.readers.cells import SEVERAL, column_key, read_table
from sportlens.data.readers.checks import video_length
from sportlens.data.readers.context import LabelFile, parse_seconds
from sportlens.data.samples import Sample, name_key, original_of

UNITS = {"": None, "frame": "frames", "frames": "frames"} | dict.fromkeys(
    ("s", "sec", "secs", "seconds", "time", "times"), "seconds"
)


def _timed(*words: str) -> list[str]:
    return [name for word in words for unit in UNITS for name in (word + unit, unit + word)]


# Of several columns that fit a role, the first here takes it.
ROLES = {
    "path": "path filepath filename file imagepath videopath image video clip youtubeid".split(),
    "label": "label labels class classname category sport stroke action code tag".split(),
    "start": _timed("start", "begin"),
    "end": _timed("end", "stop"),
    "group": ["group", "groupid"],
    "split": ["split", "subset"],
    "score": ["score"],
}
# How long spans in whole numbers typically are, when they may be frames.
SHORTEST_FRAMES = 8
LONGEST_SECONDS = 24


@dataclass(frozen=True, slots=True)
class Entry:
    """A row, with its file found and its times in seconds."""

    place: str
    path: Path
    labels: list[str]
    span: tuple[float | None, float | None]
    cells: dict[str, str]


def _columns(header: Sequence[str]) -> dict[str, int]:
    keys = list(map(column_key, header))
    found = {role: next((n for n in names if n in keys), None) for role, names in ROLES.items()}
    return {role: keys.index(name) for role, name in found.items() if name}


def _is_header(cells: Sequence[str]) -> bool:
    roles = _columns(cells).keys()
    return "label" in roles and ("path" in roles or {"start", "end"} <= roles)


def read_entries(file: LabelFile) -> Iterator[Entry]:
    if not (table := read_table(file.path, _is_header)):
        raise file.error("", "no header names a path column and a label column")
    header, rows = table
    columns, keys = _columns(header), list(map(column_key, header))
    for role, index in columns.items():
        if keys.count(keys[index]) > 1:
            raise file.error("", f"two columns are named {header[index]!r}, the {role}")
    if ("start" in columns) != ("end" in columns):
        raise file.error("", "it needs both a start column and an end column, or neither")
    is_kinetics = "youtubeid" in keys
    stated = {keys[columns[role]] for role in ("start", "end") if role in columns}
    unit = file.options.time_unit or ("frames" if any("frame" in k for k in stated) else None)
    if not unit and not stated & {"start", "begin", "end", "stop"}:
        unit = "seconds"
    doubts = []
    for number, row in rows:
        place = f"row {number}"
        if any(row[len(header) :]):
            raise file.error(place, "it has more cells than the header. Put a 1,5 in quotes.")
        cells = {role: row[index] if index < len(row) else "" for role, index in columns.items()}
        if row[0][:1] == "#" and not any(row[1:]):
            continue
        if cells.get("path") == "":
            raise file.error(place, "it names no file")
        texts = cells.get("start", ""), cells.get("end", "")
        span = _times(file, place, texts) if any(texts) else (None, None)
        if is_kinetics:
            path, span = _kinetics(file, place, cells, span)
        else:
            path = file.find(place, cells["path"]) if "path" in cells else file.own_video(place)
        if any(texts) and unit == "frames":
            start, end = (t if t is None else file.frame_time(place, path, t) for t in span)
            span = start, end
        elif any(texts) and not unit:
            doubts.append((place, path, texts))
        yield Entry(place, path, cells["label"].split(SEVERAL), span, cells)
    _check_unit(file, doubts)


def _times(file: LabelFile, place: str, texts: Sequence[str]) -> tuple[float | None, float | None]:
    start, end = times = [parse_seconds(text) if text else None for text in texts]
    for text, time in zip(texts, times, strict=True):
        if text and time is None:
            raise file.error(place, f"{text!r} is not a time such as 83.5, 1:23.5 or 00:01:23,500")
    return start, end


def _check_unit(file: LabelFile, doubts: list[tuple[str, Path, tuple[str, str]]]) -> None:
    """Bare whole numbers are seconds only if they fit the video and are short for frames."""
    if not doubts or not all(text.isdecimal() for *_, texts in doubts for text in texts if text):
        return
    lengths = [int(end) - int(start or 0) for *_, (start, end) in doubts if end]
    place, path, texts = max(doubts, key=lambda doubt: int(doubt[2][1] or doubt[2][0]))
    if not lengths or median(lengths) < SHORTEST_FRAMES or not (length_s := video_length(path)):
        return
    if median(lengths) > LONGEST_SECONDS or int(texts[1] or texts[0]) > length_s + 1:
        raise file.error(
            place,
            f"{texts[0]} to {texts[1]} may be frames or seconds of {path} ({length_s:.1f} s). "
            "Pass --time-unit frames or --time-unit seconds, or name the column start_s.",
        )


def _kinetics(
    file: LabelFile, place: str, cells: dict[str, str], span: tuple[float | None, float | None]
) -> tuple[Path, tuple[float | None, float | None]]:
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
    table = read_table(file.path, lambda cells: column_key(cells[0]) == "filename")
    if not table:
        raise file.error("", "its header must start with filename")
    for number, (name, *marks) in table[1]:
        place, pairs = f"row {number}", list(zip(table[0][1:], marks, strict=False))
        if len(marks) < len(table[0]) - 1 or any(c and m not in ("0", "1") for c, m in pairs):
            raise file.error(place, "expected a 0 or a 1 for each class")
        labels = [label for label, mark in pairs if mark == "1" and label != "Unlabeled"]
        path = file.find(place, name)
        yield from file.samples(place, path, labels, group=original_of(path))
