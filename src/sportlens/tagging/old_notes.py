"""Opens a review's notes of version 1, whose tags had no identity and no cells."""

from collections import Counter
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from sportlens.data.samples import PLAYER, name_key
from sportlens.tagging.notes import Choices, Done, Notes
from sportlens.tagging.rows import Row, RowChange, new_id
from sportlens.tagging.table import TagTable
from sportlens.tagging.tags import LABEL, Kind, Tag

MOVED_S = 0.5  # A replaced tag this near to a present one is taken for its earlier state.


class OldTag(BaseModel):
    video: str
    start: float
    end: float | None = None
    values: dict[str, str] = {}
    score: float | None = None

    def as_tag(self) -> Tag:
        return Tag(new_id(), self.video, self.start, self.end, self.values, self.score)


class OldNotes(BaseModel):
    format: Literal["sportlens-review"]
    format_version: Literal[1]
    kind: Kind | None = None
    values: list[tuple[str, str]] = []
    proposals: dict[str, list[OldTag]] = {}
    rejected: list[OldTag] = []
    known: list[OldTag] = []
    replaced: list[OldTag] = []
    lost: list[tuple[OldTag | None, OldTag]] = []

    def upgraded(self) -> Notes:
        """Give all but the rows, which `add_rows` makes once the table has been read."""
        counts = Counter(field for field, _ in self.values if field not in (LABEL, PLAYER))
        # Version 1 took any column for a tag. One with a single value is a remark, if it is used.
        used = {field for tag in self.known for field in tag.values}
        tags = [field for field, count in counts.items() if count > 1 or field not in used]
        values = [pair for pair in self.values if pair[0] in (LABEL, PLAYER, *tags)]
        return Notes(
            kind=self.kind,
            choices=Choices(tags, values, rejected=[tag.as_tag() for tag in self.rejected]),
            proposals={video: [t.as_tag() for t in own] for video, own in self.proposals.items()},
            time_unit="seconds",
        )

    def add_rows(self, notes: Notes, table: TagTable) -> None:
        """Note the rows as the page left them, so that what was lost since is offered back."""
        free: dict[tuple[str, int], list[Row]] = {}
        for row in table.rows.values():
            free.setdefault((row.video, round(1000 * row.start)), []).append(row)

        def as_row(old: OldTag, base: Row | None, id: str) -> Row:
            fields = old.values.keys() | table.fields.keys()
            if base:
                texts = {f: " ".join(base.text(table.key_of(f)).split()) for f in fields}
                fields = {
                    f for f in fields if name_key(texts[f]) != name_key(old.values.get(f, ""))
                }
            return table.row_for(base, replace(old.as_tag(), id=id), sorted(fields))

        rows, steps = [], []
        for old in [*self.known, *(tag for heir, tag in self.lost if not heir)]:
            there = free.get((old.video, round(1000 * old.start)))
            rows.append(row := as_row(old, there.pop(0) if there else None, new_id()))
            if lost := next((tag for heir, tag in self.lost if heir == old), None):
                rows[-1] = as_row(lost, row, row.id)
                steps.append(RowChange(row, rows[-1], 0))
        for old in self.replaced:
            near = (r for r in rows if r.video == old.video and abs(r.start - old.start) <= MOVED_S)
            if heir := min(near, key=lambda row: abs(row.start - old.start), default=None):
                steps.append(RowChange(as_row(old, heir, heir.id), heir, 0))
        notes.rows, notes.lines = rows, [table.next_line] * len(rows)
        notes.history = [Done(new_id(), steps)]
