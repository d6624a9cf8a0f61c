"""Finds the athlete who played each stroke of a table, which says only when."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from sportlens.athletes.steps import RATE
from sportlens.data.samples import PLAYER, SIDES, Sample, name_key
from sportlens.jobs.athletes import Following
from sportlens.outputs.motions import Window, box_at, spans_about, windows_of
from sportlens.segments.segment import MomentSegment
from sportlens.spotting.built_in import starting_point
from sportlens.spotting.learning.actors import choose_actors
from sportlens.spotting.learning.excerpts import Excerpt, TaggedAction
from sportlens.spotting.places import Moment, side_of

JUDGED_TOGETHER = 150  # So many strokes are enough to learn from, and players change ends.


def with_actors(strokes: Sequence[MomentSegment], following: Following) -> list[MomentSegment]:
    """Give each stroke its athlete's box and side, chosen as `train` chooses a tag's athlete."""
    found, waiting = list(strokes), list[tuple[Window, Excerpt]]()
    for window in windows_of(strokes, spans_about(strokes), following):
        tags = [_tag(strokes[index], window) for index in window.strokes]
        excerpt = Excerpt(Path(window.path), window.record, window.first, window.end, tags)
        waiting.append((window, excerpt))
        if sum(len(excerpt.tags) for _, excerpt in waiting) >= JUDGED_TOGETHER:
            _decide(waiting, found)
            waiting = []
    _decide(waiting, found)
    return found


def _tag(stroke: MomentSegment, window: Window) -> TaggedAction:
    record, player = window.record, stroke.player or stroke.side
    step = stroke.time_s * record.rate
    there = [Moment(step, track) for track in record.tracks_near(step)]
    if (place := name_key(stroke.side or stroke.player or "")) in SIDES:
        opposite = SIDES[SIDES.index(place) ^ 1]
        there = [moment for moment in there if side_of(moment, record.tracks) != opposite]
    real_s = step / RATE
    tags = {PLAYER: player} if player else {}
    return TaggedAction(
        Sample(Path(stroke.path), stroke.label or "", time_s=real_s, tags=tags), there
    )


def _decide(waiting: list[tuple[Window, Excerpt]], strokes: list[MomentSegment]) -> None:
    if any(tag.candidates[1:] for _, excerpt in waiting for tag in excerpt.tags):
        with threadpool_limits(1):  # Its matrices are small, and threads only wait for each other.
            choose_actors([excerpt for _, excerpt in waiting], starting_point())
    for window, excerpt in waiting:
        for index, tag in zip(window.strokes, excerpt.tags, strict=True):
            if actor := tag.actor or next(iter(tag.candidates), None):
                stroke = strokes[index]
                box = box_at(window.record, actor.track, stroke.time_s).round().astype(int)
                side = stroke.side or side_of(actor, window.record.tracks)
                strokes[index] = replace(stroke, box=box.tolist(), side=side)
