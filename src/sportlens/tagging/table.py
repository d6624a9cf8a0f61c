"""The user's own table of labels. Its other rows and columns stay as they are."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

from sportlens.core.errors import DataError, UsageError
from sportlens.core.settings import first_problem
from sportlens.core.spreadsheet import as_text, as_written
from sportlens.core.storage import atomic, file_state, path_from
from sportlens.core.text_files import read_text
from sportlens.data.readers.cells import SEPARATORS, TITLE_ROWS
from sportlens.data.readers.columns import (
    LABEL_NAMES,
    PATH_NAMES,
    PLAYER_NAMES,
    column_key,
    has_meaning,
    hints_at_time,
    time_name,
)
from sportlens.data.readers.label_file import LabelFile, Options
from sportlens.data.readers.tables import TOTALS
from sportlens.data.readers.times import parse_seconds
from sportlens.data.samples import PLAYER
from sportlens.tagging.tags import LABEL, Tag

SUFFIXES = {".csv": ",", ".tsv": "\t"}
NOTES = ("note", "notes", "comment", "comments", "id")
STROKE_NAMES = ("stroke", "action", "shot", "shottype", "stroketype", "technique", "move", "type")
MOST_VALUES = 60  # A column with more different values is no tag.
ROLES = ("path", "moment", "start", "end")


def video_name(table: Path, video: Path) -> str:
    return path_from(table.resolve().parent, video.resolve()).as_posix()


def can_be_tag(name: str) -> bool:
    """Tell whether `train` would take a column of this name for nothing but a tag."""
    key = column_key(name)
    is_free = not (has_meaning(name) or hints_at_time(key) or key in NOTES)
    return bool(key) and (is_free or key in STROKE_NAMES)


class TagTable:
    """The file as it is now. After an edit from outside, read it anew."""

    def __init__(self, path: Path, videos: Sequence[Path]) -> None:
        self.path, self.state = path, file_state(path)
        self._separator = SUFFIXES[path.suffix.lower()]
        self._rows, self._top = [["path", LABEL]], 0
        if self.state and path.stat().st_size and (text := read_text(path)).strip():
            self._split(text)
        self._header, self._total = self._rows[self._top], list[list[str]]()
        for number, row in list(self._filled())[1:][-1:]:  # A last row of totals stays the last.
            if column_key(next(filter(str.strip, row))) in map(column_key, TOTALS):
                self._rows, self._total = self._rows[: number - 1], self._rows[number - 1 :]
        self._roles = self._find_roles()
        self.columns = self._find_columns()
        """The index of the label's column, and of the player's and each tag's."""
        if "path" not in self._roles and [video.stem for video in videos] != [path.stem]:
            raise DataError(f"{path}: add a column named path, with each row's video")
        self._own = video_name(path, videos[0])
        self._file, self._cells = LabelFile(path, Options()), dict[str, str]()
        self._names: dict[str, str] = {}
        self._has_commas = False
        self._tags = {id(row): self._read(n, row) for n, row in self._filled()}

    @property
    def tags(self) -> list[Tag]:
        return list(self._tags.values())

    def edit(self, edits: Iterable[tuple[Tag | None, Tag | None]]) -> None:
        """Change only what differs within each pair, so that another edit of that row stays."""
        places, gone = defaultdict(list), set()
        for _, filled in self._filled():
            places[self._tags[id(filled)].place].append(filled)
        for before, after in edits:
            rows = [
                r for tag in (before, after) if tag for r in places[tag.place] if id(r) not in gone
            ]
            row = self._row_of(rows, before, after)
            if row is None and after:  # It is new, or was deleted elsewhere meanwhile.
                self._rows.append(row := [])
                before = None
            if row is not None and after:
                self._write(row, before, after)
                places[after.place].append(row)
            elif row is not None:
                gone.add(id(row))
                del self._tags[id(row)]
        self._rows = [row for row in self._rows if id(row) not in gone]

    def save(self) -> None:
        writer = csv.writer(text := io.StringIO(), delimiter=self._separator)
        width = len(self._header)
        writer.writerows(row + [""] * (width - len(row)) for row in self._rows + self._total)
        encoding = "utf-8" if text.getvalue().isascii() else "utf-8-sig"  # Excel needs the mark.
        with atomic(self.path, lambda old: file_state(old) == self.state) as draft:
            draft.write_text(text.getvalue(), encoding, "surrogateescape", newline="")
        self.state = file_state(self.path)

    def _row_of(
        self, rows: list[list[str]], before: Tag | None, after: Tag | None
    ) -> list[str] | None:
        """Find the row at that time. Only their players tell two rows at one time apart."""
        for tag in filter(None, (before, after)):
            for row in rows:
                players = {each.values.get(PLAYER) for each in (tag, self._tags[id(row)])}
                if len(players) == 1 or (
                    len(set(map(id, rows))) == 1 and (before or None in players)
                ):
                    return row
        return None

    def _split(self, text: str) -> None:
        for separator in SEPARATORS:
            try:
                rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
            except csv.Error as error:
                raise DataError(f"{self.path}: {error}") from error
            for top, row in enumerate(rows[:TITLE_ROWS]):
                if sum(map(has_meaning, row)) > 1 and set(map(column_key, row)) & {*LABEL_NAMES}:
                    self._separator, self._rows, self._top = separator, rows, top
                    return
        raise DataError(f"{self.path}: no header names the columns path, time and label")

    def _find_roles(self) -> dict[str, int]:
        keys, roles = list(map(column_key, self._header)), {}
        if paths := [keys.index(name) for name in PATH_NAMES if name in keys]:
            roles["path"] = paths[0]
        for index, key in enumerate(keys):
            if (name := time_name(key)) and name.role in ROLES and name.unit in (None, "seconds"):
                roles.setdefault(name.role, index)
        if "moment" not in roles and not {"start", "end"} <= roles.keys() and any(self._filled()):
            raise DataError(
                f"{self.path}: review needs seconds in a column named time, or in start and end"
            )
        return roles

    def _find_columns(self) -> dict[str, int]:
        keys = list(map(column_key, self._header))
        columns = {LABEL: next(keys.index(name) for name in LABEL_NAMES if name in keys)}
        if players := [keys.index(name) for name in PLAYER_NAMES if name in keys]:
            columns[PLAYER] = players[0]
        for index, name in enumerate(self._header):
            values = {self._cell(row, index) for _, row in self._filled()}
            if can_be_tag(name) and index not in columns.values() and len(values) <= MOST_VALUES:
                columns.setdefault(name.strip(), index)
        return columns

    def _filled(self) -> Iterable[tuple[int, list[str]]]:
        below = enumerate(self._rows[self._top + 1 :], self._top + 2)
        return ((n, row) for n, row in below if "".join(row).strip() and row[0][:1] != "#")

    def _cell(self, row: list[str], index: int | None) -> str:
        return as_written(row[index].strip()) if index is not None and index < len(row) else ""

    def _read(self, number: int, row: list[str]) -> Tag:
        cells = {role: self._cell(row, self._roles.get(role)) for role in ROLES}
        place, video = f"row {number}", self._own
        if "path" in self._roles:
            if (cell := cells["path"]) not in self._names:
                self._names[cell] = video_name(self.path, self._file.find(place, cell))
            self._cells.setdefault(video := self._names[cell], cell)
        texts = [cells["moment"]] if cells["moment"] else [cells["start"], cells["end"]]
        if None in (times := list(map(parse_seconds, texts))):
            raise self._file.error(place, f"{texts[times.index(None)]!r} is not a time in seconds")
        self._has_commas |= "," in texts[0]
        values = {name: " ".join(self._cell(row, i).split()) for name, i in self.columns.items()}
        fields = dict(zip(("start", "end"), times, strict=False))
        try:
            return Tag.model_validate(
                fields | {"video": video, "values": {k: v for k, v in values.items() if v}}
            )
        except ValidationError as error:
            raise self._file.error(place, first_problem(error)) from None

    def _write(self, row: list[str], before: Tag | None, after: Tag) -> None:
        cells: dict[int, str] = {}
        if "path" in self._roles and not row:
            cells[self._roles["path"]] = self._cells.get(after.video, after.video)
        if not before or (before.start, before.end) != (after.start, after.end):
            times = (
                {"moment": after.start}
                if after.end is None
                else {"start": after.start, "end": after.end}
            )
            for role, time_s in times.items():
                index = self._column(self._roles, role, "time" if role == "moment" else role)
                # A fourth decimal keeps a spreadsheet from taking the mark for one of thousands.
                text = f"{time_s:.3f}".rstrip("0").rstrip(".")
                text += "0" * (len(text.partition(".")[2]) == 3)
                cells[index] = text.replace(".", ",") if self._has_commas else text
        old = before.values if before else {}
        for name in (*after.values, *old):
            if old.get(name) != after.values.get(name):
                if name not in self.columns and name != PLAYER and not can_be_tag(name):
                    raise UsageError(f"a tag cannot be named {name!r}, which has another meaning")
                cells[self._column(self.columns, name, name)] = after.values.get(name, "")
        row += [""] * (len(self._header) - len(row))
        for index, text in cells.items():
            row[index] = str(as_text([text])[0])
        self._tags[id(row)] = self._read(len(self._rows), row)

    def _column(self, known: dict[str, int], name: str, heading: str) -> int:
        if name not in known:
            known[name] = len(self._header)
            self._header.append(str(as_text([heading])[0]))
        return known[name]
