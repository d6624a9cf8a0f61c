"""Finds the samples that are about one moment, and tells whether they agree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sportlens.data.samples import PLAYER, Sample, class_names, name_key

SAME_MOMENT_S = 0.05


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
                if owner in latest and time_s - latest[owner][0] <= SAME_MOMENT_S + 1e-9:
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
