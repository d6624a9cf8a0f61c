"""A timeline by a spotter: each stroke, with who played it, its tags and its rally."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sportlens.core.arrays import Ints
from sportlens.core.errors import UnreadableError
from sportlens.core.messages import counted, log
from sportlens.core.options import AreaSource
from sportlens.data.samples import PLAYER
from sportlens.jobs.athletes import Followed
from sportlens.media.chapters import Ends
from sportlens.media.clips import Source
from sportlens.model.base import Model
from sportlens.segments.segment import MomentSegment, Segment
from sportlens.spotting.describing import Spotted
from sportlens.spotting.kits import Kits, among_known, names_by_kit, two_kits
from sportlens.spotting.rallies import is_serve, lost_in_play, rally_numbers, steps_of_play
from sportlens.spotting.spotter import Findings, Spotter

MUCH_LOST = 0.15  # of the play
LITTLE_SEEN = 0.25  # of the video
MOST_OPEN = 64  # So many recordings wait for a next chapter.


@dataclass
class _Recording:
    """A recording, as far as its chapters have been seen."""

    name: str
    ends: Ends | None = None
    rallies: int = 0
    last_hit_s: float = -np.inf
    """This is on the clock of the next chapter, and so below zero."""


@dataclass
class _Match:
    """What carries over from one file to the next: the recordings, and the players' names."""

    model: Spotter
    has_several: bool
    recordings: list[_Recording] = field(default_factory=list)
    pairs: list[Kits] = field(default_factory=list)
    """The two sides' kits in each file."""

    def recording_of(self, video: Followed) -> _Recording:
        ends = Ends.of(Path(video.name)) if self.has_several and video.name else None
        earlier = (
            each
            for each in reversed(self.recordings[-MOST_OPEN:])
            if ends and each.ends and video.name != each.name and ends.goes_on_from(each.ends)
        )
        if not (recording := next(earlier, None)):
            self.recordings.append(recording := _Recording(video.name or ""))
        recording.ends = ends
        return recording

    def players(self, moments: list[Spotted]) -> list[str | None]:
        settings = self.model.settings
        if settings.players != "kits" or settings.kits:
            return [each.tags.get(PLAYER) for each in moments]
        worn = np.array([each.kits for each in moments]).reshape(-1, 2, 6)
        if pair := two_kits(worn):
            self.pairs.append(pair := among_known(pair, self.pairs[-MOST_OPEN:]))
        return names_by_kit(worn, pair)


def moment_timelines(
    model: Model, sources: Sequence[Source], area: AreaSource, slowed: float
) -> Iterator[list[Segment] | UnreadableError]:
    assert isinstance(model, Spotter)
    match, following = _Match(model, len(sources) > 1), model.following(area, slowed)
    results = model.each_video(sources, lambda *own: _segments(match, *own), following)
    return (result for _, result in results)


def _rallies(recording: _Recording, times_s: list[float], labels: list[str], slowed: float) -> Ints:
    """Number the rallies on from those of the earlier chapters, whose last may not be over."""
    real_s = np.array([max(recording.last_hit_s, -1e6), *times_s]) / slowed
    rallies = rally_numbers(real_s, [False, *map(is_serve, labels)]) + recording.rallies - 1
    recording.rallies, last_s = int(rallies[-1]), [recording.last_hit_s, *times_s][-1]
    recording.last_hit_s = last_s - (recording.ends.length_s if recording.ends else 0)
    return rallies[1:]


def _segments(match: _Match, video: Followed, findings: Findings) -> list[Segment]:
    model, name, moments = match.model, video.name or "", findings.moments
    labels = [model.classes[each.scores.argmax()] for each in moments]
    recording, players = match.recording_of(video), match.players(moments)
    rallies = _rallies(recording, [each.time_s for each in moments], labels, video.slowed)
    unnamed = [each for each, player in zip(moments, players, strict=True) if not player]
    if model.settings.players == "kits" and 2 * sum(bool(e.side) for e in unnamed) > len(moments):
        cause = "look too alike to tell" + ", or unlike those who were tagged" * bool(
            model.settings.kits
        )
        log.warning("%s: the players %s, so only their side is given", name or "The frames", cause)
    for problem in _problems(model, video, findings, rallies):
        log.warning("%s: %s", name or "The frames", problem)
    segments: list[Segment] = []
    for each, label, player, rally in zip(moments, labels, players, rallies.tolist(), strict=True):
        reach_s = model.settings.reach_s[each.scores.argmax()] * video.slowed
        time_s = float(np.clip(each.time_s, video.start_s, video.end_s))
        segments.append(
            MomentSegment(
                name,
                start_s=round(max(time_s - reach_s, video.start_s), 3),
                end_s=round(min(time_s + reach_s, video.end_s), 3),
                label=label,
                score=each.score,
                time_s=round(time_s + 4e-4, 3),  # Rounded up, it lies within its frame.
                player=player,
                tags={tag: value for tag, value in each.tags.items() if tag != PLAYER},
                box=each.box,
                rally=rally,
                side=each.side,
                athlete=each.athlete,
                recording=recording.name,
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
        hits = np.split(steps, np.flatnonzero(np.diff(rallies)) + 1)
        play = [steps_of_play(own[0], own[-1]) for own in hits]
        in_play = [counts[own.start : own.stop] for own in play]
        lost, athletes = lost_in_play(in_play, model.settings.athletes)
        if (share := sum(lost) / sum(map(len, in_play))) > MUCH_LOST:
            yield (
                f"fewer than {counted(athletes, 'athlete')} were followed in {share:.0%} of the "
                "play, so moments may be missing. `sportlens poses -o seen.mp4` shows who was"
            )
        elif (seen := (counts > 0).mean()) < LITTLE_SEEN:
            yield f"athletes were followed in only {seen:.0%} of it, so moments may be missing"
    if findings.slowed and video.slowed == 1:
        yield f"it looks like slow motion. If so, pass --slowed {findings.slowed}, or its factor"
