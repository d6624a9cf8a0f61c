"""A labelled stretch of a video."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Segment:
    path: str
    start_s: float
    end_s: float
    label: str | None
    """None when it is unlike every class."""
    score: float
