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
LONGEST_STEPS = 120 * RATE  # A longer stretch is cut into lessons, so that time grows in step.
MARGIN_STEPS = 8 * RATE


@dataclass(eq=False)
class Tag:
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
class Lesson:
    """A stretch of one video in which every action has a tag."""

    path: Path
    record: Record
    """It has the stretch, and a margin around it."""
    first: float
    end: float
    tags: list[Tag]
    unsure: list[Sample] = field(default_factory=list)
    """Something happens at these, but they teach nothing."""
    weight: float = 1
    """How often it is trained on, beside other lessons of its size."""

    @property
    def tracks(self) -> list[Track]:
        return self.record.tracks


def lessons_of(
    path: Path,
    samples: Sequence[Sample],
    unsure: Sequence[Sample],
    record: Record,
    stretches: Sequence[tuple[float, float]],
) -> list[Lesson]:
    """All of `samples` and `unsure` are of that video. A stretch may have no tag."""
    lessons, in_order = [], sorted(samples, key=middle_s)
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
            lessons.append(Lesson(path, own, first, end, tags, others))
    return lessons


def _tag(sample: Sample, record: Record) -> Tag:
    step = middle_s(sample) * RATE
    return Tag(sample, [Moment(step, track) for track in record.tracks_near(step)])


def in_folds(lessons: list[Lesson]) -> tuple[list[list[Lesson]], str]:
    """Share out whole groups, or else whole videos, or else parts of videos. Also say which.

    A lesson with no tag is in no fold.
    """
    lessons = [lesson for lesson in lessons if lesson.tags]
    groups = {lesson: lesson.tags[0].sample.group or lesson.path for lesson in lessons}
    videos = {lesson: lesson.path for lesson in lessons}
    keys: dict[Lesson, object]
    if len(set(groups.values())) >= 2 and any(isinstance(key, str) for key in groups.values()):
        keys, kind = dict(groups), "groups"
    elif len(set(videos.values())) >= FOLDS:
        keys, kind = dict(videos), "videos"
    else:
        keys, kind = {part: part for lesson in lessons for part in _parts(lesson)}, "stretches"
    units = defaultdict(list)
    for lesson, key in keys.items():
        units[key].append(lesson)
    folds: list[list[Lesson]] = [[] for _ in range(min(FOLDS, len(units)))]
    for unit in sorted(units.values(), key=lambda unit: -_tag_count(unit)):
        min(folds, key=_tag_count).extend(unit)
    return folds, kind


def _tag_count(lessons: list[Lesson]) -> int:
    return sum(len(lesson.tags) for lesson in lessons)


def _parts(lesson: Lesson) -> list[Lesson]:
    """Cut a lesson half way between tags, into parts with equally many."""
    shares = [list(map(int, rows)) for rows in np.array_split(range(len(lesson.tags)), FOLDS)]
    parts = [[lesson.tags[row] for row in rows] for rows in shares if rows]
    cuts = [(before[-1].step + after[0].step) / 2 for before, after in pairwise(parts)]
    edges = pairwise([lesson.first, *cuts, lesson.end])
    return [
        replace(lesson, first=first, end=end, tags=tags)
        for (first, end), tags in zip(edges, parts, strict=True)
    ]
