"""The user's table as rows that can be changed, while every other cell keeps its bytes.

What its cells mean is left to the reader that `train` uses. That reader also reads each changed
table before it is saved, and a change that it would take otherwise than meant is refused.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from sportlens.core.errors import DataError, UsageError
from sportlens.core.messages import quiet
from sportlens.core.storage import path_from
from sportlens.data.readers.cells import Table
from sportlens.data.readers.columns import column_key, time_name
from sportlens.data.readers.label_file import LabelFile, Options
from sportlens.data.readers.layout import Layout, find_layout
from sportlens.data.readers.spans import TimeColumns
from sportlens.data.readers.tables import TOTALS, TableEntry, entries_of, tables_of
from sportlens.data.samples import PLAYER, name_key
from sportlens.tagging.lines import Line, as_cell, fitted, joined, split_lines, text_of
from sportlens.tagging.rows import PATH, UNNAMED, Row, RowChange
from sportlens.tagging.tags import LABEL, Tag
from sportlens.tagging.time_cells import Example, TimeWriter

SUFFIXES = {".csv": ",", ".tsv": "\t"}
OF_THE_VIDEO = ("path", "folder", "group", "split", "rate")  # A new row takes these from another.
MOST_EXAMPLES = 200  # So many rows show how the times are spelt.
READ_BACK_S = 0.26  # A time in frames comes back as its frame's start.


class Unwritable(DataError):
    """The table can be read, but not changed faithfully."""


@dataclass(frozen=True)
class Reading:
    """How to read one table."""

    path: Path
    options: Options
    videos: Mapping[str, Path]
    """The videos under review, by their names."""
    has_moments: bool
    """This decides the columns of times while the table has no rows."""


def video_name(table: Path, video: Path) -> str:
    return path_from(table.resolve().parent, video.resolve()).as_posix()


class TagTable:
    """One state of the table. It never changes: `changed` gives the next."""

    def __init__(self, reading: Reading, text: str, ids: Sequence[str] = ()) -> None:
        """`ids` are the rows' identities, if those are known. Otherwise call `identify`."""
        self.reading, self.text = reading, text
        if not (text := text.removeprefix("\ufeff")).strip():
            text = SUFFIXES[reading.path.suffix.lower()].join([PATH, LABEL]) + "\r\n"
        with quiet():
            entries = self._read(text)
            if not entries and (headings := self._missing_times()):
                entries = self._read(self._with_columns(headings))
            self._layout = entries[0].layout if entries else self._empty_layout()
        self.fields = {LABEL: self._layout.labels[0]} | self._layout.tags
        """The column of the label, of the player and of each tag that the table has."""
        self.keys = _column_keys(self.header, self._layout)
        timed = [
            entry for entry in entries if entry.time_s is not None or entry.span[1] is not None
        ]
        if entries and not timed:
            raise DataError(f"{reading.path}: its rows have no times, so it is no table of tags")
        self._paths: dict[Path, str] = {}
        self._places = [self._line_at(entry.place) for entry in timed]
        self._unnamed = self._tags_of(timed)
        self.identify(ids if len(ids) == len(timed) else list(map(str, range(len(timed)))))

    def identify(self, ids: Sequence[str]) -> None:
        """Give the rows their identities, in the file's order."""
        pairs = list(zip(ids, self._unnamed, strict=True))
        self.line_of = dict(zip(ids, self._places, strict=True))
        self.tags = {id: Tag(id, t.video, t.start, t.end, t.values) for id, t in pairs}
        self.rows = {
            id: Row(id, t.video, t.start, t.end, self._cells(self.line_of[id])) for id, t in pairs
        }

    @property
    def absent(self) -> list[str]:
        """The videos that it names and that are not there."""
        return [name for path, name in self._paths.items() if path in self._file.media.absent]

    @property
    def spare_headings(self) -> list[str]:
        spare = (i for i in self._layout.spare if i not in self._times.indices)
        return [self.header[index] for index in spare if self.header[index]]

    @cached_property
    def time_keys(self) -> frozenset[str]:
        return frozenset(self.keys[index] for index in self._times.indices)

    def key_of(self, field: str) -> str:
        return self.keys[self.fields[field]] if field in self.fields else column_key(field)

    def row_for(self, old: Row | None, tag: Tag, fields: Collection[str]) -> Row:
        """Give a new row for a tag, or else `old` with the tag's times and those of its values."""
        cells = dict(old.cells) if old else self._video_cells(tag)
        if not old or (old.start, old.end) != (tag.start, tag.end):
            cells |= self._time_cells(tag, cells)
        cells |= {self.key_of(name): as_cell(tag.values.get(name, "")) for name in fields}
        return Row(tag.id, tag.video, tag.start, tag.end, {k: c for k, c in cells.items() if c})

    def changed(
        self, steps: Sequence[RowChange], headings: Mapping[str, str], drop: Collection[str] = ()
    ) -> "TagTable":
        """Give the table after these steps, which concern different rows.

        `headings` has the heading for each column that may have to be added, by its key. The
        columns in `drop` are taken off the table's end if they are then empty.
        """
        rows = [self._for_this_table(step.after) for step in steps if step.after]
        new = list(dict.fromkeys(key for row in rows for key in row.cells if key not in self.keys))
        lines = self._widened([headings.get(key, key) for key in new])
        keys, owners = [*self.keys, *new], {id(lines[n]): own for own, n in self.line_of.items()}
        wanted = {row.id: row for row in rows}
        gone = set()
        for step in (step for step in steps if step.before):
            line = lines[self.line_of[step.id]]
            if step.after:
                line.cells = self._line_cells(wanted[step.id], keys, line.cells)
                continue
            # Notes beside the table are not the tag's, so they stay where they are.
            line.cells = [c * k.startswith(UNNAMED) for k, c in zip(keys, line.cells, strict=False)]
            del owners[id(line)]
            gone |= set() if any(line.cells) else {id(line)}
        lines = [line for line in lines if id(line) not in gone]
        for step in sorted((s for s in steps if not s.before), key=lambda step: step.line):
            line = self._place_for(wanted[step.id], step.line, lines, keys, owners)
            line.cells, owners[id(line)] = self._line_cells(wanted[step.id], keys, []), step.id
        while keys[-1] in drop and not any(_cell(n, len(keys) - 1) for n in lines[self._top + 1 :]):
            keys.pop()
            for line in lines[self._top :]:
                del line.cells[len(keys) :]
        ids = [owners[id(line)] for line in lines if id(line) in owners]
        mark = "\ufeff" * self.text.startswith("\ufeff")
        return self._read_back(
            mark + self._joined(lines), [wanted.get(id) or self.rows[id] for id in ids]
        )

    @property
    def next_line(self) -> int:
        """The place for a new row: after the last tag, and so before any totals and notes."""
        return max(self._places, default=self._top) + 1

    def _read(self, text: str) -> list[TableEntry]:
        path, options = self.reading.path, self.reading.options
        table = next(tables_of(LabelFile(path, options), text))
        if not table.separator:
            raise Unwritable(f"{path}: it is a tagging tool's export, or is not plain CSV")
        lines = split_lines(text, table.separator)
        self.header, self._separator, self._lines = table.header, table.separator, [*lines.values()]
        self._numbers = {number: index for index, number in enumerate(lines)}
        self._top, self._ends_open = self._line_at(table.place), not self._lines[-1].ending
        if self._joined(self._lines) != text:
            raise Unwritable(f"{path}: its cells would not be written back as they are")
        there = set(map(column_key, table.header))
        tags = [tag for tag in options.tags if column_key(tag) in there]
        self._file = LabelFile(path, replace(options, tags=tags, tag_values={}))
        entries = list(entries_of(self._file, table))
        if entries and entries[0].layout.labels[1:]:
            raise Unwritable(f"{path}: it has its labels in several columns")
        return entries

    def _line_at(self, place: str) -> int:
        return self._numbers[int(place.rpartition(" ")[2])]

    def _joined(self, lines: list[Line]) -> str:
        ending = self._lines[0].ending or "\r\n"
        return joined(lines, self._separator, ending, ends_open=self._ends_open)

    def _widened(self, headings: Sequence[str]) -> list[Line]:
        """Copy the lines, with more columns at the end."""
        lines, width = [replace(line) for line in self._lines], len(self.header)
        for line in lines[self._top + 1 :] if headings else ():
            line.cells = line.cells + [""] * len(headings) * (len(line.cells) == width)
        cells = [fitted(as_cell(heading), self._separator) for heading in headings]
        lines[self._top].cells = lines[self._top].cells + cells
        return lines

    def _with_columns(self, headings: Sequence[str]) -> str:
        return self._joined(self._widened(headings))

    def _wanted_times(self) -> list[int]:
        """Find the columns that would hold the times of a first row."""
        if not self.reading.has_moments:
            return list(spans.indices.values()) if (spans := TimeColumns.of(self.header)) else []
        names = (time_name(column_key(heading)) for heading in self.header)
        return [index for index, name in enumerate(names) if name and name.role == "moment"]

    def _missing_times(self) -> list[str]:
        usual = ["time"] if self.reading.has_moments else ["start_s", "end_s"]
        return [] if self._wanted_times() else usual

    @cached_property
    def _made_up_row(self) -> list[str]:
        """The reader tells columns by their cells too, so an empty table is shown this row."""
        times, some = self._wanted_times(), "0,5" if self._separator == ";" else "0.5"
        return [some * (index in times) for index in range(len(self.header))]

    def _empty_layout(self) -> Layout:
        table = Table(self.header, iter(()))
        return find_layout(self._file, table, [("", self._made_up_row)], with_score=False)

    def _tags_of(self, entries: list[TableEntry]) -> list[Tag]:
        are_instants = all(e.time_s is not None or e.span[0] == e.span[1] for e in entries)
        tags = []
        for place, path, labels, (start, end), _, time_s, values, _ in entries:
            if time_s is not None and not are_instants:
                raise self._file.error(place, "it is a moment, and other rows are spans")
            if path not in self._paths:
                self._paths[path] = video_name(self.reading.path, path)
            own = {LABEL: labels[0]} | dict(values) if labels[0] else dict(values)
            start = (start or 0) if time_s is None else time_s
            tags.append(Tag("", self._paths[path], start, None if are_instants else end, own))
        return tags

    def _cells(self, line: int) -> dict[str, str]:
        return {
            key: cell for key, cell in zip(self.keys, self._lines[line].cells, strict=False) if cell
        }

    def _texts(self, cells: Mapping[str, str]) -> list[str]:
        return [text_of(cells.get(key, "")) for key in self.keys]

    def _video(self, name: str) -> Path:
        return self.reading.videos.get(name, self.reading.path.parent / name)

    @cached_property
    def _times(self) -> TimeWriter:
        some = slice(None, None, len(self._places) // MOST_EXAMPLES + 1)
        rows: list[Example] = [
            (self._texts(self._cells(line)), tag, self._video(tag.video))
            for line, tag in zip(self._places[some], self._unnamed[some], strict=True)
        ]
        rows = rows or [(self._made_up_row, None, Path())]
        return TimeWriter(self._file, self.header, self._separator, self._layout, rows)

    def _time_cells(self, tag: Tag, cells: Mapping[str, str]) -> dict[str, str]:
        texts = self._times.texts(tag, self._video(tag.video), self._texts(cells))
        return {self.keys[index]: text for index, text in texts.items()}

    def _video_cells(self, tag: Tag) -> dict[str, str]:
        """Give the cells by which a new row names its video, and is read as its neighbours are."""
        roles = {role: self.keys[index] for role, index in self._layout.roles.items()}
        own = (row for row in self.rows.values() if row.video == tag.video)
        video, cells = self._video(tag.video), {}
        if near := min(own, key=lambda row: abs(row.start - tag.start), default=None):
            cells = {roles[r]: near.cells.get(roles[r], "") for r in OF_THE_VIDEO if r in roles}
        elif PATH in roles:
            name, others = self._file.media.name_for(video), self.reading.videos.values()
            # Without ./ the reader would trim the name, or take a namesake if this video went.
            has_namesake = sum(other.name == video.name for other in others) > 1
            is_exact = name != name.lstrip() or (has_namesake and "/" not in name)
            cells[PATH] = as_cell("./" * is_exact + name)
        if "rate" in roles and not cells.get(roles["rate"]):
            starts = self._file.frame_times(video)
            cells[roles["rate"]] = f"{(len(starts) - 1) / (starts[-1] - starts[0]):.6g}"
        if "unit" in roles:
            units = (row.cells.get(roles["unit"]) for row in self.rows.values())
            cells[roles["unit"]] = next(filter(None, units), "")
        return cells

    def _for_this_table(self, row: Row) -> Row:
        """Write a row's times anew, if it is from before the table's columns of times changed."""
        if not self.rows or not self.time_keys.isdisjoint(row.cells):
            return row
        cells = {k: c for k, c in row.cells.items() if k in self.keys or not time_name(k)}
        tag = Tag(row.id, row.video, row.start, row.end)
        return replace(row, cells=cells | self._time_cells(tag, cells))

    def _line_cells(self, row: Row, keys: Sequence[str], old: list[str]) -> list[str]:
        cells = [fitted(row.cells.get(key, ""), self._separator) for key in keys]
        while old and len(cells) > len(old) and not cells[-1]:  # A short line stays short.
            cells.pop()
        return cells + old[len(keys) :]

    def _place_for(
        self, row: Row, index: int, lines: list[Line], keys: list[str], owners: Collection[int]
    ) -> Line:
        """Insert a line for a row, unless its notes beside the table have kept its old one."""
        if any(notes := [row.text(key) * key.startswith(UNNAMED) for key in keys]):
            for at in sorted(range(len(lines)), key=lambda each: abs(each - index)):
                if [text_of(_cell(lines[at], n)) for n in range(len(keys))] == notes:
                    return lines[at]
        last = next(at for at in reversed(range(len(lines))) if any(map(text_of, lines[at].cells)))
        is_total = any(name_key(text_of(cell)) in TOTALS for cell in lines[last].cells)
        limit = last if is_total and id(lines[last]) not in owners else len(lines)
        lines.insert(max(min(index, limit), self._top + 1), line := Line([], ""))
        return line

    def _read_back(self, text: str, wanted: list[Row]) -> "TagTable":
        # This table was read without doubt, so its whole numbers stay seconds whichever rows go.
        options = replace(
            self.reading.options, time_unit=self.reading.options.time_unit or "seconds"
        )
        try:
            table = TagTable(
                replace(self.reading, options=options), text, [row.id for row in wanted]
            )
        except DataError as error:
            raise UsageError(f"the table could not be read after that: {error}") from None
        for row, tag in zip(wanted, table._unnamed, strict=False):
            gaps = abs(row.start - tag.start), abs((row.end or 0) - (tag.end or 0))
            if row.video != tag.video or max(gaps) > READ_BACK_S:
                raise UsageError(
                    f"the table would give {row.about} as {tag.start:g} s of {tag.video}"
                )
        if len(wanted) != len(table._unnamed):
            raise UsageError(
                "a row would not be read as a tag, as happens to a last row named total"
            )
        return table


def _cell(line: Line, index: int) -> str:
    return line.cells[index] if index < len(line.cells) else ""


def _column_keys(header: Sequence[str], layout: Layout) -> list[str]:
    """Name each column so that it is known again after the table is rearranged."""
    roles = {layout.labels[0]: LABEL, layout.tags.get(PLAYER): PLAYER, layout.roles.get(PATH): PATH}
    keys, counts = [], Counter({key: 1 for index, key in roles.items() if index is not None})
    for index, key in enumerate(map(column_key, header)):
        keys.append(
            roles.get(index) or (f"{key}{UNNAMED}{counts[key]}" if counts[key] or not key else key)
        )
        counts[key] += index not in roles
    return keys
