"""Divides long videos into labelled segments."""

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
from sportlens.segments.image_segments import ImageTimeline, Keep
from sportlens.segments.segment import MomentSegment, Segment, without_stretches


def timeline(
    video: PathLike,
    model: ModelSource = None,
    *,
    step: float = DEFAULT_STEP_S,
) -> list[Segment]:
    """Tell what happens when in a video.

    An image model's segments cover the whole video. A clip model's cover only its actions, and
    a model of moments gives a `MomentSegment` for each.

    Args:
        video: The video file.
        model: A model or its folder. The default knows the built-in sports.
        step: The seconds between the frames that an image model looks at first, from 0.2 to 60.

    Example:
        for segment in sportlens.timeline("broadcast.mp4"):
            print(segment.start_s, segment.end_s, segment.label)
    """
    check_step(step)
    return segments_of(os.fspath(video), as_model(model), step)


def segments_of(
    path: str, model: Model, step: float, keep: Keep = lambda *_: None
) -> list[Segment]:
    """Make one pass over a video. `keep` gets the frames that an image model looks at."""
    size = model.parts.backbone.info.preprocessing
    with (
        open_video(Path(path), 3 * max(size.width, size.height)) as opened,
        progress(f"Seconds of {Path(path).name}", int(opened.duration_s)) as advance,
    ):
        opened.find_damage()
        segments: Sequence[Segment]
        if model.finds_moments:
            from sportlens.segments.moment_segments import find_moments

            segments = find_moments(model, path, advance)
        elif model.takes_clips:
            segments = find_actions(model, path, opened.duration_s, advance)
        else:
            segments = ImageTimeline(model, opened, step, keep).segments(path, advance)
        opened.damage.report(path)
        return without_stretches(segments, opened.damage.stretches, mark=not model.takes_clips)


def timelines(
    videos: PathLike | Sequence[PathLike],
    model: ModelSource = None,
    *,
    step: float = DEFAULT_STEP_S,
    resume: bool = True,
) -> Iterator[list[Segment] | UnreadableError]:
    """Yield each video's `timeline` in order, or its error if it cannot be read.

    Args:
        videos: One video file or several.
        model: A model or its folder. If it was loaded with a Ray cluster, the work runs there.
        step: The seconds between the frames that an image model looks at first, from 0.2 to 60.
        resume: Store each result in the cache, and reuse those of an earlier run.

    Example:
        monday, tuesday = sportlens.timelines(["monday.mp4", "tuesday.mp4"])
    """
    check_step(step)
    model, paths = as_model(model), [os.fspath(video) for video in several(videos)]
    kind = MomentSegment if model.finds_moments else Segment
    job = FileJob(
        f"Timelines, in steps of {step:g} s",
        partial(_timeline_as_json, step=step),
        1,
        shows_progress=True,
    )
    for path, result in zip(paths, each_file(model, paths, job, resume), strict=True):
        if isinstance(result, UnreadableError):
            yield result
        else:
            yield [kind(path, *row) for row in json.loads(result)]


def _timeline_as_json(model: Model, paths: list[Path], step: float) -> list[Result]:
    try:
        segments = timeline(paths[0], model, step=step)
    except UnreadableError as error:
        return [error.bare()]
    return [json.dumps([astuple(segment)[1:] for segment in segments]).encode()]


def check_step(step: float) -> None:
    if not 0.2 <= step <= 60:
        raise UsageError("--step must be from 0.2 to 60 seconds")
