"""Finds the samples that are about one moment, and tells whether they agree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sportlens.data.samples import PLAYER, Sample, class_names, name_key

SAME_MOMENT_S = 0.05
SAME_FRAME_S = 0.008  # Moments of different classes may lie as little as a frame apart.
LONGEST_PAUSE_S = 30.0  # between two tags; a longer stretch may have been skipped
LONGEST_END_S = 4.5  # before a video's first tag, or after its last
EDGE_S = 0.35  # beside a stretch that was skipped, the next action may come this soon


def holds_moments(samples: Sequence[Sample]) -> bool:
    return any(sample.time_s is not None for sample in samples)


def repeated_moments(samples: Sequence[Sample]) -> Iterator[list[int]]:
    """Yield the indices of each set of samples that are about one athlete's one moment."""
    videos: dict[Path, list[tuple[float, int]]] = defaultdict(list)
    for row, sample in enumerate(samples):
        if sample.time_s is not None:
            videos[sample.path].append((sample.time_s, row))
    for moments in videos.values():
        events: list[list[int]] = []
        # Each player's latest event, with its time. An event that names no player is under "".
        latest: dict[str, tuple[float, list[int]]] = {}
        last_player = ""
        for time_s, row in sorted(moments):
            player = name_key(samples[row].tags.get(PLAYER, ""))
            for owner in (player, "" if player else last_player):
                first_s, event = latest.get(owner, (-1, [row]))
                is_same_class = name_key(samples[event[0]].label) == name_key(samples[row].label)
                reach_s = SAME_MOMENT_S if is_same_class else SAME_FRAME_S
                if owner in latest and time_s - first_s <= reach_s + 1e-9:
                    latest[owner][1].append(row)
                    latest[player or owner] = latest.pop(owner)
                    break
            else:
                events.append([row])
                latest[player] = time_s, events[-1]
            last_player = player or last_player
        yield from (sorted(event) for event in events if event[1:])


def rival_answers(samples: Sequence[Sample]) -> list[str]:
    """Return the labels, or else one tag's values, that samples of one item disagree about."""
    if class_names(sample.label for sample in samples)[1:]:
        return list(dict.fromkeys(sample.label for sample in samples))
    for name in dict.fromkeys(name for sample in samples for name in sample.tags):
        if (values := class_names(s.tags[name] for s in samples if name in s.tags))[1:]:
            return [f"{name} {value}" for value in values]
    return []


def merged(samples: Sequence[Sample]) -> Sample:
    """Return the first sample. If the others agree with it, they fill in the tags that it lacks."""
    if rival_answers(samples):
        return samples[0]
    return replace(samples[0], tags={k: v for s in reversed(samples) for k, v in s.tags.items()})


def middle_s(sample: Sample) -> float:
    """Give a moment's time, or the middle of a span."""
    return sum(_extent(sample)) / 2


def tagged_stretches(
    samples: Sequence[Sample], duration_s: float, rejected: Sequence[Sample] = ()
) -> list[tuple[float, float]]:
    """Give the stretches of one video that its tagger has been through.

    Only there does a time with no tag mean that nothing happened. A long untagged start, end or
    middle may simply have been skipped, so of those only the edges count. So does the time around
    each `rejected` proposal, at which the tagger has said that nothing happened.
    """
    found = [
        (
            0 if start_s <= LONGEST_END_S else start_s - EDGE_S,
            duration_s if duration_s - end_s <= LONGEST_END_S else end_s + EDGE_S,
        )
        for start_s, end_s in joined_spans(map(_extent, samples), LONGEST_PAUSE_S)
    ]
    found += [(max(a - EDGE_S, 0), min(b + EDGE_S, duration_s)) for a, b in map(_extent, rejected)]
    return joined_spans(found, 0)


def _extent(sample: Sample) -> tuple[float, float]:
    if sample.time_s is not None:
        return sample.time_s, sample.time_s
    return sample.start_s or 0, sample.end_s or 0


def joined_spans(spans: Iterable[tuple[float, float]], pause_s: float) -> list[tuple[float, float]]:
    """Join the spans that are at most `pause_s` apart."""
    joined: list[tuple[float, float]] = []
    for start_s, end_s in sorted(spans):
        if joined and start_s - joined[-1][1] <= pause_s:
            joined[-1] = joined[-1][0], max(joined[-1][1], end_s)
        else:
            joined.append((start_s, end_s))
    return joined
