"""Defines a labelled stretch of a video, and removes damaged stretches from a timeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

SHORTEST_HOLE_S = 5.0  # shorter damage does not split a segment


@dataclass(frozen=True)
class Segment:
    """A stretch of a video with one label, as `timeline` returns it.

    Attributes:
        path: The video file.
        start_s: The start in seconds.
        end_s: The end in seconds.
        label: The class, or None if the stretch is unlike every class.
        score: The model's score for its best class, from 0 to 1.

    Example:
        seconds = sum(s.end_s - s.start_s for s in sportlens.timeline("tv.mp4") if s.label)
    """

    path: str
    start_s: float
    end_s: float
    label: str | None
    score: float


@dataclass(frozen=True)
class MomentSegment(Segment):
    """A stroke or another action, as `timeline` returns it for a model of moments.

    Attributes:
        time_s: The moment of the action, which lies within the segment.
        player: Who acted, or None if the labels named no players.
        tags: The value of each other tag that the model has learnt.
        box: The left, top, right and bottom of the athlete, in the upright picture's pixels.
        rally: The number of its rally in the recording, from 1.
        side: Where the athlete stands beside the others: `near`, `far`, `left` or `right`. It is
            None for someone who is alone in view.
        athlete: The athlete's number, as `poses` gives it.
        recording: The file with which its recording starts. That is `path`, or an earlier chapter.

    Example:
        for hit in sportlens.timeline("match.mp4", "strokes"):
            print(hit.time_s, hit.player, hit.label, hit.tags)
    """

    time_s: float
    player: str | None
    tags: dict[str, str] = field(hash=False)
    box: list[int] = field(hash=False)
    rally: int | None = None
    side: str | None = None
    athlete: int | None = None
    recording: str | None = None


def without_stretches(
    segments: Sequence[Segment], stretches: Sequence[tuple[float, float]], *, mark: bool
) -> list[Segment]:
    """Take long damaged stretches out of the segments. With `mark`, they become unknown ones."""
    kept = list(segments)
    for start_s, end_s in ((round(a, 3), round(b, 3)) for a, b in stretches):
        if end_s - start_s >= SHORTEST_HOLE_S and kept:
            hole = [Segment(kept[0].path, start_s, end_s, None, 0.0)] * mark
            before = [replace(s, end_s=min(s.end_s, start_s)) for s in kept if s.start_s < start_s]
            after = [replace(s, start_s=max(s.start_s, end_s)) for s in kept if s.end_s > end_s]
            kept = [*before, *hole, *after]
    return kept
