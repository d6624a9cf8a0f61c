"""A tag on the review page, and a change that the page asks for."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from sportlens.core.settings import Settings

LABEL = "label"

Kind = Literal["moments", "spans", "sports"]
"""Tags are instants or spans of actions, or the segments of an image model's timeline."""
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f]*$")
]
Seconds = Annotated[float, Field(ge=0, le=1e7)]
Stretch = tuple[Seconds, Seconds]


class Tag(Settings):
    video: str
    """The way from the table's folder to the video."""
    start: Seconds
    end: Seconds | None = None
    """A moment has none."""
    values: dict[Name, Name] = Field(default={}, max_length=100)
    """The label, the player and any other tags. An empty one is left out."""
    score: float | None = None
    """Only a proposal has one."""

    @model_validator(mode="after")
    def _check_span(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise ValueError("a span must end after it starts")
        return self

    @property
    def place(self) -> tuple[str, int]:
        """Tags are told apart by their time in milliseconds, as the table has no ids."""
        return self.video, round(1000 * self.start)

    @property
    def until(self) -> float:
        return self.start if self.end is None else self.end


class Change(Settings):
    edits: list[tuple[Tag | None, Tag | None]] = Field(default=[])
    """Each pair is a tag as it was and as it is to be. None stands for no tag."""
    reject: list[Tag] = Field(default=[])
    unreject: list[Tag] = Field(default=[])
    played: list[tuple[str, Seconds, Seconds]] = Field(default=[])
    add_values: list[tuple[Name, Name]] = Field(default=[])
    """Each pair is a column and a value for it, which gets a key."""
    drop_values: list[tuple[Name, Name]] = Field(default=[])
    kind: Kind | None = None
    forget_lost: bool = False
