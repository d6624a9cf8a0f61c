"""Works out which of a model's proposals are still open."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from sportlens.data.moments import joined_spans
from sportlens.tagging.tags import Tag

SAME_S = 0.25  # A proposal this near to a tag may be that tag.
SAME_SHARE = 0.5  # So is a span of which more than this lies within tags.


def by_video(tags: Iterable[Tag]) -> dict[str, list[Tag]]:
    groups: dict[str, list[Tag]] = {}
    for tag in tags:
        groups.setdefault(tag.video, []).append(tag)
    return groups


def covered(proposals: Iterable[Tag], decided: Iterable[Tag]) -> set[str]:
    """Give the ids of the proposals at which one of `decided` lies.

    A moment covers only the nearest, since two actions may be one frame apart.
    """
    videos, ids = by_video(sorted(decided, key=lambda tag: tag.start)), set[str]()
    for video, own in by_video(proposals).items():
        if others := videos.get(video):
            ids |= (_nearest_moments if others[0].end is None else _covered_spans)(own, others)
    return ids


def _nearest_moments(proposals: Sequence[Tag], decided: Sequence[Tag]) -> set[str]:
    starts = [tag.start for tag in decided]
    pairs = sorted(
        (abs(starts[number] - each.start), number, each.id)
        for each in proposals
        for number in range(
            bisect_left(starts, each.start - SAME_S), bisect_right(starts, each.start + SAME_S)
        )
    )
    ids, used = set[str](), set[int]()
    for _, number, id in pairs:
        if id not in ids and number not in used:
            ids.add(id)
            used.add(number)
    return ids


def _covered_spans(proposals: Sequence[Tag], decided: Sequence[Tag]) -> set[str]:
    taken = joined_spans(((tag.start, tag.until) for tag in decided), 0)

    def share(span: Tag) -> float:
        first = bisect_right(taken, span.start, key=lambda each: each[1])
        near = taken[first : bisect_left(taken, span.until, key=lambda each: each[0])]
        shared_s = sum(min(b, span.until) - max(a, span.start) for a, b in near)
        return shared_s / max(span.until - span.start, 1e-6)

    return {each.id for each in proposals if share(each) > SAME_SHARE}
