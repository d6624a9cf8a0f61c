"""Goes through the athletes' record once: for each stroke's motion, and for what was not seen."""

from dataclasses import dataclass

import numpy as np

from sportlens.athletes.steps import RATE
from sportlens.core.arrays import Ints
from sportlens.core.messages import counted
from sportlens.data.samples import name_key
from sportlens.jobs.athletes import Following
from sportlens.matches.actors import with_actors
from sportlens.matches.figures import NOBODY, Indices, MatchFigures
from sportlens.matches.wording import duration
from sportlens.outputs.motions import Motion, motion_of, spans_about, windows_of
from sportlens.segments.segment import MomentSegment
from sportlens.spotting.built_in import BACKHAND, FOREHAND, HIT, SERVE
from sportlens.spotting.rallies import lost_in_play, steps_of_play

SURE = 0.5  # A stroke with a lower score is more likely wrong than right.


@dataclass(frozen=True)
class Doubt:
    """Something that was not seen, or not told apart, and the strokes that it touches."""

    text: str
    strokes: Indices


@dataclass(frozen=True)
class Observations:
    strokes: list[MomentSegment]
    """The match's strokes. Those of a table have gained their athletes' boxes and sides."""
    motions: list[Motion | None]
    doubts: list[Doubt]


def observations_of(match: MatchFigures, following: Following, *, is_table: bool) -> Observations:
    """A model has looked through all of the video. A table's is followed only about its strokes."""
    strokes = with_actors(match.strokes, following) if is_table else match.strokes
    motions: list[Motion | None] = [None] * len(strokes)
    counts: dict[str, dict[int, int]] = {}  # how many were followed at each step of each video
    for window in windows_of(strokes, spans_about(strokes) if is_table else match.parts, following):
        for index in window.strokes:
            motions[index] = motion_of(strokes[index], window.record)
        own = window.record.between(window.first, window.end).counts()
        counts.setdefault(window.path, {}).update(enumerate(own.tolist(), window.first))
    doubts = [*_doubts_about_athletes(match, counts), *_doubts_about_strokes(match)]
    everywhere = [count for own in counts.values() for count in own.values()]
    if not is_table and (empty_s := everywhere.count(0) / RATE) >= 1:
        text = f"No athlete was followed for {duration(empty_s)} of the video. "
        doubts.append(Doubt(text + "Any play in that time is not counted.", []))
    if unmeasured := [index for index, motion in enumerate(motions) if motion is None]:
        text = f"No athlete was followed at {counted(len(unmeasured), 'stroke')}. "
        doubts.append(Doubt(text + "No angles or places are known there.", unmeasured))
    return Observations(strokes, motions, doubts)


def _doubts_about_athletes(match: MatchFigures, counts: dict[str, dict[int, int]]) -> list[Doubt]:
    """Each video has its own usual number of athletes, as a drill may lie beside a match."""
    rate = RATE / match.slowed
    videos: dict[str, list[tuple[Indices, Ints]]] = {}
    for rally in match.rallies:
        steps = steps_of_play(rally.start_s * rate, rally.end_s * rate)
        known = counts.get(rally.path, {})
        if own := [known[step] for step in steps if step in known]:
            videos.setdefault(rally.path, []).append((rally.strokes, np.array(own)))
    lost, touched, most = 0, list[int](), 0
    for rallies in videos.values():
        lost_steps, athletes = lost_in_play([own for _, own in rallies])
        lost, most = lost + sum(lost_steps), max(most, athletes)
        for (strokes, _), missing in zip(rallies, lost_steps, strict=True):
            touched += strokes * (missing > 0)
    found = []
    if most > 2 >= len(set(match.players) - {NOBODY}):
        text = f"{most} athletes are in view. Those of one side are counted and measured as one."
        found.append(Doubt(text, []))
    if lost > RATE / 2:
        text = f"An athlete was lost for {duration(lost / RATE)} during play."
        found.append(Doubt(text + " Strokes may be missing there.", touched))
    return found


def _doubts_about_strokes(match: MatchFigures) -> list[Doubt]:
    found, labels = [], [name_key(match.label_of(index)) for index in match.everything]
    if weak := [index for index, stroke in enumerate(match.strokes) if stroke.score < SURE]:
        text = f"It is unsure of {counted(len(weak), 'stroke')}. The counts include them."
        found.append(Doubt(text, weak))
    handless = [index for index, label in enumerate(labels) if label == HIT]
    if handless and not {SERVE, FOREHAND, BACKHAND}.isdisjoint(labels):
        text = f"Forehand is not told from backhand in {counted(len(handless), 'stroke')}"
        found.append(Doubt(f"{text}, whose name is “hit”.", handless))
    return found
