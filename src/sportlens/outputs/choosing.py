"""Chooses among segments, and merges the chosen ones into the passages of a reel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sportlens.core.errors import UsageError
from sportlens.core.messages import listed
from sportlens.core.options import several
from sportlens.data.samples import name_key
from sportlens.outputs.writers import caption, tags_of
from sportlens.segments.segment import MomentSegment, Segment

AROUND_MOMENT_S = 1.0  # the padding of moments in a reel, unless the user gives one
DEAD_TIME_S = 3.0  # A pause between actions that is longer than this is dead time.


@dataclass(frozen=True)
class Passage:
    """A span that goes into a reel or an editor's timeline. A photo is held for its length."""

    path: str
    start_s: float
    end_s: float
    name: str


def choose_segments(
    segments: Iterable[Segment], only: str | Sequence[str] = (), min_score: float = 0
) -> list[Segment]:
    """Keep the segments that have some labels or tags, and a high enough score.

    Args:
        segments: What `timeline` gave.
        only: Each text lists labels or tags' values with commas, of which a segment must have one.
            With several texts, it must fit them all. `TAG=VALUE` names the tag too.
        min_score: The lowest score to keep. Above zero, unknown segments are left out.

    Example:
        smashes = sportlens.choose_segments(hits, only=["smash,drop", "near"], min_score=0.6)
    """
    check_score(min_score)
    wanted = [set(_names_in(text)) for text in several(only)]

    def is_kept(segment: Segment) -> bool:
        own = _names({"label": [segment.label or "unknown"]} | _listed(tags_of(segment)))
        is_sure = not min_score or (bool(segment.label) and segment.score >= min_score)
        return is_sure and all(own & names for names in wanted)

    return list(filter(is_kept, segments))


def whole_rallies(chosen: Sequence[Segment], among: Sequence[Segment]) -> list[Segment]:
    """Give all the labelled segments of each rally that has a chosen one."""
    wanted, kept = set(map(id, chosen)), set[int]()
    rallies: list[list[Segment]] = []
    reached = "", 0.0
    for s in sorted((s for s in among if s.label), key=lambda s: (s.path, s.start_s)):
        if s.path != reached[0] or s.start_s - reached[1] > DEAD_TIME_S:
            rallies.append([])
            reached = s.path, 0.0
        rallies[-1].append(s)
        reached = s.path, max(reached[1], s.end_s)
    for rally in rallies:
        if not wanted.isdisjoint(map(id, rally)):
            kept.update(map(id, rally))
    return [segment for segment in among if id(segment) in kept]


def check_score(min_score: float) -> None:
    if not 0 <= min_score <= 1:
        raise UsageError("--min-score must be from 0 to 1")


def check_only(only: Sequence[str], values: dict[str, list[str]]) -> None:
    """Refuse a name that the model can never give. `values` has those of the label and each tag."""
    known = _names(values) | {"unknown"}
    if wrong := [name for text in only for name in _names_in(text) if name not in known]:
        there = listed([value for own in values.values() for value in own], 30)
        raise UsageError(f"--only {wrong[0]}: the model has no such label or tag. It has {there}.")


def check_pad(pad_s: float | None) -> None:
    if pad_s is not None and not 0 <= pad_s <= 3600:
        raise UsageError("--pad must be from 0 to 3600 seconds")


def passages(
    segments: Iterable[Segment], pad_s: float | None, *, no_dead_time: bool = False
) -> list[Passage]:
    """Pad the labelled segments, and merge those that then overlap.

    A merged passage takes the place of its first segment, so a ranking keeps its order. Its end
    may lie past the video's.
    """
    check_pad(pad_s)
    ranked = [(s.path, s.start_s, rank, s) for rank, s in enumerate(segments) if s.label]
    merged: list[tuple[int, Passage]] = []
    reached_s = 0.0
    for path, _, rank, s in sorted(ranked, key=lambda row: row[:3]):
        own_s = AROUND_MOMENT_S * isinstance(s, MomentSegment) if pad_s is None else pad_s
        new = Passage(path, max(s.start_s - own_s, 0), s.end_s + own_s, caption(s))
        last = merged[-1][1] if merged and merged[-1][1].path == path else None
        is_in_play = no_dead_time and s.start_s - reached_s <= DEAD_TIME_S
        if last and (new.start_s < last.end_s or is_in_play):
            name = last.name if last.name == new.name else f"{last.name.partition(' +')[0]} +"
            joined = replace(last, end_s=max(last.end_s, new.end_s), name=name)
            merged[-1], reached_s = (min(merged[-1][0], rank), joined), max(reached_s, s.end_s)
        else:
            merged.append((rank, new))
            reached_s = s.end_s
    return [passage for _, passage in sorted(merged, key=lambda pair: pair[0])]


def _names_in(text: str) -> list[str]:
    parts = (part.split("=") for part in text.split(",") if part.strip())
    return ["=".join(map(name_key, part)) for part in parts]


def _listed(tags: dict[str, str]) -> dict[str, list[str]]:
    return {name: [value] for name, value in tags.items()}


def _names(values: dict[str, list[str]]) -> set[str]:
    pairs = [(name_key(tag), name_key(value)) for tag, own in values.items() for value in own]
    return {name for tag, value in pairs for name in (value, f"{tag}={value}")}
