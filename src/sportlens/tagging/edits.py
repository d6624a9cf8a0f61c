"""Turns a change that the page asks for into steps on whole rows, or refuses it with the reason."""

from collections.abc import Mapping
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from sportlens.core.errors import UsageError
from sportlens.data.readers.columns import (
    OTHER_ROLES,
    PATH_NAMES,
    PLAYER_NAMES,
    column_key,
    time_name,
)
from sportlens.data.samples import PLAYER, name_key
from sportlens.tagging.notes import Choices, Done, Notes
from sportlens.tagging.proposals import covered
from sportlens.tagging.rows import PATH, SAME_S, TIMES, Row, RowChange
from sportlens.tagging.table import TagTable
from sportlens.tagging.tags import LABEL, Change, Name, Tag

MOST_TAGS = 100
_NAME = TypeAdapter[str](Name)
# The reader gives a column with one of these names a meaning of its own.
_RESERVED = {*PATH_NAMES, *PLAYER_NAMES, "label", "labels"}.union(
    *(names for role, names in OTHER_ROLES.items() if role != "score")
)


class Edit:
    """Gathers what one change does. It changes neither the table nor the notes."""

    def __init__(self, table: TagTable, notes: Notes, lengths: Mapping[str, float]) -> None:
        self._table, self._notes, self._lengths = table, notes, lengths
        self._rows: dict[str, Row | None] = {}
        self._lines: dict[str, int] = {}
        self._before, self._after = Choices(), Choices()
        old = notes.choices
        self._tags, self._values, self._renamed = [*old.tags], [*old.values], [*old.renamed]

    def of(self, change: Change) -> Done:
        if change.undo:
            return self._undo(change.id, change.undo)
        self._change_fields(change)
        for before, after in change.edits:
            self._edit(before, after)
        if change.rename:
            self._rename(*change.rename)
        self._forget_edited()
        self._settle_outside(change)
        self._close_proposals(change)
        old = self._notes.choices
        for name, own in (
            ("tags", self._tags),
            ("values", self._values),
            ("renamed", self._renamed),
        ):
            if own != getattr(old, name):
                setattr(self._before, name, getattr(old, name))
                setattr(self._after, name, own)
        rows, lines = self._table.rows, self._lines | self._table.line_of
        steps = [RowChange(rows.get(id), row, lines[id]) for id, row in self._rows.items()]
        return Done(change.id, [s for s in steps if s.before != s.after], self._before, self._after)

    def _undo(self, id: str, undone: str) -> Done:
        done = next((each for each in reversed(self._notes.history) if each.id == undone), None)
        if not done:
            raise UsageError("that change is too old to undo")
        steps = []
        for step in done.steps:
            now, left = self._table.rows.get(step.id), step.after
            if now and not left:
                raise UsageError(f"{now.about} is back already")
            if left and not now:
                raise UsageError(f"{left.about} has been deleted since, elsewhere")
            if left and now and (keys := left.differences(now, self._notes.time_keys)):
                name = "time" if keys[0] == TIMES else self._notes.headings.get(keys[0]) or "note"
                raise UsageError(f"{left.about} has had its {name} changed since, elsewhere")
            steps.append(
                RowChange(
                    now, self._reverted(now, step), self._table.line_of.get(step.id, step.line)
                )
            )
        return Done(id, steps, done.after, done.before, done.columns)

    def _reverted(self, now: Row | None, step: RowChange) -> Row | None:
        """Take back only the cells that the step wrote, as others may be spelt otherwise by now."""
        if not (now and step.before and step.after):
            return step.before
        old, new = step.before.cells, step.after.cells
        return self._with_cells(
            now, step.before, [k for k in old | new if old.get(k) != new.get(k)]
        )

    def _with_cells(self, row: Row, source: Row, keys: list[str]) -> Row:
        """Take some of a row's cells, or with `TIMES` its times, from another state of it."""
        time_keys = self._notes.time_keys
        if TIMES in keys or not set(keys).isdisjoint(time_keys):
            keys, row = [*keys, *time_keys], replace(row, start=source.start, end=source.end)
        if PATH in keys:
            row = replace(row, video=source.video)
        cells = row.cells | {key: source.cells.get(key, "") for key in keys}
        return replace(row, cells={key: cell for key, cell in cells.items() if cell})

    def _change_fields(self, change: Change) -> None:
        if change.add_tag:
            self._field(change.add_tag)
        for field, value in change.add_values:
            self._add_value(self._field(field), value)
        self._values = [pair for pair in self._values if pair not in change.drop_values]
        if change.drop_tag in self._tags:
            self._tags.remove(change.drop_tag)
            self._values = [pair for pair in self._values if pair[0] != change.drop_tag]

    def _field(self, name: str) -> str:
        """Give the field of that name, and make it a tag if there is none."""
        key, table = column_key(name), self._table
        fields = {column_key(table.header[index]): field for field, index in table.fields.items()}
        fields |= {column_key(field): field for field in (LABEL, PLAYER, *self._tags)}
        if key in fields:
            return fields[key]
        check_tag_name(name, table)
        if len(self._tags) >= MOST_TAGS:
            raise UsageError(f"a table may have {MOST_TAGS} tags at most")
        self._tags.append(name)
        return name

    def _add_value(self, field: str, value: str) -> None:
        key = field, name_key(value)
        if key not in ((own, name_key(name)) for own, name in self._values):
            self._values.append((field, value))
        self._renamed = [each for each in self._renamed if (each[0], name_key(each[1])) != key]

    def _edit(self, before: Tag | None, after: Tag | None) -> None:
        table, tag = self._table, before or after
        if not tag:
            return
        if tag.id in self._rows or (before and after and before.id != after.id):
            raise UsageError("a change may edit each tag once, and cannot give it another id")
        row, now = table.rows.get(tag.id), table.tags.get(tag.id)
        if not before and after:
            self._rows[tag.id], self._lines[tag.id] = (
                self._new_row(after),
                table.next_line + len(self._lines),
            )
            return
        if not (before and row and now):
            if after:
                raise UsageError("that tag has been deleted elsewhere")
            return
        # A deletion concerns all that the page showed of the tag, and an edit only what differs.
        fields = self._differing(before, after or now)
        is_moved = _is_moved(before, after or now)
        stale = [field for field in self._differing(before, now) if field in fields]
        if stale or (is_moved and _is_moved(before, now)):
            what = stale[0] if stale else "time"
            raise UsageError(f"{row.about} has just had its {what} changed elsewhere")
        if after:
            times = after if is_moved else now
            after = Tag(tag.id, now.video, times.start, times.end, after.values)
            self._check(after, fields, is_placed=is_moved)
        self._rows[tag.id] = table.row_for(row, after, fields) if after else None

    def _differing(self, one: Tag, other: Tag) -> list[str]:
        known = {LABEL, PLAYER, *self._tags}
        fields = (field for field in one.values | other.values if field in known)
        return [
            f
            for f in fields
            if name_key(one.values.get(f, "")) != name_key(other.values.get(f, ""))
        ]

    def _new_row(self, tag: Tag) -> Row:
        if tag.id in self._table.rows:
            raise UsageError("another tag has that id")
        there = (
            t for t in self._table.tags.values() if t.video == tag.video and not _is_moved(t, tag)
        )
        if any(not self._differing(tag, other) for other in there):
            raise UsageError("the table has that very tag already")
        self._check(tag, fields := self._differing(tag, replace(tag, values={})), is_placed=True)
        return self._table.row_for(None, tag, fields)

    def _check(self, tag: Tag, fields: list[str], *, is_placed: bool) -> None:
        if unknown := tag.values.keys() - {LABEL, PLAYER, *self._tags}:
            raise UsageError(f"{min(unknown)!r} is not one of the tags")
        try:
            for value in filter(None, map(tag.values.get, fields)):
                _NAME.validate_python(value)
        except ValidationError:
            raise UsageError("a name must be one line of up to 200 letters") from None
        if not is_placed:
            return
        if tag.video not in self._lengths:
            raise UsageError("that video is not under review")
        if (tag.end is None) != self._table.reading.has_moments:
            raise UsageError("a table has either moments or spans, as a model learns one kind")
        if tag.end is not None and tag.end <= tag.start:
            raise UsageError("a span must end after it starts")
        if tag.start < 0 or tag.until > self._lengths[tag.video] + SAME_S:
            raise UsageError(f"that time is outside {tag.video}")

    def _rename(self, field: str, old: str, new: str) -> None:
        if field not in (LABEL, PLAYER, *self._tags):
            raise UsageError(f"{field!r} is not one of the tags")
        key = name_key(old)
        same = {key, name_key(new)} - {""}
        for id, tag in self._table.tags.items():
            if name_key(tag.values.get(field, "")) in same and id not in self._rows:
                renamed = replace(tag, values={field: new})
                self._rows[id] = self._table.row_for(self._table.rows[id], renamed, [field])
        pairs = (
            (f, new if f == field and name_key(name) in same else name) for f, name in self._values
        )
        self._values = list(dict.fromkeys(pairs))
        self._renamed = [
            (f, first, new if f == field and name_key(last) == key else last)
            for f, first, last in [*self._renamed, (field, old, old)]
        ]
        self._add_value(field, new)

    def _forget_edited(self) -> None:
        """An outside change to a cell is settled once the user gives that cell a value here."""
        for each in self._notes.choices.outside:
            old, new = self._table.rows.get(each.row), self._rows.get(each.row)
            if (
                each.column is not None
                and old
                and new
                and old.text(each.column) != new.text(each.column)
            ):
                self._before.outside.append(each)

    def _settle_outside(self, change: Change) -> None:
        restore, settled = set(change.restore), {*change.restore, *change.forget}
        # The latest go first, so that of two changes to one cell the value before both remains.
        for each in reversed(self._notes.choices.outside):
            if each.id in settled:
                self._before.outside.insert(0, each)
            if each.id not in restore:
                continue
            now = self._rows.get(each.row, self._table.rows.get(each.row))
            if each.column is None and not each.is_undone(now):
                self._rows[each.row], self._lines[each.row] = each.was, each.line
            elif each.column is not None and now and each.was:
                self._rows[each.row] = self._with_cells(now, each.was, [each.column])

    def _close_proposals(self, change: Change) -> None:
        """Close those that are decided, and those that a deleted or moved tag would uncover."""
        proposals = [tag for own in self._notes.proposals.values() for tag in own]
        left = [tag for id, tag in self._table.tags.items() if id in self._rows]
        ids = set(change.decided)
        if proposals and left:
            others = [tag for id, tag in self._table.tags.items() if id not in self._rows]
            moved = [Tag(r.id, r.video, r.start, r.end) for r in self._rows.values() if r]
            ids |= covered(proposals, others + left) - covered(proposals, others + moved)
        if ids:
            ids -= covered(proposals, self._notes.choices.rejected)
        self._after.rejected = [tag for tag in proposals if tag.id in ids]


def _is_moved(one: Tag, other: Tag) -> bool:
    return max(abs(one.start - other.start), abs(one.until - other.until)) > SAME_S


def check_tag_name(name: str, table: TagTable) -> None:
    """Refuse a name under which a column would be read as something else than a tag."""
    key = column_key(name)
    if not key:
        raise UsageError("a tag's name needs a letter or a digit")
    is_spare = key in map(column_key, table.spare_headings)
    if not is_spare and (
        key in _RESERVED or time_name(key) or key in map(column_key, table.header)
    ):
        raise UsageError(
            f"a column named {name!r} has another meaning in a table. Name the tag '{name} tag'"
        )
