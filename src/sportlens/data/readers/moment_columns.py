"""Finds a table's column of moments, and converts it to seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from sportlens.data.readers.cells import Table
from sportlens.data.readers.columns import Unit, column_key, time_name
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.readers.missing_media import video_length
from sportlens.data.readers.spans import Rows, TimeColumns, read_spans
from sportlens.data.readers.stray_columns import are_positions, is_not_a_time
from sportlens.data.readers.times import parse_seconds

OWN_KEYS = ("starts", "ends", "times")  # sportlens writes start_s, end_s and time_s
AGREE_S = 1.5  # two columns of one moment may differ by so much, as one may be in whole seconds
AT_END_S = 0.1
VIDEOS_CHECKED = 20


@dataclass(frozen=True)
class MomentColumns:
    """The most exact column of moments, and the others, which must agree with it."""

    best: TimeColumns
    others: Sequence[TimeColumns] = ()

    @property
    def index(self) -> int:
        return self.best.indices["start"]

    @property
    def indices(self) -> list[int]:
        return [each.indices["start"] for each in (self.best, *self.others)]


def find_moments(
    keys: list[str], cells: list[list[str]], rows: Rows, spans: TimeColumns | None
) -> MomentColumns | None:
    """Return the columns of moments, if the table has any and its rows are not spans."""
    if spans and any(cells[index] for index in spans.indices.values()):
        return _within_spans(keys, rows)
    units: dict[int, Unit | None] = {}
    for index, (key, column) in enumerate(zip(keys, cells, strict=True)):
        name = time_name(key)
        if not name or is_not_a_time(key, column) or are_positions(key, column):
            continue
        if any(parse_seconds(cell) is not None for cell in column):
            if name.role in ("start", "end"):  # the other half of a span is missing
                return None
            if name.role == "moment":
                units[index] = name.unit

    def coarseness(index: int) -> int:
        has_fractions = any((parse_seconds(cell) or 0) % 1 for cell in cells[index])
        if units[index] == "frames":
            return 1
        return 0 if has_fractions or units[index] == "milliseconds" else 2

    found = [TimeColumns.of_moments(i, units[i]) for i in sorted(units, key=coarseness)]
    # A time with decimals needs no frame rate, so the frames beside it are not read.
    others = [each for each in found[1:] if each.units["start"] != "frames"]
    return MomentColumns(found[0], others) if found else None


def _within_spans(keys: list[str], rows: Rows) -> MomentColumns | None:
    """Return the column `time_s`, if it marks a moment of each span, as in a timeline."""
    if not set(OWN_KEYS) <= set(keys):
        return None
    indices = list(map(keys.index, OWN_KEYS))
    outside = 0  # A few moments may have been corrected by hand, and their spans not.
    for _, row in rows:
        start_s, end_s, time_s = (parse_seconds(row[index]) for index in indices)
        if time_s is not None and end_s is not None:
            outside += not (start_s or 0) <= time_s <= end_s
    if 2 * outside > len(rows):
        return None
    return MomentColumns(TimeColumns.of_moments(indices[2], "seconds"))


def read_moments(
    file: LabelFile, table: Table, columns: MomentColumns, rows: Rows, paths: Sequence[Path]
) -> list[float | None]:
    """Return each row's moment in seconds, or None where it has none."""
    times = [start for start, _ in read_spans(file, table, columns.best, rows, paths)]
    for other in columns.others:
        seconds = [start for start, _ in read_spans(file, table, other, rows, paths)]
        pairs = list(zip(times, seconds, strict=True))
        gaps = [
            abs(first - second)
            for (first, second), path in zip(pairs, paths, strict=True)
            if first is not None and second is not None and path not in file.media.absent
        ]
        if gaps and median(gaps) > AGREE_S:
            names = [table.header[each.indices["start"]] for each in (columns.best, other)]
            advice = "Keep one column with the time in the video, and name the other note."
            if "frame" in column_key(names[0]):
                advice += " If frames were counted at another rate than the video's, pass --fps."
            problem = f"{names[0]!r} and {names[1]!r} are about {median(gaps):.0f} s apart"
            raise file.error("", f"{problem}. {advice}")
        times = [second if first is None else first for first, second in pairs]
    if _are_lengths(times, paths):
        problem = f"{table.header[columns.index]!r} holds each video's length, and not a moment"
        raise file.error("", f"{problem} in it. Delete that column, or name it note.")
    return times


def _are_lengths(times: Sequence[float | None], paths: Sequence[Path]) -> bool:
    """Tell whether each row has a video of its own, and a time at which that video ends."""
    if len(paths) < 2 or len(set(paths)) < len(paths):
        return False
    return all(
        time_s and (length_s := video_length(path)) and abs(time_s - length_s) <= AT_END_S
        for time_s, path in zip(times[:VIDEOS_CHECKED], paths, strict=False)
    )
