"""Notices the work that is lost when a spreadsheet saves its old rows over the newer ones."""

from collections.abc import Sequence

from sportlens.tagging.tags import Tag

MOVED_S = 0.5  # A new tag this near to one that has gone is that tag, at another time.
MOST_REPLACED = 2000

Loss = tuple[Tag | None, Tag]
"""What the table has in its place now, if anything, and the tag that is lost."""


def missing(tags: Sequence[Tag], among: Sequence[Tag]) -> list[Tag]:
    there = set(map(_key, among))
    return [tag for tag in tags if _key(tag) not in there]


def losses(before: Sequence[Tag], now: Sequence[Tag], replaced: Sequence[Tag]) -> list[Loss]:
    """List the tags that an edit from outside has removed, or turned back into a `replaced` one.

    Any other change of a tag is taken as meant.
    """
    new: dict[tuple[str, int], list[Tag]] = {}
    for tag in missing(now, before):
        new.setdefault((tag.video, int(tag.start)), []).append(tag)
    old, found = set(map(_key, replaced)), list[Loss]()
    for tag in missing(before, now):
        near = [t for step in (-1, 0, 1) for t in new.get((tag.video, int(tag.start) + step), ())]
        heir = min(near, key=lambda each: abs(each.start - tag.start), default=None)
        if heir and abs(heir.start - tag.start) <= MOVED_S:
            new[heir.video, int(heir.start)].remove(heir)
            found += [(heir, tag)] * (_key(heir) in old)
        else:
            found.append((None, tag))
    return found


def still_lost(lost: Sequence[Loss], now: Sequence[Tag]) -> list[Loss]:
    """Leave out the tags that are back, and those whose place has been edited again."""
    keys, places = set(map(_key, now)), {tag.place for tag in now}
    return [
        (heir, tag)
        for heir, tag in lost
        if (_key(heir) in keys if heir else tag.place not in places)
    ]


def _key(tag: Tag) -> tuple[object, ...]:
    return tag.place, tag.end, frozenset(tag.values.items())
