"""Holds one review together: the videos, the user's table, and the notes beside it."""

import shlex
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sportlens.athletes.areas import Area
from sportlens.core.errors import DataError, OutputError, UsageError
from sportlens.core.messages import quiet
from sportlens.core.options import several
from sportlens.core.storage.files import free_name
from sportlens.data.labels import Labels, read_labels
from sportlens.data.readers.columns import column_key
from sportlens.data.readers.label_file import Options
from sportlens.data.samples import PLAYER, name_key
from sportlens.tagging.edits import Edit, check_tag_name
from sportlens.tagging.files import ReviewFiles, encoded
from sportlens.tagging.notes import Done, Notes
from sportlens.tagging.old_notes import OldNotes
from sportlens.tagging.rows import RowChange, new_id
from sportlens.tagging.table import Reading, TagTable, Unwritable, video_name
from sportlens.tagging.table_warnings import table_warnings
from sportlens.tagging.tags import LABEL, Change, Kind, Tag
from sportlens.tagging.teaching import Teaching, as_proposed


class Session:
    """Threads use it in turn. Each change is on the disk when its call returns.

    `label_options` are those of `read_labels`, with which the table is read.
    """

    def __init__(
        self, table: Path, lengths: dict[Path, float], label_options: Mapping[str, Any] = {}
    ) -> None:
        self.path, self._lock, self._files = table, threading.RLock(), ReviewFiles(table)
        self.videos = {video_name(table, path): path for path in lengths}
        self.lengths = {video_name(table, path): length_s for path, length_s in lengths.items()}
        self.version, self._label_options = time.time_ns() // 1000, label_options
        self._unreadable: str | None = None
        self._unwritable: str | None = None
        stored = self._files.read_notes()
        old = stored if isinstance(stored, OldNotes) else None
        self.notes = stored.upgraded() if isinstance(stored, OldNotes) else stored
        try:
            self._take_up_save(old)
        except Unwritable as error:
            raise self._with_offer(str(error)) from None
        except DataError as error:
            if not self.notes.text:
                raise
            self._table, self._unreadable = self._parse(self.notes, self.notes.text), str(error)
        if self._unwritable:
            raise OutputError(self._unwritable)
        self.add_tags(several(label_options.get("tags", ())))

    @property
    def kind(self) -> Kind:
        return _kind(self.notes)

    @property
    def tagged_videos(self) -> set[str]:
        rejected = self.notes.choices.rejected
        return {row.video for row in self.notes.rows} | {tag.video for tag in rejected}

    def state(self, known_version: int | None = None) -> dict[str, Any]:
        """Give what the page shows, or only the version if the page has that one."""
        with self._lock:
            self._refresh()
            if known_version == self.version:
                return {"version": self.version}
            table, notes = self._table, self.notes
            outside = [
                {"id": each.id, "text": text, "is_accident": each.is_accident}
                for each in notes.choices.outside
                if (text := each.described(table.rows.get(each.row), notes.headings))
            ]
            return {
                "version": self.version,
                "kind": self.kind,
                "tags": self._own_tags(),
                "proposals": self._teaching.open_proposals(),
                "fields": [LABEL, PLAYER, *notes.choices.tags],
                "values": notes.choices.values,
                "columns": table.spare_headings,
                "through": self._teaching.stretches(),
                "outside": outside,
                "warnings": table_warnings(table, self.lengths, notes.encoding),
                "problem": self._unreadable or self._unwritable,
                "can_put_back": bool(self._unreadable and notes.text),
            }

    def tags_and_proposals(self) -> list[Tag]:
        with self._lock:
            self._refresh()
            return self._own_tags() + self._teaching.open_proposals()

    def apply(self, change: Change) -> None:
        """Sending a change twice does no harm, so the page can try again after any failure."""
        with self._lock:
            self._refresh()
            if any(done.id == change.id for done in self.notes.history):
                return
            if change.put_back and self._unreadable:
                self._files.keep_copy()
                self._files.write_both(self.notes)
                self._unreadable, self.version = None, self.version + 1
            if problem := self._unreadable or self._unwritable:
                raise OutputError(problem)  # The change waits on the page until that is mended.
            if change.kind:
                self.take_kind(change.kind)
            if change.decided:
                self._check_still_open(change)
            done = Edit(self._table, self.notes, self.lengths).of(change)
            self._make(done, drops_columns=bool(change.undo))

    def take_kind(self, kind: Kind) -> None:
        with self._lock:
            if self.notes.rows and (kind == "moments") != (self.kind == "moments"):
                raise UsageError(
                    f"{self.path}: it holds {self.kind}, and {kind} need another table"
                )
            notes = self.notes.model_copy(update={"kind": kind})
            if kind != self.kind:
                notes.proposals, notes.choices = {}, replace(notes.choices, rejected=[])
                self._keep(notes, self._reread(notes))

    def add_tags(self, names: Sequence[str]) -> None:
        """Make tags of the columns that the user has named outside the page."""
        for name in names:
            if column_key(name) not in map(column_key, (PLAYER, *self.notes.choices.tags)):
                check_tag_name(name, self._table)
                self.apply(Change(id=new_id(), add_tag=name))

    def propose(self, video: str, proposals: list[Tag], kind: Kind) -> None:
        with self._lock:
            if kind == self.kind:
                proposed = self.notes.proposals | {video: proposals}
                self._keep(self.notes.model_copy(update={"proposals": proposed}), self._table)

    def set_areas(self, areas: Mapping[str, Area | None]) -> None:
        with self._lock:
            kept = {video: area for video, area in {**self.notes.areas, **areas}.items() if area}
            self._keep(self.notes.model_copy(update={"areas": kept}), self._table)

    def remember_model(self, digest: str) -> None:
        with self._lock:
            models = [*self.notes.models, digest][-100:]
            self._keep(self.notes.model_copy(update={"models": models}), self._table)

    def training_labels(self) -> Labels:
        """Read the table as `train` does, and add the rejections.

        Open proposals teach nothing, for or against, as rows with no label do.
        """
        with self._lock:
            self._refresh()
            if not any(LABEL in tag.values for tag in self._table.tags.values()):
                return Labels()
            tags = [tag for tag in self.notes.choices.tags if tag in self._table.fields]
            own = {"tags": tags, "time_unit": self._options(self.notes).time_unit}
            with quiet():
                labels = read_labels(self.path, **{**self._label_options, **own})
            return self._teaching.added_to(labels)

    def _check_still_open(self, change: Change) -> None:
        """A proposal is decided once. One that Learn has replaced can still become a tag."""
        closed = set(change.decided) - {tag.id for tag in self._teaching.open_proposals()}
        if any(tag.id in closed for own in self.notes.proposals.values() for tag in own):
            raise UsageError("that proposal has just been decided elsewhere")
        if closed and not change.edits:
            raise UsageError("Learn has just replaced that proposal, so look at it again")

    def _make(self, done: Done, *, drops_columns: bool) -> None:
        """Write a change. Until both files are written, the session stays as it was."""
        notes, table = self.notes.model_copy(), self._table
        notes.choices = notes.choices.after(done.before, done.after)
        if notes.choices.tags != self.notes.choices.tags:
            table = self._reread(notes)
        if done.steps:
            headings = {column_key(tag): tag for tag in notes.choices.tags} | notes.headings
            old = table
            table = old.changed(done.steps, headings, done.columns if drops_columns else ())
            notes.time_unit = table.reading.options.time_unit
            steps = [
                RowChange(s.before, table.rows.get(s.id), table.line_of.get(s.id, s.line))
                for s in done.steps
            ]
            done = replace(done, steps=steps, columns=table.keys[len(old.keys) :])
        notes.remember(done)
        self._keep(notes, table, writes_table=bool(done.steps))

    def _keep(self, notes: Notes, table: TagTable, *, writes_table: bool = False) -> None:
        """Save the notes with all that they know of the table, and go on with those two."""
        notes.text, notes.rows = table.text, list(table.rows.values())
        notes.lines = list(table.line_of.values())
        notes.headings = notes.headings | dict(zip(table.keys, table.header, strict=True))
        notes.time_keys = sorted(table.time_keys.union(notes.time_keys))
        notes.kind = _kind(notes)
        known = {(field, name_key(value)): (field, value) for field, value in notes.choices.values}
        proposals = as_proposed([t for own in notes.proposals.values() for t in own], notes)
        for tag in (*table.tags.values(), *proposals):
            for field, value in tag.values.items():
                known.setdefault((field, name_key(value)), (field, value))
        notes.choices = replace(notes.choices, values=list(known.values()))
        (self._files.write_both if writes_table else self._files.write_notes)(notes)
        table.reading = replace(table.reading, has_moments=notes.kind == "moments")
        self.notes, self._table, self.version = notes, table, self.version + 1

    def _refresh(self) -> None:
        if self._files.has_changed:
            self.version += 1
            try:
                self._take_up_save()
            except DataError as error:
                self._unreadable = str(error)
            except OutputError:
                self._files.read_again()
                raise

    def _take_up_save(self, old: OldNotes | None = None) -> None:
        """Read the table as another program has left it, and note what that changed."""
        notes = self.notes.model_copy()
        text, notes.encoding = self._files.read_table(notes)
        is_same = text == notes.text and not old
        notes.time_unit = notes.time_unit if is_same or old else None
        table = self._parse(notes, text)
        if old:
            old.add_rows(notes, table)
        if not is_same or len(notes.rows) != len(table.rows):
            notes.follow(table, self.lengths)
            if notes.choices.tags != table.reading.options.tags:  # A tag's column was renamed.
                table = TagTable(
                    replace(table.reading, options=self._options(notes)), text, [*table.rows]
                )
        self._keep(notes, table)
        self._unreadable, self._unwritable = None, self._why_unwritable()

    def _why_unwritable(self) -> str | None:
        """Try a tag in every video, so that the user hears of any trouble before their first."""
        table, end = self._table, None if self.kind == "moments" else 1.3
        tags = [Tag(new_id(), video, 0.1, end, {LABEL: "trial"}) for video in self.videos]
        try:
            if reason := self._files.why_unwritable(self.notes):
                raise UsageError(reason)
            steps = [
                RowChange(None, table.row_for(None, tag, [LABEL]), table.next_line) for tag in tags
            ]
            text = table.changed(steps, {}).text
            encoding = self.notes.encoding
            encoded(self.path, text, "utf-8" if encoding == "ascii" else encoding)
        except (UsageError, DataError) as error:
            reason = str(error)
            named = reason.startswith(str(self.path))
            return str(
                self._with_offer(reason if named else f"{self.path}: with a new tag, {reason}")
            )
        return None

    def _with_offer(self, reason: str) -> OutputError:
        old, new = (shlex.quote(str(path)) for path in (self.path, free_name(self.path)))
        return OutputError(
            f"{reason.rstrip('.')}. So review cannot add to it, and leaves it as it is. To go on "
            f"in a new file, run `sportlens audit {old} --no-suspects --clean {new}`, with a --tag "
            f"for each other column that you need, and give review -o {new}."
        )

    def _options(self, notes: Notes) -> Options:
        given = self._label_options
        return Options(
            media=Path(media) if (media := given.get("media")) else None,
            time_unit=given.get("time_unit") or notes.time_unit,
            fps=given.get("fps"),
            label_columns=several(given.get("label_column", ())),
            tags=notes.choices.tags,
        )

    def _parse(self, notes: Notes, text: str) -> TagTable:
        reading = Reading(self.path, self._options(notes), self.videos, _kind(notes) == "moments")
        return TagTable(reading, text, [row.id for row in notes.rows])

    def _reread(self, notes: Notes) -> TagTable:
        """Read the same rows again, after the tags or the kind have changed."""
        try:
            return self._parse(notes, self._table.text)
        except DataError as error:
            raise UsageError(f"the table could not be read after that: {error}") from None

    def _own_tags(self) -> list[Tag]:
        return [tag for tag in self._table.tags.values() if tag.video in self.videos]

    @property
    def _teaching(self) -> Teaching:
        return Teaching(self._table, self.notes, self.lengths)


def _kind(notes: Notes) -> Kind:
    if not notes.rows:
        return notes.kind or "moments"
    return (
        "moments" if notes.rows[0].end is None else "sports" if notes.kind == "sports" else "spans"
    )
