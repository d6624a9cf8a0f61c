"""`sportlens.timeline`, and `sportlens.timelines` for an archive."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path

from sportlens.core.errors import UnreadableError, UsageError
from sportlens.core.options import DEFAULT_STEP_S, PathLike, several
from sportlens.core.progress import progress
from sportlens.jobs.resuming import FileJob, Result, each_file
from sportlens.media.video import open_video
from sportlens.model.predictor import Model, ModelSource, as_model
from sportlens.segments.action_segments import find_actions
from sportlens.segments.image_segments import ImageTimeline
from sportlens.segments.segment import Segment, without_stretches


def timeline(
    video: PathLike,
    model: ModelSource = None,
    *,
    step: float = DEFAULT_STEP_S,
) -> list[Segment]:
    """An image model's segments cover the whole video. A clip model's are its actions alone.

    An image model first looks at a frame in every `step` seconds.
    """
    check_step(step)
    model, path = as_model(model), os.fspath(video)
    size = model.parts.backbone.info.preprocessing
    with (
        open_video(Path(path), 3 * max(size.width, size.height)) as opened,
        progress(f"Seconds of {Path(path).name}", int(opened.duration_s)) as advance,
    ):
        opened.find_damage()
        if model.takes_clips:
            segments = find_actions(model, path, opened.duration_s, advance)
        else:
            segments = ImageTimeline(model, opened, step).segments(path, advance)
        opened.damage.report(path)
        return without_stretches(segments, opened.damage.stretches, mark=not model.takes_clips)


def timelines(
    videos: PathLike | Sequence[PathLike],
    model: ModelSource = None,
    *,
    step: float = DEFAULT_STEP_S,
    resume: bool = True,
) -> Iterator[list[Segment] | UnreadableError]:
    """Each video's `timeline`, in order. It resumes, and uses the model's cluster."""
    check_step(step)
    model, paths = as_model(model), [os.fspath(video) for video in several(videos)]
    job = FileJob(
        f"Timelines, in steps of {step:g} s", partial(_rows, step=step), 1, shows_progress=True
    )
    for path, result in zip(paths, each_file(model, paths, job, resume), strict=True):
        if isinstance(result, UnreadableError):
            yield result
        else:
            yield [Segment(path, *row) for row in json.loads(result)]


def _rows(model: Model, paths: list[Path], step: float) -> list[Result]:
    try:
        segments = timeline(paths[0], model, step=step)
    except UnreadableError as error:
        return [error.bare()]
    return [json.dumps([astuple(segment)[1:] for segment in segments]).encode()]


def check_step(step: float) -> None:
    if not 0.2 <= step <= 60:
        raise UsageError("--step must be from 0.2 to 60 seconds")
