"""The `Spotter`: a model that finds the moments at which athletes act."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TypeVar

import numpy as np

from sportlens.athletes.record import Record, windows
from sportlens.athletes.steps import RATE
from sportlens.core.arrays import Ints
from sportlens.core.errors import UnreadableError
from sportlens.core.options import AreaSource
from sportlens.core.parallel import batched
from sportlens.data.samples import PLAYER
from sportlens.jobs.athletes import Followed, Following, follow
from sportlens.media.clips import Source
from sportlens.model.base import Model, Prediction
from sportlens.spotting.curves import run_networks
from sportlens.spotting.decoding import Peak, choose_moments
from sportlens.spotting.describing import Heads, Spotted, described
from sportlens.spotting.kits import kit_names
from sportlens.spotting.network import Weights
from sportlens.spotting.places import Moment
from sportlens.spotting.rallies import are_in_play, is_serve
from sportlens.spotting.settings import SpotterDescription

T = TypeVar("T")

MARGIN_S = (8, 40)  # A window's margin is as long as a run of phases may take, within these.
SPAN_MARGIN_S = 2.0  # So much is followed on each side of a span, as a swing needs its context.
SLOWINGS = (2, 4, 8)
VIDEOS_AT_ONCE = 64


@dataclass(frozen=True)
class Findings:
    """What a spotter found in one video or span."""

    moments: list[Spotted]
    first: int
    rate: float
    counts: Ints
    """How many athletes were seen at each step from `first` on."""
    nearest: Spotted | None
    """With no moments, this is the step that is most like one."""
    slowed: int | None
    """How much the video seems to be slowed, if the moments would be clearer for knowing it."""
    is_other_scene: bool = False


class Spotter(Model):
    """Finds strokes and other moments in the athletes' poses. `timeline` gives them all.

    Example:
        hits = sportlens.timeline("match.mp4", sportlens.load("strokes"))
    """

    takes_clips = finds_moments = True

    def __init__(
        self,
        description: SpotterDescription,
        networks: Sequence[Weights],
        heads: Heads,
        trained_on: frozenset[int] = frozenset(),
        pose: Path | None = None,
        ray: str | None = None,
    ) -> None:
        """`pose` is the pose network's file, where the model has a copy of its own."""
        self.description, self.networks, self.heads = description, list(networks), heads
        self._classes, self.settings = description.classes, description.settings
        self.trained_on, self.pose, self.ray = trained_on, pose, ray

    @property
    def tag_values(self) -> dict[str, list[str]]:
        by_kit = {PLAYER: kit_names()} if self.settings.players == "kits" else {}
        return by_kit | self.settings.tags

    def write(self, folder: Path, replaces: Mapping[str, str | None]) -> None:
        from sportlens.spotting.folder import write_spotter

        write_spotter(self, folder, replaces)

    def predict_each(self, inputs: Iterable[Source]) -> Iterator[Prediction | UnreadableError]:
        """A clip gets the class of its likeliest moment, and is unknown if it has none."""
        for source, result in self.each_video(inputs, lambda _, findings: findings):
            if isinstance(result, UnreadableError):
                yield result
                continue
            best = max(result.moments, key=lambda each: each.height, default=result.nearest)
            scores = best.scores if best else np.full(len(self.classes), 1 / len(self.classes))
            yield Prediction.of(source, self.classes, scores, bool(result.moments))

    def following(self, area: AreaSource = None, slowed: float = 1) -> Following:
        return Following(area, slowed, self.ray, self.pose, SPAN_MARGIN_S)

    def each_video(
        self,
        sources: Iterable[Source],
        then: Callable[[Followed, Findings], T],
        following: Following | None = None,
    ) -> Iterator[tuple[Source, T | UnreadableError]]:
        """Look through each source, and yield it with what `then` makes of the findings."""
        for batch in batched(sources, VIDEOS_AT_ONCE):
            for source, video in zip(
                batch, follow(batch, following or self.following()), strict=True
            ):
                try:
                    if isinstance(video, UnreadableError):
                        raise video
                    findings = self.spot(video.parts, video.source, video.start_s, video.end_s)
                    result = then(video, findings)
                except UnreadableError as error:
                    yield source, error.bare()
                else:
                    yield source, result

    def spot(
        self, parts: Iterable[Record], video: Source, start_s: float = 0, end_s: float = np.inf
    ) -> Findings:
        """Find the moments between two times in the parts of one video's record."""
        moments: list[Spotted] = []
        nearest: list[Spotted] = []
        counts, firsts, slowed = list[Ints](), [], None
        margin = round(RATE * float(np.clip(sum(self.settings.longest_gaps_s), *MARGIN_S)))
        for record, first, end in windows(parts, margin):
            reach = max(first, start_s * record.rate - 0.5), min(end, end_s * record.rate + 0.5)
            curves = run_networks(self.networks, record.tracks, self.settings)
            peaks = choose_moments(curves, record, self.settings)
            found = described(peaks, curves, record, self.settings, self.heads)
            moments += [
                each for each in found if first - 0.5 <= each.time_s * record.rate < end - 0.5
            ]
            steps = (
                (float(own.probabilities[step - track.first].max()), Moment(step, track))
                for track, own in curves.items()
                for step in range(
                    max(int(reach[0]), track.first), min(int(reach[1]) + 1, track.end)
                )
            )
            if best := max(steps, key=lambda pair: pair[0], default=None):
                nearest += described(
                    [Peak(best[1], best[0])], curves, record, self.settings, self.heads
                )
            if not counts:
                slowed = self._seems_slowed(record, peaks)
            counts.append(record.between(first, end).counts())
            firsts.append(first)
        if self.settings.has_rallies:
            times_s = np.array([each.time_s for each in moments]) * record.rate / RATE
            serves = [is_serve(self.classes[each.scores.argmax()]) for each in moments]
            heights, seen_s = [each.height for each in moments], (firsts[0] / RATE, end / RATE)
            moments = list(compress(moments, are_in_play(times_s, serves, heights, seen_s)))
        reach_s = start_s - 0.5 / record.rate, end_s + 0.5 / record.rate
        moments = [each for each in moments if reach_s[0] <= each.time_s < reach_s[1]]
        likeliest = max(nearest, key=lambda each: each.height, default=None)
        return Findings(moments, firsts[0], record.rate, np.concatenate(counts), likeliest, slowed)

    def _seems_slowed(self, record: Record, peaks: list[Peak]) -> int | None:
        """Try the tracks at higher speeds, if the athletes seldom act at this one."""
        if self.settings.order or len(peaks) * 3 * RATE > record.end - record.first:
            return None
        sums = {1: sum(peak.height**2 for peak in peaks)}
        for factor in SLOWINGS:
            tracks = [
                replace(
                    track.at(np.arange(track.first, track.end, factor, dtype=float)),
                    first=track.first // factor,
                )
                for track in record.tracks
                if len(track) >= factor * RATE
            ]
            curves = run_networks(self.networks, tracks, self.settings)
            sums[factor] = sum(p.height**2 for p in choose_moments(curves, record, self.settings))
        best = max(sums, key=sums.__getitem__)
        return best if sums[best] > 2 * sums[1] + 1 else None
