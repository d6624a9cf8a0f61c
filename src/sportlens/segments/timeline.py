"""Divides long videos into labelled segments."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import partial
from itertools import groupby
from pathlib import Path

from sportlens.core.errors import UnreadableError, UsageError
from sportlens.core.options import DEFAULT_STEP_S, AreaSource
from sportlens.core.progress import progress
from sportlens.jobs.resuming import FileJob, Result, each_file
from sportlens.media.clips import Source, Span, open_clip, part_of, source_path, video_parts
from sportlens.model.classifier import Classifier
from sportlens.model.loading import ModelSource, as_model
from sportlens.segments.action_segments import find_actions
from sportlens.segments.image_segments import ImageTimeline, Keep
from sportlens.segments.segment import Segment, without_stretches


def timeline(
    video: Source,
    model: ModelSource = None,
    *,
    step: float = DEFAULT_STEP_S,
    start: float = 0,
    end: float | None = None,
    area: AreaSource = None,
    slowed: float = 1,
) -> list[Segment]:
    """Tell what happens when in a video.

    An image model's segments cover the whole video. A clip model's cover only its actions, and
    a model of moments gives a `MomentSegment` for each.

    Args:
        video: A video file, a `Span`, or an RGB array of frames at 25 a second.
        model: A model or its folder. The default knows the built-in sports.
        step: The seconds between the frames that an image model looks at first, from 0.2 to 60.
        start: The second from which the file is read. Times stay on the file's clock.
        end: The second up to which it is read.
        area: For a model of moments, the corners of the playing area, as `poses` takes them.
        slowed: For a model of moments, how many times slower than life the video plays.

    Example:
        for segment in sportlens.timeline("broadcast.mp4"):
            print(segment.start_s, segment.end_s, segment.label)
    """
    [result] = timelines(
        [video], model, step=step, resume=False, start=start, end=end, area=area, slowed=slowed
    )
    if isinstance(result, UnreadableError):
        raise result
    return result


def segments_of(
    source: Source, model: Classifier, step: float, keep: Keep = lambda *_: None
) -> list[Segment]:
    """Make one pass over a video. `keep` gets the frames that an image model looks at."""
    size, path = model.parts.backbone.info.preprocessing, source_path(source) or ""
    video, start_s = (
        (source.path, float(source.start_s)) if isinstance(source, Span) else (source, 0.0)
    )
    with open_clip(source, 3 * max(size.width, size.height), warn=True, may_overrun=True) as clip:
        name, seconds = Path(path).name or "the frames", int(clip.end_s) - int(start_s)
        with progress(f"Seconds of {name}", seconds) as advance:
            if model.takes_clips:
                segments = find_actions(model, video, start_s, clip.end_s, advance)
            else:
                segments = ImageTimeline(model, clip, start_s, step, keep).segments(path, advance)
        damaged = clip.video.damage.stretches if clip.video else []
        inside = [(max(first, start_s), min(last, clip.end_s)) for first, last in damaged]
        return without_stretches(segments, inside, mark=not model.takes_clips)


def timelines(
    videos: Source | Sequence[Source],
    model: ModelSource = None,
    *,
    step: float = DEFAULT_STEP_S,
    resume: bool = True,
    start: float = 0,
    end: float | None = None,
    area: AreaSource = None,
    slowed: float = 1,
) -> Iterator[list[Segment] | UnreadableError]:
    """Yield each video's `timeline` in order, or its error if it cannot be read.

    Args:
        videos: One video or several, as `timeline` takes them.
        model: A model or its folder. If it was loaded with a Ray cluster, the work runs there.
        step: The seconds between the frames that an image model looks at first, from 0.2 to 60.
        resume: Store each result in the cache, and reuse those of an earlier run.
        start: The second from which each file is read.
        end: The second up to which each is read.
        area: For a model of moments, the corners of the playing area.
        slowed: For a model of moments, how many times slower than life the videos play.

    Example:
        monday, tuesday = sportlens.timelines(["monday.mp4", "tuesday.mp4"])
    """
    check_step(step)
    sources, model = video_parts(videos, start, end), as_model(model)
    if not isinstance(model, Classifier):
        from sportlens.spotting.timelines import moment_timelines

        yield from moment_timelines(model, sources, area, slowed)
        return
    if area is not None or slowed != 1:
        raise UsageError("--area and --slowed are for models of moments, which follow athletes")
    for part, own in groupby(sources, _part_of_file):
        if part:
            yield from _of_files([source_path(s) or "" for s in own], model, step, part, resume)
        else:
            yield from (_or_error(source, model, step) for source in own)


Part = tuple[float, float | None]


def _part_of_file(source: Source) -> Part | None:
    if source_path(source) is None:
        return None
    return (source.start_s, source.end_s) if isinstance(source, Span) else (0, None)


def _of_files(
    paths: list[str], model: Classifier, step: float, part: Part, resume: bool
) -> Iterator[list[Segment] | UnreadableError]:
    name = f"Timelines, in steps of {step:g} s" + f", of seconds {part}" * any(part)
    job = FileJob(name, partial(_timeline_as_json, step=step, part=part), 1, shows_progress=True)
    for path, result in zip(paths, each_file(model, paths, job, resume), strict=True):
        if isinstance(result, UnreadableError):
            yield result
        else:
            yield [Segment(path, *row) for row in json.loads(result)]


def _timeline_as_json(
    model: Classifier, paths: list[Path], step: float, part: Part
) -> list[Result]:
    if isinstance(segments := _or_error(part_of(paths[0], *part), model, step), UnreadableError):
        return [segments]
    return [json.dumps([astuple(segment)[1:] for segment in segments]).encode()]


def _or_error(source: Source, model: Classifier, step: float) -> list[Segment] | UnreadableError:
    try:
        return segments_of(source, model, step)
    except UnreadableError as error:
        return error.bare()


def check_step(step: float) -> None:
    if not 0.2 <= step <= 60:
        raise UsageError("--step must be from 0.2 to 60 seconds")
