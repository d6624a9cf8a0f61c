"""Merges or refuses labels that are about the same item, or the same stretch of a video."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from sportlens.core.messages import counted, listed, log
from sportlens.data.moments import holds_moments, merged, repeated_moments, rival_answers
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.samples import PLAYER, Sample, are_other_players, class_names, name_key

SHARE = 0.5  # neighbouring actions may share up to this much of the shorter one
LONGER = 3  # a tag this many times as long as another covers it, and does not contradict it
MOST_STACKED = 500
PICK = "Name the actions with --only-labels, or the other rows with --skip-labels."

Event = list[int]
"""An event lists the indices of the samples that are about one thing, in the file's order."""
Covers = dict[tuple[str, str], tuple[Sample, Sample]]
"""This maps each pair of labels, where the first lies over the second, to an example."""

SAME_TIME_ADVICE = "If they are two actions, give their times with decimals, or a player column. "


def one_label_each(file: LabelFile, samples: list[Sample], *, check: bool) -> list[Sample]:
    """Merge the samples that agree, and raise or settle those that do not.

    Without `check`, those that disagree stay in, and are listed in `file.disputed`.
    """
    if not holds_moments(samples):
        events = _events(file, samples)
    else:  # an audit finds the repeated moments itself
        events = list(repeated_moments(samples)) if check else []
    disputes = [e for e in events if len({name_key(samples[row].label) for row in e}) > 1]
    if check and disputes and not file.options.several_labels:
        _refuse_parallel_rows(file, samples, disputes)
    changed: dict[int, list[Sample]] = {}
    merges = 0
    for event in events:
        same = [samples[row] for row in event]
        rivals = rival_answers(same)
        is_exact = len({(sample.start_s, sample.end_s) for sample in same}) == 1
        if not check and (rivals or is_exact):
            is_copy = is_exact and len({name_key(s.label) for s in same}) > bool(rivals)
            file.disputed += [] if is_copy else [same]
            continue
        changed |= {row: [] for row in event}
        advice = "" if same[0].time_s is None else SAME_TIME_ADVICE
        if not rivals or file.keeps_first(file.places_of(same), rivals, advice):
            first = merged(same)
            changed[event[0]] += {s.split: replace(first, split=s.split) for s in same}.values()
            merges += not rivals and not is_exact
        else:
            file.left_out += [sample for sample in same if sample.is_timed]
    if merges:
        log.info(
            "%s: merged overlapping tags of one label in %s", file.path, counted(merges, "place")
        )
    if not changed:
        return samples
    return [kept for row, sample in enumerate(samples) for kept in changed.get(row, (sample,))]


def _events(file: LabelFile, samples: list[Sample]) -> list[Event]:
    """Return the events that have several samples."""
    first_rows: dict[tuple[str, ...], int] = {}
    repeated: dict[int, Event] = {}
    for row, sample in enumerate(samples):
        if (first := first_rows.setdefault(sample.path.parts, row)) != row:
            repeated.setdefault(first, [first]).append(row)
    events: list[Event] = []
    covers: Covers = {}
    for rows in repeated.values():
        same_span = defaultdict(list)
        for row in rows:
            same_span[_span_and_player(samples[row])].append(row)
        found: Iterable[Event] = same_span.values()
        if not file.options.keep_overlaps:
            found = list(_joined(file, samples, same_span, covers))
        events += (event for event in found if event[1:])
    if covers:
        upper, lower = (class_names(pair[side] for pair in covers) for side in (0, 1))
        raise file.error(
            file.places_of(next(iter(covers.values()))),
            f"the rows of {listed(upper)} lie over those of "
            f"{listed([label for label in lower if label not in upper] or lower)}, as rows for "
            f"periods, possession or players lie over actions. {_advice(samples)}",
        )
    return events


def _span(sample: Sample) -> tuple[float, float]:
    return sample.start_s or 0, math.inf if sample.end_s is None else sample.end_s


def _span_and_player(sample: Sample) -> tuple[float, float, str]:
    return *_span(sample), sample.tags.get(PLAYER, "") if sample.is_timed else ""


def _joined(
    file: LabelFile,
    samples: list[Sample],
    same_span: dict[tuple[float, float, str], Event],
    covers: Covers,
) -> Iterator[Event]:
    """Join one video's spans that mostly overlap. Those that lie over others go into `covers`."""
    running: list[tuple[float, float, Sample, Event | None]] = []
    events: list[Event] = []
    in_order = sorted(same_span.items(), key=lambda item: (item[0][0], -item[0][1]))
    for (start, end, player), rows in in_order:
        running = [each for each in running if each[1] > start]
        if len(running) > MOST_STACKED:
            raise file.error("", f"over {MOST_STACKED} tags lie at {start:g} s. {PICK}")
        home, sample = None, samples[rows[0]]
        for other_start, other_end, other, event in running:
            shorter, longer = sorted((end - start, other_end - other_start))
            if shorter <= 0 or min(end, other_end) - start <= SHARE * shorter + 1e-6:
                continue
            members = (other, *(samples[row] for row in event or ())) if player else ()
            if any(are_other_players(sample, member) for member in members):
                continue
            if name_key(other.label) == name_key(sample.label):
                home = home or (event if other.split == sample.split else None)
            elif longer < LONGER * shorter:
                home = home or event
            else:
                pair = (other, sample) if end - start == shorter else (sample, other)
                covers.setdefault((pair[0].label, pair[1].label), pair)
        if home:
            home += rows
        else:
            events.append(list(rows))
        # Only an event's first span draws others in, so that no chain of neighbours forms one.
        running.append((start, end, sample, None if home else events[-1]))
    for event in events:
        if not event[1:] or _share_a_moment([samples[row] for row in event]):
            yield sorted(event)
            continue
        # The first span reaches over several that are apart.
        upper, *lower = (samples[row] for row in event)
        for sample in lower:
            if name_key(sample.label) != name_key(upper.label):
                covers.setdefault((upper.label, sample.label), (upper, sample))
        yield from (same_span[key] for key in set(map(_span_and_player, (upper, *lower))))


def _share_a_moment(samples: list[Sample]) -> bool:
    starts, ends = zip(*map(_span, samples), strict=True)
    return bool(max(starts) < min(ends))


def _refuse_parallel_rows(file: LabelFile, samples: list[Sample], disputes: list[Event]) -> None:
    """Refuse a file in which most spans have a label from each of two sets, such as players."""
    timed = [event for event in disputes if samples[event[0]].is_timed]
    if len(timed) < 2 or 2 * sum(map(len, timed)) <= len(samples):
        return
    firsts = class_names(samples[event[0]].label for event in timed)
    others = class_names(samples[row].label for event in timed for row in event[1:])
    if set(map(name_key, firsts)).isdisjoint(map(name_key, others)):
        raise file.error(
            file.places_of([samples[row] for row in timed[0]]),
            f"the rows of {listed(firsts)} have the same times as those of {listed(others)}, as "
            f"rows for players have. {_advice(samples)}",
        )


def _advice(samples: Sequence[Sample]) -> str:
    return f"Its labels are: {listed(class_names(s.label for s in samples), 40)}. {PICK}"
