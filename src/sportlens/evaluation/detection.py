"""Compares found segments with true ones, by temporal mAP and by MediaEval's measures."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from sportlens.core.arrays import Bools, Floats
from sportlens.data.samples import name_key
from sportlens.segments.segment import Segment

THRESHOLDS = np.arange(50, 100, 5) / 100


@dataclass(frozen=True)
class TimelineScores:
    """The result of `evaluate_timeline`. All but the two counts run from 0 to 1.

    Attributes:
        true_segments: The number of labelled spans.
        found_segments: The number of labelled segments in the timelines.
        temporal_map: ActivityNet's mean average precision, over IoU 0.50 to 0.95.
        temporal_map_50: The same at IoU 0.50 alone.
        global_iou: The time marked in both over the time marked in either, whatever the class.
        labelled_iou: The same, where the class must agree too.
        mediaeval_map_2021: The mAP as MediaEval's scorer of 2021 computes it.
        mediaeval_map_2022: The mAP as its scorer of 2022 computes it.

    Example:
        print(sportlens.evaluate_timeline("model", "rallies.csv").global_iou)
    """

    true_segments: int
    found_segments: int
    temporal_map: float
    temporal_map_50: float
    global_iou: float
    labelled_iou: float
    mediaeval_map_2021: float
    mediaeval_map_2022: float


def score_segments(truth: Sequence[Segment], found: Sequence[Segment]) -> TimelineScores:
    """Score found segments against true ones, of which at least one needs a label.

    Segments with no label are ignored.
    """
    truth, found = ([s for s in part if s.label] for part in (truth, found))
    true_classes, found_classes = (_grouped(part, _class) for part in (truth, found))
    by_class = [
        _average_precision(own, sorted(found_classes[name], key=lambda s: -s.score))
        for name, own in true_classes.items()
    ]
    hits = _matches(truth, found).sum(axis=0)
    precisions, recalls = hits / max(len(found), 1), hits / len(truth)
    order = np.lexsort((precisions, recalls))
    either = _covered([*truth, *found])

    def shared(true: Sequence[Segment], own: Sequence[Segment]) -> float:
        return _covered(true) + _covered(own) - _covered([*true, *own])

    agreed = sum(shared(own, found_classes[name]) for name, own in true_classes.items())
    return TimelineScores(
        true_segments=len(truth),
        found_segments=len(found),
        temporal_map=float(np.mean(by_class)),
        temporal_map_50=float(np.mean(by_class, axis=0)[0]),
        global_iou=shared(truth, found) / either,
        labelled_iou=agreed / either,
        mediaeval_map_2021=float(_area(precisions[order], recalls[order])),
        mediaeval_map_2022=float((precisions * recalls).mean()),
    )


def _class(segment: Segment) -> str:
    return name_key(segment.label or "")


def _grouped(
    segments: Sequence[Segment], key: Callable[[Segment], Hashable]
) -> defaultdict[Hashable, list[Segment]]:
    groups = defaultdict(list)
    for segment in segments:
        groups[key(segment)].append(segment)
    return groups


def _covered(segments: Sequence[Segment]) -> float:
    total = 0.0
    for own in _grouped(segments, lambda s: s.path).values():
        reached = 0.0
        for segment in sorted(own, key=lambda s: s.start_s):
            total += max(segment.end_s - max(segment.start_s, reached), 0)
            reached = max(reached, segment.end_s)
    return total


def _matches(truth: Sequence[Segment], found: Sequence[Segment]) -> Bools:
    """Tell for each found segment and IoU threshold whether it matches a true segment.

    The found segments take turns, and each takes the free true segment that it overlaps most.
    """
    videos = _grouped(truth, lambda s: s.path)
    spans = {path: np.array([(s.start_s, s.end_s) for s in own]).T for path, own in videos.items()}
    free = {path: np.ones((len(THRESHOLDS), len(own)), bool) for path, own in videos.items()}
    hits = np.zeros((len(found), len(THRESHOLDS)), bool)
    for row, s in enumerate(found):
        if s.path in spans:
            starts, ends = spans[s.path]
            both = np.minimum(ends, s.end_s) - np.maximum(starts, s.start_s)
            overlaps = free[s.path] * (both / (ends - starts + s.end_s - s.start_s - both.clip(0)))
            hits[row] = overlaps.max(axis=1) >= THRESHOLDS - 1e-9
            free[s.path][hits[row], overlaps.argmax(axis=1)[hits[row]]] = False
    return hits


def _average_precision(truth: Sequence[Segment], ranked: Sequence[Segment]) -> Floats:
    hits = _matches(truth, ranked).cumsum(axis=0)
    return _area(hits / np.arange(1, len(ranked) + 1)[:, None], hits / len(truth))


def _area(precisions: Floats, recalls: Floats) -> Floats:
    """Return the area under the interpolated precision-recall curve."""
    raised = np.maximum.accumulate(precisions[::-1], axis=0)[::-1]
    area: Floats = (raised * np.diff(recalls, axis=0, prepend=0)).sum(axis=0)
    return area
