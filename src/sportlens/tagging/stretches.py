"""Works out where the user has been through a video, and which proposals are still open."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise

from sportlens.athletes.rallies import RALLY_GAP_S
from sportlens.data.moments import EDGE_S, LONGEST_PAUSE_S
from sportlens.tagging.tags import Stretch, Tag

SAME_S = 0.25  # A proposal this near to a tag is that tag.
PLAYED_SHARE = 0.9


def merged(stretches: Iterable[Stretch]) -> list[Stretch]:
    result: list[Stretch] = []
    for start_s, end_s in sorted(stretches):
        if result and start_s <= result[-1][1]:
            result[-1] = result[-1][0], max(result[-1][1], end_s)
        else:
            result.append((start_s, end_s))
    return result


def been_through(
    tags: Sequence[Tag], rejected: Sequence[Tag], played: Sequence[Stretch], duration_s: float
) -> list[Stretch]:
    """Give the stretches of one video in which a time with no tag means that nothing happened.

    Watching alone does not count, nor does a pause between two tags that was skipped.
    """
    found = [
        (max(t.start - EDGE_S, 0), min(t.until + EDGE_S, duration_s)) for t in (*tags, *rejected)
    ]
    edges = [(0.0, 0.0), *sorted((tag.start, tag.until) for tag in tags), (duration_s, duration_s)]
    for (_, start_s), (end_s, _) in pairwise(edges) if tags else ():
        pause_s = end_s - start_s
        if 0 < pause_s <= RALLY_GAP_S or (
            0 < pause_s <= LONGEST_PAUSE_S and _covered(played, start_s, end_s) >= PLAYED_SHARE
        ):
            found.append((start_s, end_s))
    return merged(found)


def still_open(proposals: Sequence[Tag], decided: Sequence[Tag]) -> list[Tag]:
    """Leave out one video's proposals at which there is a tag, or which have been rejected."""
    taken = merged(
        (t.start - SAME_S, t.start + SAME_S) if t.end is None else (t.start, t.end) for t in decided
    )
    return [p for p in proposals if _covered(taken, p.start, p.until + 1e-6) <= 0.5]


def _covered(stretches: Sequence[Stretch], start_s: float, end_s: float) -> float:
    """Give the share of a span that lies within some sorted stretches, which do not overlap."""
    first = bisect_right(stretches, start_s, key=lambda each: each[1])
    near = stretches[first : bisect_left(stretches, end_s, key=lambda each: each[0])]
    return sum(min(b, end_s) - max(a, start_s) for a, b in near) / (end_s - start_s)
