"""A whole row of the table with its identity, and a step that changes one."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from pydantic import FiniteFloat

from sportlens.outputs.writers import clock
from sportlens.tagging.lines import text_of

PATH = "path"
TIMES = ""  # This stands for all the columns of times together.
UNNAMED = "#"  # The key of a column with no heading starts with this.
SAME_S = 0.0006  # Times are written to the millisecond.


def new_id() -> str:
    return secrets.token_hex(6)


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    video: str
    start: FiniteFloat
    end: FiniteFloat | None
    cells: dict[str, str]
    """Every filled cell as it is written, by its column's key."""

    @property
    def about(self) -> str:
        return f"the tag at {self.times} of {PurePosixPath(self.video).name}"

    @property
    def times(self) -> str:
        shown = (clock(time_s) for time_s in (self.start, self.end) if time_s is not None)
        return " to ".join(text.removeprefix("00:") for text in shown)

    def text(self, key: str) -> str:
        """Give what a cell says, or with `TIMES` what the times are."""
        return self.times if key == TIMES else text_of(self.cells.get(key, ""))

    def with_key(self, old: str, new: str) -> "Row":
        return replace(self, cells={new if key == old else key: c for key, c in self.cells.items()})

    def differences(self, other: "Row", time_keys: Collection[str]) -> list[str]:
        """List the columns in which two rows say different things, however they are spelt."""
        if self == other:
            return []
        gap_s = max(abs(self.start - other.start), abs((self.end or 0) - (other.end or 0)))
        keys = (key for key in self.cells | other.cells if key not in time_keys)
        return [TIMES] * (gap_s > SAME_S) + [k for k in keys if self.text(k) != other.text(k)]


@dataclass(frozen=True, slots=True)
class RowChange:
    """One row's part in a change. None stands for no row."""

    before: Row | None
    after: Row | None
    line: int
    """Where in the file the row stands, or stood."""

    @property
    def id(self) -> str:
        row = self.before or self.after
        assert row
        return row.id

    def inverse(self) -> "RowChange":
        return RowChange(self.after, self.before, self.line)
