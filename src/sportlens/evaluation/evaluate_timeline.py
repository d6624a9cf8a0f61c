"""Scores timelines against labels that have a start and an end."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from sportlens.core.errors import DataError, UnreadableError
from sportlens.core.messages import counted, log
from sportlens.core.options import Split
from sportlens.data.dataset import DataSource, content_digest, read_samples
from sportlens.data.readers.label_file import LabelFile, Options
from sportlens.data.readers.mediaeval import NEGATIVE
from sportlens.data.readers.tables import read_entries
from sportlens.data.samples import Sample, name_key
from sportlens.evaluation.detection import TimelineScores, score_segments
from sportlens.evaluation.evaluate import all_seen_error, chosen_split
from sportlens.model.base import Model
from sportlens.model.folder import fingerprint
from sportlens.model.loading import ModelSource, as_model
from sportlens.segments.segment import Segment
from sportlens.segments.timeline import timelines


def evaluate_timeline(
    model: ModelSource | Iterable[Segment],
    data: DataSource,
    *,
    split: Split | None = None,
) -> TimelineScores:
    """Measure how well timelines match the labelled spans of whole videos.

    Args:
        model: A model or its folder, segments, or a CSV or JSON Lines file that `timeline` wrote.
        data: A label file or samples. Every label needs a start and an end.
        split: The split to score. The default is the first of test, val and train that exists.

    Example:
        print(sportlens.evaluate_timeline("model", "rallies.csv").temporal_map)
    """
    name, samples = read_samples(data)
    split = chosen_split(name, samples, split)
    own = [s for s in samples if s.split == split and name_key(s.label) != name_key(NEGATIVE)]
    if not own or any(sample.end_s is None for sample in own):
        raise DataError(
            f"{name}: scoring a timeline needs labels with a start and an end. Moments are scored "
            "by `evaluate`, with a model of moments."
        )
    truth = [Segment(str(s.path.resolve()), s.start_s or 0, s.end_s or 0, s.label, 1) for s in own]
    videos = dict.fromkeys(str(s.path.resolve()) for s in samples if s.split == split)
    if any(s.split != split and str(s.path.resolve()) in videos for s in samples):
        raise DataError(f"{name}: a timeline is scored on whole videos, and one is in two splits")
    if isinstance(model, str | os.PathLike) and Path(model).is_file():
        found = _read_timeline(Path(model))
    elif model is None or isinstance(model, Model | str | os.PathLike):
        model, found = as_model(model), []
        _check_unseen(name, model, samples, split)
        for result in timelines(list(videos), model, resume=False):
            if isinstance(result, UnreadableError):
                raise result
            found += result
    else:
        found = list(model)
    found = [replace(segment, path=str(Path(segment.path).resolve())) for segment in found]
    if others := {segment.path for segment in found} - videos.keys():
        if not any(segment.path in videos for segment in found):
            raise DataError(f"{name}: it has no labels for the timeline's video {min(others)}")
        log.warning(
            "Left out %s with no labels, such as %s", counted(len(others), "video"), min(others)
        )
    return score_segments(truth, [segment for segment in found if segment.path in videos])


def _check_unseen(name: str, model: Model, samples: list[Sample], split: Split) -> None:
    """Refuse spans that were all trained on. The model's own validation split only tuned it."""

    def seen(part: Split) -> Iterator[bool]:
        digests = (content_digest(sample) for sample in samples if sample.split == part)
        return (fingerprint(digest) in model.trained_on for digest in digests)

    if not model.trained_on or not all(seen(split)):
        return
    if split != "val" or not any(seen("train")):
        raise all_seen_error(name, "span")
    log.warning("The model was tuned on these spans, so new videos will score lower.")


def _read_timeline(path: Path) -> list[Segment]:
    file, segments = LabelFile(path, Options(time_unit="seconds")), []
    for entry in read_entries(file) if path.stat().st_size else ():
        start_s, end_s = entry.span
        try:
            score = float(entry.cells.get("score", "").replace(",", ".") or 1)
        except ValueError:
            raise file.error(entry.place, "its score is not a number") from None
        if start_s is None or end_s is None or end_s <= start_s:
            raise file.error(entry.place, "it needs a start and a later end")
        # `timeline` writes paths as they were given, from the folder that it ran in.
        video = entry.path if entry.path.is_file() else entry.cells.get("path", "")
        segments.append(Segment(str(video), start_s, end_s, entry.labels[0] or None, score))
    return segments
