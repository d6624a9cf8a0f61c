"""The record of a video's athletes, and its form in the cache."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from sportlens.athletes.onsets import COLUMNS
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import OVER_TIME, Track, joined, tracks_between
from sportlens.core.arrays import Floats, Ints

RECORD_VERSION = 2
"""What the record means. A stored model names the version that it learnt from.

Version 1 had the same joints, with no confidence, athletes' numbers, cuts or sound.
"""
TRACKER = "tracks-5"  # It keys the cache, so it changes whenever the tracks would.
JOINED_STEPS = RATE  # One athlete's tracks with a shorter gap between them become one.
WINDOW_STEPS = 60 * RATE  # A long video is looked through this much at a time.
NEAR_STEPS = 3  # A track that starts or ends this near to an action may still be its athlete's.
_ARRAYS = (*OVER_TIME, "colours")


@dataclass(frozen=True, eq=False)
class Record:
    """What was seen and heard in the steps from `first` up to `end` of one video."""

    first: int
    end: int
    rate: float
    """Step `n` lies at `n / rate` seconds on the video's clock."""
    frame_rate: float
    size: tuple[int, int]
    """The width and the height of the upright picture."""
    tracks: list[Track]
    cuts: list[int]
    """The steps at which a new shot starts."""
    onsets: Floats
    """The clicks in the sound, as `athletes.onsets` describes them."""

    def in_pixels(self, places: Floats) -> Floats:
        """Turn a track's places into those in the picture."""
        return np.asarray(places * self.size[1] + np.divide(self.size, 2))

    def tracks_near(self, step: float) -> list[Track]:
        return [t for t in self.tracks if t.first - NEAR_STEPS <= step < t.end + NEAR_STEPS]

    def counts(self) -> Ints:
        """Give the number of athletes who were seen at each step."""
        counts = np.zeros(self.end - self.first, np.int8)
        for track in self.tracks:
            counts[track.first - self.first : track.end - self.first] += track.confidence.any(1)
        return counts

    def between(self, first: int, end: int) -> "Record":
        first, end = max(first, self.first), min(end, self.end)
        steps = self.onsets[:, 0] * self.rate
        return replace(
            self,
            first=first,
            end=end,
            tracks=tracks_between(self.tracks, first, end),
            cuts=[cut for cut in self.cuts if first <= cut < end],
            onsets=self.onsets[(first <= steps) & (steps < end)],
        )

    def packed(self) -> bytes:
        facts = vars(self) | {"tracks": None, "onsets": self.onsets.tolist()}
        return pack_tracks(self.tracks, facts)

    @classmethod
    def unpacked(cls, content: bytes) -> "Record":
        tracks, facts = unpack_tracks(content)
        onsets = np.reshape(facts["onsets"], (-1, len(COLUMNS)))
        return cls(**facts | {"tracks": tracks, "onsets": onsets, "size": tuple(facts["size"])})


def pack_tracks(tracks: Sequence[Track], facts: Any = None) -> bytes:
    """Give tracks as bytes, with any `facts` that JSON can hold."""
    arrays = {
        f"{number} {name}": np.ascontiguousarray(getattr(track, name))
        for number, track in enumerate(tracks)
        for name in _ARRAYS
    }
    text = json.dumps([[track.first for track in tracks], facts])
    return save(arrays | {"facts": np.frombuffer(text.encode(), np.uint8)})


def unpack_tracks(content: bytes) -> tuple[list[Track], Any]:
    arrays: dict[str, Any] = load(content)
    firsts, facts = json.loads(arrays["facts"].tobytes())
    own = ({name: arrays[f"{number} {name}"] for name in _ARRAYS} for number in range(len(firsts)))
    return [Track(first, **each) for first, each in zip(firsts, own, strict=True)], facts


def joined_records(parts: Sequence[Record]) -> Record:
    """Make one record of parts that follow each other, and whose athletes have their numbers."""
    cuts = [cut for part in parts for cut in part.cuts]
    chains: list[list[Track]] = []
    latest: dict[int, list[Track]] = {}
    for track in sorted((t for part in parts for t in part.tracks), key=lambda t: t.first):
        chain = latest.get(track.athlete)
        if not (chain and _goes_on(chain[-1], track, cuts)):
            chains.append(chain := [])
            latest[track.athlete] = chain
        chain.append(track)
    onsets = np.concatenate([part.onsets for part in parts])
    tracks = list(map(joined, chains))
    return replace(parts[0], end=parts[-1].end, tracks=tracks, cuts=cuts, onsets=onsets)


def windows(parts: Iterable[Record], margin: int) -> Iterator[tuple[Record, int, int]]:
    """Yield records that overlap by a margin, each with the steps that it is to answer for."""
    held: list[Record] = []
    first = None
    for part in parts:
        held.append(part)
        first = part.first if first is None else first
        while part.end > (end := first + WINDOW_STEPS) + margin:
            yield joined_records(held).between(first - margin, end + margin), first, end
            held, first = [each for each in held if each.end > end - margin], end
    assert first is not None
    yield joined_records(held).between(first - margin, held[-1].end), first, held[-1].end


def _goes_on(before: Track, after: Track, cuts: list[int]) -> bool:
    gap = after.first - before.end
    way = np.linalg.norm(after.hips[0] - before.hips[-1]) / min(after.sides[0], before.sides[-1])
    is_near = 0 <= gap <= JOINED_STEPS and way < 0.3 + gap / RATE
    return bool(is_near) and not any(before.end <= cut <= after.first for cut in cuts)
