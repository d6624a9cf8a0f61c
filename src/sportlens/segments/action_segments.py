"""Finds the actions in an untrimmed video, by sliding a clip model's window over it."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.core.parallel import batched, in_order
from sportlens.core.progress import Advance
from sportlens.data.readers.mediaeval import NEGATIVE
from sportlens.data.samples import name_key
from sportlens.media.clips import Source, part_of, source_path
from sportlens.model.classifier import Classifier
from sportlens.segments.segment import Segment

STRIDE = 0.5  # windows start this share of a typical training clip apart
SURE = 4.0  # margins of logits are clipped to this, so that a large one cannot push a boundary


def find_actions(
    model: Classifier, video: Source, start_s: float, end_s: float, advance: Advance
) -> list[Segment]:
    typical_s, longest_s = model.parts.description.clip_seconds or (1, 1)
    length_s, path = min(typical_s, end_s - start_s), source_path(video) or ""
    count = round((end_s - start_s - length_s) / (STRIDE * length_s)) + 1
    starts = np.linspace(start_s, max(end_s - length_s, start_s), count)
    idle = np.array([name_key(name) == name_key(NEGATIVE) for name in model.classes])
    margins, best, done = [], [], int(start_s)

    def encoded(batch: list[float]) -> tuple[list[float], Floats]:
        return batch, model.encode([part_of(video, start, start + length_s) for start in batch])

    for batch, features in in_order(encoded, batched(starts.tolist(), model.encoder.batch_size)):
        logits, rivals = model.parts.head.logits(features), model.parts.head.rival_logit(features)
        rivals = np.maximum(rivals, logits[:, idle].max(axis=1, initial=-np.inf))
        margin = (logits[:, ~idle].max(axis=1, initial=-1e9) - rivals).clip(-SURE, SURE)
        margins += np.where(model.parts.head.alike(features), margin, -abs(margin)).tolist()
        best += logits.argmax(axis=1).tolist()
        advance(int(batch[-1]) - done)
        done = int(batch[-1])
    advance(int(end_s) - done)

    middles = (starts + length_s / 2).tolist()
    edges = [start_s]
    for (left, right), (a, b) in zip(pairwise(middles), pairwise(margins), strict=True):
        edges.append(left + (right - left) * (a / (a - b) if a * b < 0 else 0.5))
    edges.append(end_s)
    spans = []
    for is_action, members in groupby(range(count), lambda index: margins[index] > 0):
        rows = list(members)
        if is_action:
            parts = _split_run(
                edges[rows[0] : rows[-1] + 2], best[rows[0] : rows[-1] + 1], longest_s
            )
            spans += [(round(a, 3), round(b, 3)) for a, b in parts if b - a > length_s / 4]
    # Each is scored again as a whole, and so exactly as `predict` would score it alone.
    answers = model.predict([part_of(video, *span) for span in spans])
    segments = [
        Segment(path, *span, answer.label, answer.score)
        for span, answer in zip(spans, answers, strict=True)
    ]
    return [s for s in segments if s.label and name_key(s.label) != name_key(NEGATIVE)]


def _split_run(
    edges: list[float], best: list[int], longest_s: float
) -> Iterator[tuple[float, float]]:
    """Split a run of windows where its class changes and stays so, and where it is too long."""
    cuts = [edges[0]]
    if edges[-1] - edges[0] > 1.5 * longest_s:
        for index in range(2, len(best) - 1):
            if best[index - 1] != best[index] == best[index + 1]:
                cuts.append(edges[index])
    for start_s, end_s in pairwise([*cuts, edges[-1]]):
        pieces = max(round((end_s - start_s) / longest_s - 0.25), 1)
        yield from pairwise(np.linspace(start_s, end_s, pieces + 1).tolist())
