"""Converts a table's columns of times to spans in seconds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from sportlens.core.messages import listed
from sportlens.data.readers.cells import Table
from sportlens.data.readers.columns import Unit, column_key, time_name, unit_named
from sportlens.data.readers.label_file import LabelFile, Times
from sportlens.data.readers.missing_media import LAG_S, video_length
from sportlens.data.readers.times import (
    MAY_BE_THOUSANDS,
    fits_thousands,
    parse_grouped,
    parse_seconds,
)

# Spans in whole numbers may be frames or seconds if their typical length is between these.
SHORTEST_FRAMES = 8
LONGEST_SECONDS = 15
INSTANT_S = 0.02  # spans that are typically shorter than a frame were read in the wrong unit
BRIEF_S = 0.25  # spans that are typically shorter may have had their thousands taken for decimals
SPAN_ROLES = ["start", "end", "duration"]
CLOCK_IN_NAME = re.compile(r"mm\W?ss|(?<![a-z])m[.,:]s", re.IGNORECASE)
OTHER_UNITS = re.compile(r"h|hrs?|hours?|ticks?|[cdnuμ]s|\w+sec(ond)?s?|1\d+s")

Rows = Sequence[tuple[str, list[str]]]


@dataclass(frozen=True)
class TimeColumns:
    """The columns that hold two of a span's start, end and duration."""

    indices: dict[str, int]
    units: dict[str, Unit | None]
    rate: int | None = None
    """The column that states the frame rate."""

    @classmethod
    def of(cls, header: Sequence[str]) -> "TimeColumns | None":
        keys = list(map(column_key, header))
        names = {index: name for index, key in enumerate(keys) if (name := time_name(key))}
        found: dict[str, int] = {}
        # Seconds need no frame rate, so they go first. `From` and `To` may be zones of the court.
        for index in sorted(
            names, key=lambda i: (keys[i] in ("from", "to"), names[i].unit == "frames")
        ):
            found.setdefault(names[index].role, index)
        for first, second in (("in", "out"), ("onset", "offset"), ("t1", "t2"), ("t0", "t1")):
            if first in keys and second in keys and "end" not in found:
                found |= {"start": keys.index(first), "end": keys.index(second)}
        if "start" not in found and "moment" in found:
            found["start"] = found["moment"]
        roles = [role for role in SPAN_ROLES if role in found][:2]
        if len(roles) < 2:
            return None
        stated = [names[found[role]].unit if found[role] in names else None for role in roles]
        units = dict(zip(roles, (stated[0] or stated[1], stated[1] or stated[0]), strict=True))
        return cls({role: found[role] for role in roles}, units)

    @classmethod
    def of_moments(cls, index: int, unit: Unit | None) -> "TimeColumns":
        """Describe a column of moments, which are read as spans that end where they start."""
        return cls({"start": index, "end": index}, {"start": unit, "end": unit})

    def in_stated_unit(self, file: LabelFile, name: str, cells: list[str]) -> "TimeColumns | None":
        """Apply the unit in a column's cells. Return None if they are not units of time."""
        words = set(map(column_key, cells))
        units = set(map(unit_named, words))
        if not (any(units) or any(map(OTHER_UNITS.fullmatch, words))):
            return None
        if None in units or len(units.union(filter(None, self.units.values()))) > 1:
            raise file.error(
                "",
                f"the times need one unit, of seconds, ms, minutes or frames, but the column "
                f"{name!r} has {listed(sorted(set(cells)))}. Convert them, and state that unit.",
            )
        return replace(self, units=dict.fromkeys(self.units, units.pop()))


def read_spans(
    file: LabelFile, table: Table, columns: TimeColumns, rows: Rows, paths: Sequence[Path]
) -> list[Times]:
    """Return a span for each row. A row with both cells empty is about its whole file."""
    units = [unit or file.options.time_unit for unit in columns.units.values()]
    _check_clocks(file, table, columns, rows)
    pairs = list(_numbers(file, columns, rows, units))
    if "start" not in columns.indices and units[0] != units[1]:
        raise file.error("", "its end and its duration have different units. Add a start column.")
    spans: list[Times] = []
    in_frames, has_start = [u == "frames" for u in units], "start" in columns.indices
    has_duration = "duration" in columns.indices
    has_rate = any(in_frames) and columns.rate is not None and not file.options.fps
    for (place, row), path, pair in zip(rows, paths, pairs, strict=True):
        if pair is None:
            spans.append((None, None))
            continue
        first, second = pair
        if has_duration and in_frames[0] == in_frames[1]:
            first, second = (first, first + second) if has_start else (first - second, first)
        fps = frame_rate(file, place, row[columns.rate or 0]) if has_rate else None
        start = file.frame_time(place, path, first, fps) if in_frames[0] else first
        end = file.frame_time(place, path, second, fps) if in_frames[1] else second
        if has_duration:
            end = round(end if in_frames[0] == in_frames[1] else start + end, 9)
        spans.append((start, end))
    _check_thousands(file, columns, rows, paths, spans, units)
    lengths = [end - (start or 0) for start, end in spans if end is not None]
    if "frames" not in units and lengths and 0 < median(lengths) < INSTANT_S:
        raise file.error(
            "",
            f"its spans come to about {median(lengths):g} s each, which is less than a frame. "
            "State their unit in the columns' names, as in start_s and duration_s.",
        )
    if not any(units):
        _check_unit(file, table, columns, rows, paths, spans)
    return spans


def frame_rate(file: LabelFile, place: str, text: str) -> float:
    if (fps := parse_seconds(text.lower().removesuffix("fps").strip()) or 0) <= 0:
        raise file.error(place, f"{text!r} is not a frame rate. Correct it, or pass --fps.")
    return fps


