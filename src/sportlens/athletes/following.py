"""Makes the record of one part of a video. Each part stands alone, so they can be made at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sportlens.athletes.areas import Area, is_in_area
from sportlens.athletes.onsets import find_onsets
from sportlens.athletes.posing import Poser
from sportlens.athletes.record import Record
from sportlens.athletes.selection import athletes_among
from sportlens.athletes.steps import RATE, WORKING_SIDE, Step, read_steps
from sportlens.athletes.tracking import follow_people
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Pixels
from sportlens.media.clips import Source, open_clip
from sportlens.networks.pose import PoseNetwork

LEAST_IN_AREA = 0.3  # A player may step out of the area for the rest of their track.


@dataclass(frozen=True)
class Part:
    video: Source
    """A whole video, and never a `Span`."""
    steps: range
    size: tuple[int, int]
    rate: float = RATE
    area: Area | None = None
    """It is in shares of the picture."""


def follow_part(
    weights: Path,
    part: Part,
    each_step: Callable[[], None] = lambda: None,
) -> Record:
    """The athletes have no numbers yet. `each_step` may raise, to stop the work."""
    with open_clip(part.video, WORKING_SIDE) as clip:

        def steps() -> Iterator[tuple[Step, Pixels]]:
            for each in read_steps(clip, part.steps, part.rate):
                each_step()
                yield each

        people, cuts = follow_people(Poser(PoseNetwork(weights)), steps(), part.area)
        first, end = part.steps.start, part.steps.stop
        # The sound of slow motion is music or a growl.
        onsets = find_onsets(clip.video if part.rate == RATE else None, first / RATE, end / RATE)
        frame_rate = clip.rate
    inside = [each for each in people if not part.area or _stands_in(part.area, each, part.size)]
    athletes = athletes_among(inside, has_area=bool(part.area))
    return Record(first, end, part.rate, frame_rate, part.size, athletes, cuts, onsets)


def _stands_in(area: Area, track: Track, size: tuple[int, int]) -> bool:
    shares = track.feet * [size[1] / size[0], 1] + 0.5
    return bool(np.mean([is_in_area(area, place) for place in shares]) >= LEAST_IN_AREA)
