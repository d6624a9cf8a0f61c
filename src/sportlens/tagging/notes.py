"""What a review keeps beside the table. docs/formats.md describes the file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import BaseModel

from sportlens.athletes.areas import Area
from sportlens.core.options import TimeUnit
from sportlens.data.readers.columns import column_key
from sportlens.tagging.outside import (
    OutsideChange,
    changes_of,
    earlier_states,
    matched_ids,
    renamed_columns,
)
from sportlens.tagging.rows import Row, RowChange
from sportlens.tagging.table import TagTable
from sportlens.tagging.tags import Kind, Tag

MOST_STEPS = 10_000  # Changes are kept for undo until they hold this many rows between them.
MOST_MEANT = 2000  # Of the outside changes that look meant, the latest are kept.


@dataclass
class Choices:
    """What the user has chosen on the page, besides the table's rows."""

    tags: list[str] = field(default_factory=list)
    """The columns that are learnt beside the label and the player."""
    values: list[tuple[str, str]] = field(default_factory=list)
    """Each field's values in the order in which they were made, which decides their keys."""
    renamed: list[tuple[str, str, str]] = field(default_factory=list)
    """A field, a value's old name and its new one. A model may still propose the old."""
    rejected: list[Tag] = field(default_factory=list)
    """The proposals that are closed. Those with no tag in their place teach "no action"."""
    outside: list[OutsideChange] = field(default_factory=list)

    def after(self, old: "Choices", new: "Choices") -> "Choices":
        """Make the change from `old` to `new` here, and leave other changes as they are."""
        lists = {}
        for name, own in vars(self).items():
            before, after = getattr(old, name), getattr(new, name)
            gone, come = set(map(_key, before)) - set(map(_key, after)), set(map(_key, before))
            kept = [each for each in own if _key(each) not in gone]
            there = come.union(map(_key, kept))
            lists[name] = (
                after if own == before else kept + [x for x in after if _key(x) not in there]
            )
        return Choices(**lists)


def _key(item: object) -> object:
    return getattr(item, "id", item)


@dataclass
class Done:
    """A change as it was made. Its inverse is the same with before and after swapped."""

    id: str
    steps: list[RowChange] = field(default_factory=list)
    before: Choices = field(default_factory=Choices)
    """This and `after` hold only the lists that changed, or only their changed items."""
    after: Choices = field(default_factory=Choices)
    columns: list[str] = field(default_factory=list)
    """The keys of the columns that it added."""


class Notes(BaseModel):
    format: Literal["sportlens-review"] = "sportlens-review"
    format_version: Literal[2] = 2
    kind: Kind | None = None
    choices: Choices = Choices()
    proposals: dict[str, list[Tag]] = {}
    areas: dict[str, Area] = {}
    """The corners of each video's playing area, in pixels."""
    text: str = ""
    """The table when it was last read or written."""
    encoding: str = "ascii"
    time_unit: TimeUnit | None = None
    """The unit of times that the page wrote under headings that state none."""
    rows: list[Row] = []
    lines: list[int] = []
    """Where each of the rows stood."""
    time_keys: list[str] = []
    """Every column that has held times."""
    headings: dict[str, str] = {}
    """The heading of every column that the table has had, by its key."""
    history: list[Done] = []
    models: list[str] = []
    """A digest of each model that Learn has written, which it may therefore replace."""

    def follow(self, table: TagTable, lengths: Mapping[str, float]) -> None:
        """Tell which row is which in a table that was saved outside, and note what changed."""
        known, history = {row.id: row for row in self.rows}, [done.steps for done in self.history]
        listed = [each for each in self.choices.outside if not each.is_undone(known.get(each.row))]
        removed = [each.was for each in listed if each.column is None and each.was]
        time_keys = table.time_keys.union(self.time_keys)
        table.identify(
            matched_ids(known, removed, history, [*table.rows.values()], time_keys, lengths)
        )
        for old, new in renamed_columns(known, table.rows).items():
            known = {id: row.with_key(old, new) for id, row in known.items()}
            self._rename_tag(old, table.header[table.keys.index(new)])
        # A save that takes back an earlier one is no new change.
        undone = {(c.row, c.column) for c in listed if c.is_undone(table.rows.get(c.row))}
        lines = dict(zip(known, self.lines, strict=True))
        found = changes_of(known, earlier_states(history), table.rows, time_keys, lines, lengths)
        listed += [each for each in found if (each.row, each.column) not in undone]
        dropped = {each.id for each in [c for c in listed if not c.is_accident][:-MOST_MEANT]}
        self.choices = replace(self.choices, outside=[c for c in listed if c.id not in dropped])

    def _rename_tag(self, key: str, heading: str) -> None:
        def name(field: str) -> str:
            return heading if column_key(field) == key and field in self.choices.tags else field

        values = [(name(field), value) for field, value in self.choices.values]
        self.choices = replace(self.choices, tags=[*map(name, self.choices.tags)], values=values)

    def remember(self, done: Done) -> None:
        history, count = [*self.history, done], 0
        for first in reversed(range(len(history))):
            if (count := count + max(len(history[first].steps), 1)) > MOST_STEPS:
                history = history[first:]
                break
        self.history = history
