"""A timeline by a spotter: each stroke, with who played it, its tags and its rally."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from sportlens.core.arrays import Ints
from sportlens.core.errors import UnreadableError
from sportlens.core.messages import counted, log
from sportlens.core.options import AreaSource
from sportlens.data.samples import PLAYER, name_key
from sportlens.jobs.athletes import Followed
from sportlens.media.clips import Source
from sportlens.model.base import Model
from sportlens.segments.segment import MomentSegment, Segment
from sportlens.spotting.rallies import lost_in_play, rally_numbers
from sportlens.spotting.spotter import Findings, Spotter

MUCH_LOST = 0.15  # of the play
LITTLE_SEEN = 0.25  # of the video


def moment_timelines(
    model: Model, sources: Sequence[Source], area: AreaSource, slowed: float
) -> Iterator[list[Segment] | UnreadableError]:
    assert isinstance(model, Spotter)
    results = model.each_video(sources, partial(_segments, model), model.following(area, slowed))
    return (result for _, result in results)


def _segments(model: Spotter, video: Followed, findings: Findings) -> list[Segment]:
    name, moments = video.name or "", findings.moments
    labels = [model.classes[each.scores.argmax()] for each in moments]
    real_s = np.array([each.time_s for each in moments]) / video.slowed
    rallies = rally_numbers(real_s, ["serve" in name_key(label) for label in labels])
    for problem in _problems(model, video, findings, rallies):
        log.warning("%s: %s", name or "The frames", problem)
    segments: list[Segment] = []
    for each, label, rally in zip(moments, labels, rallies.tolist(), strict=True):
        reach_s, tags = model.settings.reach_s[each.scores.argmax()] * video.slowed, dict(each.tags)
        time_s = float(np.clip(each.time_s, video.start_s, video.end_s))
        segments.append(
            MomentSegment(
                name,
                start_s=round(max(time_s - reach_s, video.start_s), 3),
                end_s=round(min(time_s + reach_s, video.end_s), 3),
                label=label,
                score=each.score,
                time_s=round(time_s + 4e-4, 3),  # Rounded up, it lies within its frame.
                player=tags.pop(PLAYER, None),
                tags=tags,
                box=each.box,
                rally=rally,
                side=each.side,
                athlete=each.athlete,
                recording=name,
            )
        )
    return segments


def _problems(model: Spotter, video: Followed, findings: Findings, rallies: Ints) -> Iterator[str]:
    """Say why there are no moments, or why their count may be too low."""
    counts, moments = findings.counts, findings.moments
    if not moments:
        cause = "no athlete makes a known action" if counts.any() else "no athlete was found"
        if findings.is_other_scene:
            cause = "the scene is unlike those that the model was trained on"
        yield f"no moments, as {cause}"
    else:
        steps = np.array([each.time_s for each in moments]) * findings.rate - findings.first
        share, athletes = lost_in_play(counts, steps, rallies, model.settings.athletes)
        if share > MUCH_LOST:
            yield (
                f"fewer than {counted(athletes, 'athlete')} were followed in {share:.0%} of the "
                "play, so moments may be missing. `sportlens poses -o seen.mp4` shows who was"
            )
        elif (seen := (counts > 0).mean()) < LITTLE_SEEN:
            yield f"athletes were followed in only {seen:.0%} of it, so moments may be missing"
    if findings.slowed and video.slowed == 1:
        yield f"it looks like slow motion. If so, pass --slowed {findings.slowed}, or its factor"
