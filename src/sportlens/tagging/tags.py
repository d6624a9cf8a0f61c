"""A tag as the review page sees it, and a change that the page asks for."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, StringConstraints

from sportlens.core.settings import Settings

LABEL = "label"
SIDE = "(side)"  # A built-in proposal names its player after a kit, and has their place under this.

Kind = Literal["moments", "spans", "sports"]
"""Tags are instants or spans of actions, or the segments of an image model's timeline."""
Text = Annotated[str, StringConstraints(max_length=2**17)]
"""Any cell of a table. The limit also makes pydantic refuse a lone surrogate."""
Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^\P{Cc}*$"),
]
"""A class, a tag or a value that is typed on the page."""
Id = Annotated[str, StringConstraints(min_length=1, max_length=100)]


@dataclass(frozen=True, slots=True)
class Tag:
    """A row of the table, or a proposal."""

    id: Id
    video: Text
    """The way from the table's folder to the video."""
    start: FiniteFloat
    end: FiniteFloat | None = None
    """A moment has none."""
    values: dict[Text, Text] = field(default_factory=dict)
    """The label, the player and the user's other tags. An empty one is left out."""
    score: FiniteFloat | None = None
    """Only a proposal has one."""

    @property
    def until(self) -> float:
        return self.start if self.end is None else self.end


class Change(Settings):
    """One step on the page. It is made as a whole or not at all, and one undo takes it back."""

    id: Id
    """The page makes it up. A change that is sent twice is made once."""
    edits: list[tuple[Tag | None, Tag | None]] = Field(default=[])
    """Each pair is a tag as the page saw it and as it is to be. None stands for no tag."""
    decided: list[Id] = Field(default=[])
    """The proposals that are closed: rejected, unless an edit makes a tag of them."""
    add_values: list[tuple[Name, Name]] = Field(default=[])
    """Each pair is a field and a value for it, which gets a key."""
    drop_values: list[tuple[Text, Text]] = Field(default=[])
    add_tag: Name | None = None
    """The heading of a column that is to be learnt."""
    drop_tag: Text | None = None
    rename: tuple[Text, Text, Name] | None = None
    """A field, one of its values, and the new name for that."""
    kind: Kind | None = None
    restore: list[Id] = Field(default=[])
    """The outside changes to take back."""
    forget: list[Id] = Field(default=[])
    """The outside changes that were meant."""
    put_back: bool = False
    """Whether to replace a table that cannot be read by the last one that could."""
    undo: Id | None = None
    """The earlier change to take back. Redo is the undo of an undo."""
