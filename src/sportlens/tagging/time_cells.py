"""Writes a tag's times as a table has them: in each of its columns, units and spellings."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sportlens.data.readers.columns import Unit, column_key, time_name
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.readers.layout import Layout
from sportlens.data.readers.spans import CLOCK_IN_NAME, frame_rate
from sportlens.data.readers.times import parse_seconds
from sportlens.data.samples import AROUND_MOMENT_S
from sportlens.tagging.tags import Tag

COPY_FRAMES, COPY_S = 2, 0.1  # A spare column that is this near to a row's times repeats them.

Example = tuple[Sequence[str], Tag | None, Path]
"""A row's texts, the tag that was read from them, and its video. An empty table has no tag."""


@dataclass(frozen=True)
class _Column:
    index: int
    role: str
    unit: Unit | None
    is_clock: bool
    has_commas: bool
    is_whole: bool
    """Whether it must keep to whole seconds, or it would outrank a more exact column."""


class TimeWriter:
    def __init__(
        self,
        file: LabelFile,
        header: Sequence[str],
        separator: str,
        layout: Layout,
        rows: Sequence[Example],
    ) -> None:
        self._file, self._layout = file, layout
        moments = [layout.moments.best, *layout.moments.others] if layout.moments else []
        read = {each.indices["start"]: ("moment", each.units["start"]) for each in moments}
        for role, index in layout.times.indices.items() if layout.times else ():
            read.setdefault(index, (role, layout.times.units[role] if layout.times else None))
        spare = {i: name for i in layout.spare if (name := time_name(column_key(header[i])))}
        self._columns: list[_Column] = []
        for index, (role, unit) in (read | spare).items():
            if not (filled := [row for row in rows if row[0][index]]):
                continue
            texts = [row[0][index] for row in filled]
            has_points, has_commas = (any(mark in text for text in texts) for mark in ".,")
            column = _Column(
                index,
                role,
                unit or file.options.time_unit,
                is_clock=bool(CLOCK_IN_NAME.search(header[index])) or ":" in texts[-1],
                has_commas=not has_points and (has_commas or separator == ";"),
                is_whole=role == "moment"
                and index in (each.indices["start"] for each in moments[1:])
                and not any((parse_seconds(text) or 0) % 1 for text in texts),
            )
            if index in read or self._repeats_the_times(column, filled[0]):
                self._columns.append(column)

    @property
    def indices(self) -> list[int]:
        return [column.index for column in self._columns]

    def texts(self, tag: Tag, video: Path, row: Sequence[str]) -> dict[int, str]:
        """Give the text for each column of times. `row` may state the rate of its frames."""
        return {c.index: _spelt(self._number(c, tag, video, row), c) for c in self._columns}

    def _repeats_the_times(self, column: _Column, example: Example) -> bool:
        row, tag, video = example
        if tag is None or (given := parse_seconds(row[column.index])) is None:
            return tag is None
        allowed = {"frames": COPY_FRAMES, "milliseconds": 1000 * COPY_S}.get(column.unit or "")
        return abs(self._number(column, tag, video, row) - given) <= (allowed or COPY_S)

    def _number(self, column: _Column, tag: Tag, video: Path, row: Sequence[str]) -> float:
        # A timeline's CSV has a span around each moment.
        reach_s = AROUND_MOMENT_S if tag.end is None and self._layout.moments else 0
        times_s = tag.start, max(tag.start - reach_s, 0), tag.until + reach_s
        if column.unit == "frames":
            moment, start, end = (float(self._frame(t, video, row)) for t in times_s)
        else:
            per_second = {"milliseconds": 1000, "minutes": 1 / 60}.get(column.unit or "", 1)
            moment, start, end = (t * (1 if column.is_clock else per_second) for t in times_s)
        return {"moment": moment, "start": start, "end": end, "duration": end - start}[column.role]

    def _frame(self, time_s: float, video: Path, row: Sequence[str]) -> int:
        """Give the number of the frame that starts nearest to a time."""
        stated = self._layout.roles.get("rate")
        fps = self._file.options.fps
        if not fps and stated is not None:
            fps = frame_rate(self._file, "", row[stated])
        if fps:
            return round(time_s * fps)
        starts = self._file.frame_times(video)
        later = bisect_left(starts, time_s, 1, len(starts) - 1)
        return min(later - 1, later, key=lambda number: abs(starts[number] - time_s))


def _spelt(number: float, column: _Column) -> str:
    if column.unit == "frames" or (column.unit == "milliseconds" and not column.is_clock):
        return str(round(number))
    decimals = 0 if column.is_whole else 5 if column.unit == "minutes" else 3
    minutes, rest = divmod(round(number, decimals), 60) if column.is_clock else (0, number)
    text = f"{rest:.{decimals}f}"
    text = text.rstrip("0").rstrip(".") if decimals else text
    if column.is_clock:
        # A spreadsheet takes 25:10 for hours and minutes, but 0:25:10 as it is meant.
        text = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{'0' * (rest < 10)}{text}"
    elif len(text.partition(".")[2]) == 3:
        text += "0"  # A fourth decimal keeps a spreadsheet from taking the mark for thousands.
    return text.replace(".", ",") if column.has_commas else text
