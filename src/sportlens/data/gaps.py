"""Takes examples in which nothing happens from between the labelled spans of a video."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from sportlens.data.moments import middle_s
from sportlens.data.readers.missing_media import video_length
from sportlens.data.samples import Sample, by_path

NO_ACTION = "(no action)"
EDGE = 0.25  # a gap's window may reach this share of its length into an action
LEAST_GAPS = 4


def gap_samples(samples: Sequence[Sample]) -> list[Sample]:
    """Return evenly chosen gaps, each as long as a typical training span.

    There are at most as many as there are training spans, or 20 if that is more.
    """
    videos = by_path((*samples, *getattr(samples, "left_out", ())))
    timed = [s for s in samples if s.split == "train" and s.end_s is not None]
    if not timed:
        return []
    length_s = median((s.end_s or 0) - (s.start_s or 0) for s in timed)
    gaps = [
        g
        for path in dict.fromkeys(s.path for s in timed)
        for g in _gaps_in_video(videos[path], length_s)
    ]
    through = getattr(samples, "stretches", {})
    gaps = [
        gap
        for gap in gaps
        if any(a <= middle_s(gap) <= b for a, b in through.get(gap.path, [(0, np.inf)]))
    ]
    for path in sorted(through.keys() - {sample.path for sample in samples}):
        gaps += [Sample(path, NO_ACTION, start_s=a, end_s=b) for a, b in through[path]]
    count = min(len(gaps), max(len(timed), 20))
    chosen = np.linspace(0, len(gaps) - 1, count).round().astype(int)
    return [gaps[index] for index in chosen] if count >= LEAST_GAPS else []


def _gaps_in_video(labelled: list[Sample], length_s: float) -> list[Sample]:
    if (duration_s := video_length(labelled[0].path)) is None:  # `scan` reports it later
        return []
    gaps: list[Sample] = []
    free_s, before = 0.0, None
    for after in [*sorted(labelled, key=lambda sample: sample.start_s or 0), None]:
        until_s = (after.start_s or 0) if after else duration_s
        sides = [sample for sample in (before, after) if sample]
        if until_s - free_s >= (1 - EDGE) * length_s and all(s.split == "train" for s in sides):
            first_s = max(free_s - EDGE * length_s, 0)
            last_s = min(until_s + EDGE * length_s, duration_s) - length_s
            count = round((last_s - first_s) / length_s) + 1 if last_s >= first_s else 0
            for start_s in np.linspace(first_s, last_s, count).round(3).tolist():
                span = {"start_s": start_s, "end_s": start_s + length_s}
                gaps.append(replace(sides[0], label=NO_ACTION, tags={}, **span))
        if after:
            free_s, before = max(free_s, after.end_s or duration_s), after
    return gaps
