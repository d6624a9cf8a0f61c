"""Chooses among segments, and merges the chosen ones into the passages of a reel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from sportlens.core.errors import UsageError
from sportlens.core.messages import listed
from sportlens.core.options import several
from sportlens.data.samples import SIDES, name_key
from sportlens.outputs.writers import caption, tags_of
from sportlens.segments.segment import MomentSegment, Segment

AROUND_MOMENT_S = 1.0  # the padding of moments in a reel, unless the user gives one
DEAD_TIME_S = 3.0  # Between segments that have no rally, a longer pause is dead time.
SPEEDS = (0.05, 4)  # the slowest and the fastest reel
SIDE = "side"
MOST_LISTED = 8  # of each tag's values, in an error


@dataclass(frozen=True)
class Passage:
    """A span that goes into a reel or an editor's timeline. A photo is held for its length."""

    path: str
    start_s: float
    end_s: float
    name: str
    moments: list[MomentSegment] = field(default_factory=list, compare=False)


def choose_segments(
    segments: Iterable[Segment], only: str | Sequence[str] = (), min_score: float = 0
) -> list[Segment]:
    """Keep the segments that have some labels or tags, and a high enough score.

    Args:
        segments: What `timeline` gave.
        only: Each text lists labels or tags' values with commas, of which a segment must have one.
            With several texts, it must fit them all. `TAG=VALUE` names the tag too, and
            `side=near` chooses by where the athlete stands.
        min_score: The lowest score to keep. Above zero, unknown segments are left out.

    Example:
        smashes = sportlens.choose_segments(hits, only=["smash,drop", "near"], min_score=0.6)
    """
    check_score(min_score)
    wanted = [set(_names_in(text)) for text in several(only)]

    def is_kept(segment: Segment) -> bool:
        own = _names({"label": [segment.label or "unknown"]} | _listed(tags_of(segment)))
        if isinstance(segment, MomentSegment) and segment.side and SIDE not in segment.tags:
            own.add(f"{SIDE}={segment.side}")
        is_sure = not min_score or (bool(segment.label) and segment.score >= min_score)
        return is_sure and all(own & names for names in wanted)

    return list(filter(is_kept, segments))


def whole_rallies(chosen: Sequence[Segment], among: Sequence[Segment]) -> list[Segment]:
    """Give all the labelled segments of each rally that has a chosen one."""
    wanted, kept = set(map(id, chosen)), set[int]()
    rallies: dict[object, list[Segment]] = {}
    latest: Segment | None = None  # It is the one that ends last so far.
    key: object = None
    for s in sorted((s for s in among if s.label), key=lambda s: (s.path, s.start_s)):
        if not (latest and _in_one_rally(latest, s)):
            key, latest = _rally_of(s) or id(s), s
        rallies.setdefault(key, []).append(s)
        latest = max(latest, s, key=lambda each: each.end_s)
    for rally in rallies.values():
        if not wanted.isdisjoint(map(id, rally)):
            kept.update(map(id, rally))
    return [segment for segment in among if id(segment) in kept]


def _rally_of(segment: Segment) -> tuple[str, int] | None:
    if isinstance(segment, MomentSegment) and segment.rally is not None:
        return segment.recording or segment.path, segment.rally
    return None


def _in_one_rally(earlier: Segment, later: Segment) -> bool:
    if earlier.path != later.path:
        return False
    if _rally_of(earlier) and _rally_of(later):
        return _rally_of(earlier) == _rally_of(later)
    return later.start_s - earlier.end_s <= DEAD_TIME_S


def check_speed(speed: float) -> None:
    if not SPEEDS[0] <= speed <= SPEEDS[1]:
        raise UsageError("--speed must be from {} to {}, such as 0.25".format(*SPEEDS))


def check_score(min_score: float) -> None:
    if not 0 <= min_score <= 1:
        raise UsageError("--min-score must be from 0 to 1")


def checked_only(
    only: Sequence[str], values: dict[str, list[str]], *, has_sides: bool
) -> list[str]:
    """Refuse a name that the model can never give. `values` has those of the label and each tag.

    A side's name stands for that side, unless the model has a label or a value of that name.
    """
    known = _names(values) | {"unknown"}
    sides = {side: f"{SIDE}={side}" for side in SIDES if has_sides}
    meant = [[n if n in known else sides.get(n, n) for n in _names_in(text)] for text in only]
    if wrong := [
        name for names in meant for name in names if name not in {*known, *sides.values()}
    ]:
        there = _hint(wrong[0], values if SIDE in values else values | {SIDE: list(sides)})
        raise UsageError(f"--only {wrong[0]}: the model has no such label or tag. {there}")
    return list(map(",".join, meant))


def _hint(wrong: str, values: dict[str, list[str]]) -> str:
    if near := get_close_matches(wrong, [value for own in values.values() for value in own], 1):
        return f"Did you mean {near[0]!r}?"
    kinds = (f"{name}: {listed(own, MOST_LISTED)}" for name, own in values.items() if own)
    return f"It has {'; '.join(kinds)}."


def check_pad(pad_s: float | None) -> None:
    if pad_s is not None and not 0 <= pad_s <= 3600:
        raise UsageError("--pad must be from 0 to 3600 seconds")


def passages(
    segments: Iterable[Segment],
    pad_s: float | None,
    *,
    no_dead_time: bool = False,
    by_player: bool = False,
) -> list[Passage]:
    """Pad the labelled segments, and merge those that then overlap.

    A merged passage takes the place of its first segment, so a ranking keeps its order. Its end
    may lie past the video's. With `by_player`, only one player's segments are merged.
    """
    check_pad(pad_s)

    def group_of(s: Segment) -> tuple[str, str]:
        if by_player and isinstance(s, MomentSegment):
            return s.path, s.player or s.side or ""
        return s.path, ""

    ranked = [(group_of(s), s.start_s, rank, s) for rank, s in enumerate(segments) if s.label]
    merged: list[tuple[int, Passage]] = []
    latest: Segment | None = None  # Of the last passage's segments, it is the one that ends last.
    for group, _, rank, s in sorted(ranked, key=lambda row: row[:3]):
        moments = [s] if isinstance(s, MomentSegment) else []
        own_s = AROUND_MOMENT_S * len(moments) if pad_s is None else pad_s
        new = Passage(s.path, max(s.start_s - own_s, 0), s.end_s + own_s, caption(s), moments)
        if (
            latest
            and group_of(latest) == group
            and (new.start_s < merged[-1][1].end_s or (no_dead_time and _in_one_rally(latest, s)))
        ):
            last_rank, last = merged[-1]
            name = last.name if last.name == new.name else f"{last.name.partition(' +')[0]} +"
            last.moments.extend(moments)
            joined = replace(last, end_s=max(last.end_s, new.end_s), name=name)
            merged[-1] = min(last_rank, rank), joined
            latest = max(latest, s, key=lambda each: each.end_s)
        else:
            merged.append((rank, new))
            latest = s
    return [passage for _, passage in sorted(merged, key=lambda pair: pair[0])]


def _names_in(text: str) -> list[str]:
    parts = (part.split("=") for part in text.split(",") if part.strip())
    return ["=".join(map(name_key, part)) for part in parts]


def _listed(tags: dict[str, str]) -> dict[str, list[str]]:
    return {name: [value] for name, value in tags.items()}


def _names(values: dict[str, list[str]]) -> set[str]:
    pairs = [(name_key(tag), name_key(value)) for tag, own in values.items() for value in own]
    return {name for tag, value in pairs for name in (value, f"{tag}={value}")}
