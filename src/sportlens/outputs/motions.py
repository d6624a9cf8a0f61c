"""Reads from the athletes' record how a body moved about each stroke."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from sportlens.athletes.angles import LEAST_CONFIDENCE, angles_of
from sportlens.athletes.record import Record, windows
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Bools, Floats
from sportlens.core.errors import UnreadableError
from sportlens.data.moments import joined_spans
from sportlens.jobs.athletes import Following, follow
from sportlens.media.clips import Span
from sportlens.segments.segment import MomentSegment

CONTACT = 12  # A motion has this many steps before the contact.
OFFSETS = np.arange(-CONTACT, 10)
"""The steps of a motion, counted from the contact: from 0.8 s before it to 0.6 s after."""
MARGIN_STEPS = 4 * RATE
SKIPPED_PAUSE_S = 60.0  # Between strokes that lie further apart, nobody is followed.


@dataclass(frozen=True, eq=False)
class Motion:
    """One athlete at each of `OFFSETS`. Where they were not followed, nothing is seen."""

    joints: Floats  # T x joints x 2, in pixels
    is_seen: Bools  # T x joints
    is_followed: Bools  # T
    angles: Floats  # T x ANGLE_NAMES, in degrees, or NaN
    track: Track
    """The athlete for some seconds around, which shows the hand that they play with."""
    picture: tuple[int, int]
    """The video's width and height."""


@dataclass(frozen=True, eq=False)
class Window:
    """About a minute of one video's record, with a margin about the steps `first` to `end`."""

    path: str
    record: Record
    first: int
    end: int
    strokes: list[int]
    """The indices of the strokes in those steps, in the order of time."""


def spans_about(strokes: Sequence[MomentSegment]) -> list[Span]:
    times: dict[str, list[tuple[float, float]]] = {}
    for stroke in strokes:
        times.setdefault(stroke.path, []).append((max(stroke.time_s - 1, 0), stroke.time_s + 1))
    return [
        Span(path, *span)
        for path, own in times.items()
        for span in joined_spans(own, SKIPPED_PAUSE_S)
    ]


def windows_of(
    strokes: Sequence[MomentSegment], spans: Sequence[Span], following: Following
) -> Iterator[Window]:
    """Go through the spans' records, which come from the cache if they were followed before."""
    by_path: dict[str, list[int]] = {}
    for index in sorted(range(len(strokes)), key=lambda index: strokes[index].time_s):
        by_path.setdefault(strokes[index].path, []).append(index)
    with closing(follow(spans, following)) as videos:
        for video in videos:
            if isinstance(video, UnreadableError):
                raise video
            own = by_path.get(path := video.name or "", [])
            times_s = np.array([strokes[index].time_s for index in own])
            for record, first, end in windows(video.parts, MARGIN_STEPS):
                low, high = np.searchsorted(times_s * record.rate, [first, end])
                yield Window(path, record, first, end, own[low:high])


def box_at(record: Record, track: Track, time_s: float) -> Floats:
    """Give the athlete's left, top, right and bottom in pixels."""
    boxes = track.at(np.array([time_s * record.rate])).boxes
    return record.in_pixels(boxes[0]).clip(0, record.size).ravel()


def actor_of(stroke: MomentSegment, record: Record) -> Track | None:
    """Find the track that has the stroke's box. Athletes' numbers depend on where a read starts."""
    if not (stroke.box and (tracks := record.tracks_near(stroke.time_s * record.rate))):
        return None
    misses = [abs(box_at(record, track, stroke.time_s) - stroke.box).mean() for track in tracks]
    is_near = min(misses) <= 0.3 * max(stroke.box[3] - stroke.box[1], 10)
    return tracks[int(np.argmin(misses))] if is_near else None


def motion_of(stroke: MomentSegment, record: Record) -> Motion | None:
    if (track := actor_of(stroke, record)) is None:
        return None
    steps = stroke.time_s * record.rate + OFFSETS
    around = track.between(int(steps[0]) - MARGIN_STEPS, int(steps[-1]) + MARGIN_STEPS)
    track = track.between(int(steps[0]) - 2, int(steps[-1]) + 3)
    rows, own = steps - track.first, track.at(steps)
    is_followed = (rows > -1) & (rows < len(track))
    angles = _curved(angles_of(track.metres, track.confidence), rows).clip(0, 180)
    return Motion(
        record.in_pixels(_curved(track.joints, rows)).astype(np.float32),
        (own.confidence >= LEAST_CONFIDENCE) & is_followed[:, None],
        is_followed,
        np.where(is_followed[:, None], angles, np.nan).astype(np.float32),
        around,
        record.size,
    )


def motions_of(strokes: Sequence[MomentSegment], following: Following) -> list[Motion | None]:
    found: list[Motion | None] = [None] * len(strokes)
    for window in windows_of(strokes, spans_about(strokes), following):
        for index in window.strokes:
            found[index] = motion_of(strokes[index], window.record)
    return found


def _curved(values: Floats, rows: Floats) -> Floats:
    """Read an array between its rows, on a cubic through the four nearest.

    A contact lies between two steps, and a straight line would cut the corner of a fast swing.
    """
    rows = rows.clip(0, len(values) - 1)
    below = rows.astype(int)
    share = (rows - below).reshape(-1, *[1] * (values.ndim - 1))
    before, first, second, after = (
        values[(below + offset).clip(0, len(values) - 1)] for offset in (-1, 0, 1, 2)
    )
    bend = (2 - share) * (before - 2 * first + second) + (1 + share) * (first - 2 * second + after)
    return np.asarray(
        first + share * (second - first) - share * (1 - share) * np.nan_to_num(bend) / 6
    )