def _check_clocks(file: LabelFile, table: Table, columns: TimeColumns, rows: Rows) -> None:
    """Refuse `1.3` under a name such as `start (mm.ss)`, where it may be 1:03, 1:30 or 1.3 s."""
    for index in (i for i in columns.indices.values() if CLOCK_IN_NAME.search(table.header[i])):
        for place, row in rows:
            if ":" not in row[index] and parse_seconds(row[index]):
                problem = f"{table.header[index]!r} states minutes and seconds, but {row[index]}"
                raise file.error(place, f"{problem} has no colon. Write such times as 1:30.")


def _numbers(
    file: LabelFile, columns: TimeColumns, rows: Rows, units: Sequence[Unit | None]
) -> Iterator[tuple[float, float] | None]:
    """Yield each row's two cells, as seconds or as frame numbers."""
    first, second = columns.indices.values()
    grouped = [_is_grouped(_cells(rows, columns), unit) for unit in units]

    def number(place: str, text: str, side: int) -> float:
        unit = units[side]
        value = (parse_grouped(text) if grouped[side] else None) or parse_seconds(text)
        if unit == "frames" and (value is None or value < 0 or ":" in text):
            raise file.error(place, f"{text!r} is not a frame number")
        if value is None:
            raise file.error(place, f"{text!r} is not a time such as 83.5, 1:23.5 or 00:01:23,500")
        if unit in ("milliseconds", "minutes") and ":" not in text and text[-1].isdecimal():
            return value * 60 if unit == "minutes" else value / 1000
        return value

    for place, row in rows:
        is_timed = row[first] or row[second]
        yield (number(place, row[first], 0), number(place, row[second], 1)) if is_timed else None


def _cells(rows: Rows, columns: TimeColumns) -> Iterator[str]:
    return (row[index] for _, row in rows for index in columns.indices.values() if row[index])


def _is_grouped(texts: Iterator[str], unit: Unit | None) -> bool:
    """Tell whether `1,500` means 1500. It does in milliseconds or frames, if all cells agree."""
    if unit not in ("milliseconds", "frames"):
        return False
    cells = list(texts)
    is_padded = unit == "frames" and all(cell.endswith(".000") for cell in cells)
    return not is_padded and fits_thousands(cell for cell in cells if not cell.isdecimal())


def _check_thousands(
    file: LabelFile,
    columns: TimeColumns,
    rows: Rows,
    paths: Sequence[Path],
    spans: Sequence[Times],
    units: Sequence[Unit | None],
) -> None:
    """Refuse seconds such as `1,500`, usually 1.5, if the table shows that they may mean 1500."""
    if units[0] in ("milliseconds", "frames"):
        return
    first, second = columns.indices.values()
    doubts = [
        (place, found[0], path, (end or 0) - (start or 0))
        for (place, row), path, (start, end) in zip(rows, paths, spans, strict=True)
        if (found := MAY_BE_THOUSANDS.fullmatch(row[first]))
        or (found := MAY_BE_THOUSANDS.fullmatch(row[second]))
    ]
    if not doubts:
        return
    place, text, path, _ = doubts[0]
    mark, other = (",", ".") if "," in text else (".", ",")
    cells = list(_cells(rows, columns))
    if not fits_thousands(cell for cell in cells if mark in cell):
        return
    is_mixed = any(cell.isdecimal() and len(cell) == 3 for cell in cells)
    is_mixed = is_mixed or any(other in cell and ":" not in cell for cell in cells)
    if is_mixed or 0 < median(length for *_, length in doubts) < BRIEF_S:
        whole = text.replace(mark, "")
        if units[0] and int(whole) > (video_length(path) or 0):
            return
        raise file.error(
            place,
            f"{text} may have decimals or be {whole}. Write the times with no mark between the "
            f"thousands, or else with a fourth decimal, as in {text}0.",
        )


def _check_unit(
    file: LabelFile,
    table: Table,
    columns: TimeColumns,
    rows: Rows,
    paths: Sequence[Path],
    spans: Sequence[Times],
) -> None:
    """Refuse whole numbers with no unit, unless they fit the video and are too short for frames."""
    timed = {n: (start or 0.0, end) for n, (start, end) in enumerate(spans) if end is not None}
    if not timed or not all(float(time).is_integer() for span in timed.values() for time in span):
        return
    typical = median(end - start for start, end in timed.values())
    if 0 != typical < SHORTEST_FRAMES or any(":" in cell for cell in _cells(rows, columns)):
        return
    # Moments have no length to judge by, so the middle one must lie within its video.
    in_order = sorted(timed, key=lambda n: timed[n][1])
    last = in_order[-1 if typical else len(in_order) // 2]
    (start, end), place, path = timed[last], rows[last][0], paths[last]
    if not (length_s := video_length(path)):
        return
    says_time = any("time" in column_key(table.header[i]) for i in columns.indices.values())
    if (says_time or typical <= LONGEST_SECONDS) and end <= length_s + 1:
        return
    fps = None if columns.rate is None else parse_seconds(rows[last][1][columns.rate])
    ways = {
        "For seconds, pass --time-unit seconds.": (start, end),
        "For frames, pass --time-unit frames.": [
            file.frame_time(place, path, max(number, 0), fps) for number in (start, end)
        ],
        "For milliseconds, add (ms) to the name of each column of times.": (
            start / 1000,
            end / 1000,
        ),
    }
    fitting = [way for way, (a, b) in ways.items() if a < length_s and b <= length_s + LAG_S]
    times = f"{start:g} to {end:g}" if typical else f"{start:g}"
    problem = f"the unit of {times} in {path} ({length_s:.1f} s) is not stated."
    raise file.error(place, " ".join([problem, *(fitting or ways)]))
