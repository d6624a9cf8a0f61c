"""The settings of `watch` and of each stream."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue, StringConstraints

from sportlens.core.settings import Settings

MAX_STREAMS = 20_000

EventKind = Literal["label", "down", "up", "match"]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[\w!#$%&'*+.^`|~-]+$")]
HeaderValue = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]*$", max_length=8192)
]


def _as_list(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _as_json(value: object) -> object:
    """TOML has dates and times, which JSON lacks."""
    return value.isoformat() if hasattr(value, "isoformat") else value


Several = BeforeValidator(_as_list)
Fact = Annotated[JsonValue, BeforeValidator(_as_json)]


class Shared(Settings):
    """A stream takes these from the top of its file, unless it has its own."""

    interval: float = Field(default=5, ge=0.1, le=86_400)
    connect_timeout: float = Field(default=20, ge=0.1, le=3600)
    stall_timeout: float = Field(default=15, ge=0.1, le=3600)
    with_url: bool = False
    """Whether events carry the address, less its user and password."""


class Stream(Shared):
    url: str = Field(min_length=1, max_length=8192, repr=False)
    name: str = Field(default="", max_length=200)
    reference: bool = False
    headers: dict[HeaderName, HeaderValue] = Field(default={}, max_length=50, repr=False)
    header_hosts: Annotated[tuple[str, ...], Several] = ()
    """Other hosts that get the headers too. `*` stands for any part of a name."""
    meta: dict[str, Fact] = Field(default={}, max_length=50)
    """The user's own facts about the link, which go into its events."""

    def is_reached_as(self, other: "Stream") -> bool:
        """Tell whether the two differ only in what their events say."""
        return vars(self) | {"meta": other.meta, "with_url": other.with_url} == vars(other)


class Plan(Shared):
    webhook: str | None = Field(default=None, repr=False)
    webhook_events: Annotated[tuple[EventKind, ...], Several] | None = None
    webhook_labels: Annotated[tuple[str, ...], Several] | None = None
    # None leaves the store's own limit as it is.
    keep_days: float | None = Field(default=None, gt=0, allow_inf_nan=True)
    keep_mb: float | None = Field(default=None, gt=0, allow_inf_nan=True)
    keep_match_days: float | None = Field(default=None, gt=0, allow_inf_nan=True)
    streams: list[Stream] = Field(default_factory=list, max_length=MAX_STREAMS)
