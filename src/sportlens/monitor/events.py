"""The types of the events that `watch` yields. At run time, each event is a plain dictionary."""

from typing import Any, Literal, NotRequired, TypedDict


class _CommonKeys(TypedDict):
    id: int
    stream: str
    time: str
    meta: NotRequired[dict[str, Any]]
    url: NotRequired[str]


class LabelEvent(_CommonKeys):
    """A stream has its first label, or has changed to another. An unknown label is None."""

    event: Literal["label"]
    label: str | None
    score: float
    previous: str | None
    screenshot: int | None
    screenshot_path: str | None


class DownEvent(_CommonKeys):
    """A stream has failed for this `reason`. It has `flapping` if it keeps dropping out."""

    event: Literal["down"]
    reason: str
    flapping: NotRequired[bool]


class UpEvent(_CommonKeys):
    """A stream that was reported as down is back."""

    event: Literal["up"]


class MatchedScreenshot(TypedDict):
    """A screenshot's id in the store, and its hash. One of a file has `time_s`, others `time`."""

    screenshot: int
    sha256: str
    time: NotRequired[str]
    time_s: NotRequired[float]


class MatchedPair(TypedDict):
    """A screenshot of a stream, and the one of the reference that it copies."""

    stream: MatchedScreenshot
    reference: MatchedScreenshot


class MatchEvent(_CommonKeys):
    """A stream copies a reference.

    `delay_s` is None if the reference is a file. `reference_start_s` and `reference_sha256` are
    None if it is live.
    """

    event: Literal["match"]
    reference: str
    score: float
    start: str
    end: str
    delay_s: float | None
    reference_start_s: float | None
    reference_sha256: str | None
    pairs: list[MatchedPair]
    screenshot_path: str | None
    versions: dict[str, str]


Event = LabelEvent | DownEvent | UpEvent | MatchEvent
"""Any event. Its key `event` says which kind it is, and its `time` is in ISO 8601."""
