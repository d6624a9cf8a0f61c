"""Turns tagged videos into stretches of tracks that a spotter can learn from."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from sportlens.athletes.record import Record
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track
from sportlens.data.moments import middle_s
from sportlens.data.samples import Sample
from sportlens.spotting.places import Moment

FOLDS = 3
LONGEST_STEPS = 120 * RATE  # A longer stretch is cut into excerpts, so that time grows in step.
MARGIN_STEPS = 8 * RATE


@dataclass(eq=False)
class TaggedAction:
    """One labelled sample, and who is taken to have acted."""

    sample: Sample
    candidates: list[Moment]
    """The tag's moment in each track that is there."""
    actor: Moment | None = None
    weight: float = 1
    """How often a window of training is put on it, beside other tags."""

    @property
    def step(self) -> float:
        return middle_s(self.sample) * RATE


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A stretch of one video in which every action has a tag."""

    path: Path
    record: Record
    """It has the stretch, and a margin around it."""
    first: float
    end: float
    tags: list[TaggedAction]
    unsure: list[Sample] = field(default_factory=list)
    """Something happens at these, but they teach nothing."""
    weight: float = 1
    """How often it is trained on, beside other excerpts of its size."""

    @property
    def tracks(self) -> list[Track]:
        return self.record.tracks


def excerpts_of(
    path: Path,
    samples: Sequence[Sample],
    unsure: Sequence[Sample],
    record: Record,
    stretches: Sequence[tuple[float, float]],
) -> list[Excerpt]:
    """All of `samples` and `unsure` are of that video. A stretch may have no tag."""
    excerpts, in_order = [], sorted(samples, key=middle_s)
    for start_s, end_s in stretches:
        count = math.ceil((end_s - start_s) * RATE / LONGEST_STEPS)
        for first, end in pairwise(np.linspace(start_s * RATE, end_s * RATE, count + 1).tolist()):
            own = record.between(int(first) - MARGIN_STEPS, int(end) + MARGIN_STEPS)
            near = [s for s in (*in_order, *unsure) if own.first <= middle_s(s) * RATE <= own.end]
            is_last = end >= end_s * RATE - 1e-6
            inside = {
                id(s)
                for s in in_order
                if first <= (step := middle_s(s) * RATE)
                and (step < end or (is_last and step <= end))
            }
            tags = [_tag(sample, own) for sample in near if id(sample) in inside]
            others = [sample for sample in near if id(sample) not in inside]
            excerpts.append(Excerpt(path, own, first, end, tags, others))
    return excerpts


def _tag(sample: Sample, record: Record) -> TaggedAction:
    step = middle_s(sample) * RATE
    return TaggedAction(sample, [Moment(step, track) for track in record.tracks_near(step)])


def in_folds(excerpts: list[Excerpt]) -> tuple[list[list[Excerpt]], str]:
    """Share out whole groups, or else whole videos, or else parts of videos. Also say which.

    An excerpt with no tag is in no fold.
    """
    excerpts = [excerpt for excerpt in excerpts if excerpt.tags]
    groups = {excerpt: excerpt.tags[0].sample.group or excerpt.path for excerpt in excerpts}
    videos = {excerpt: excerpt.path for excerpt in excerpts}
    keys: dict[Excerpt, object]
    if len(set(groups.values())) >= 2 and any(isinstance(key, str) for key in groups.values()):
        keys, kind = dict(groups), "groups"
    elif len(set(videos.values())) >= FOLDS:
        keys, kind = dict(videos), "videos"
    else:
        keys, kind = {part: part for excerpt in excerpts for part in _parts(excerpt)}, "stretches"
    units = defaultdict(list)
    for excerpt, key in keys.items():
        units[key].append(excerpt)
    folds: list[list[Excerpt]] = [[] for _ in range(min(FOLDS, len(units)))]
    for unit in sorted(units.values(), key=lambda unit: -_tag_count(unit)):
        min(folds, key=_tag_count).extend(unit)
    return folds, kind


def _tag_count(excerpts: list[Excerpt]) -> int:
    return sum(len(excerpt.tags) for excerpt in excerpts)


def _parts(excerpt: Excerpt) -> list[Excerpt]:
    """Cut an excerpt half way between tags, into parts with equally many."""
    shares = [list(map(int, rows)) for rows in np.array_split(range(len(excerpt.tags)), FOLDS)]
    parts = [[excerpt.tags[row] for row in rows] for rows in shares if rows]
    cuts = [(before[-1].step + after[0].step) / 2 for before, after in pairwise(parts)]
    edges = pairwise([excerpt.first, *cuts, excerpt.end])
    return [
        replace(excerpt, first=first, end=end, tags=tags)
        for (first, end), tags in zip(edges, parts, strict=True)
    ]
