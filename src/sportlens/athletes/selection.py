"""Finds a video's athletes among the people who move in it, and keeps their tracks in the cache."""

from pathlib import Path

import numpy as np

from sportlens.athletes.steps import RATE, WORKING_SIDE
from sportlens.athletes.tracking import follow_people
from sportlens.athletes.tracks import Track, packed, tracks_between, unpacked
from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.core.progress import Advance
from sportlens.media.clips import Clip, open_clip
from sportlens.media.digests import file_digest
from sportlens.networks.pose import PoseNetwork

VERSION = "tracks-3"  # it keys the cache, so it changes whenever the tracks would
JUDGED_STEPS = 10 * RATE  # people are compared over this long
LEAST_ACTIVITY_SHARE = 0.3  # of the most active person's
# Someone this much smaller than the largest athlete, and at the side, is on the next court.
SMALL_SHARE, SIDE_FROM_MIDDLE = 0.6, 0.5


def cache_key(path: Path) -> str:
    return digest(VERSION, file_digest(path))


def video_athletes(
    network: PoseNetwork, path: Path, advance: Advance = lambda _: None
) -> list[Track]:
    """Give the athletes of a whole video, which is read only if the cache lacks them."""
    key = cache_key(path)
    if known := cache_get([key]):
        return unpacked(known[key])
    with open_clip(path, WORKING_SIDE) as clip:
        tracks = find_athletes(network, clip, advance)
    cache_put({key: packed(tracks)})
    return tracks


def find_athletes(
    network: PoseNetwork, clip: Clip, advance: Advance = lambda _: None
) -> list[Track]:
    people = follow_people(network, clip, advance)
    return sorted((each for each in people if _is_athlete(each, people)), key=lambda t: t.first)


def _is_athlete(person: Track, people: list[Track]) -> bool:
    """An athlete is, at some time, nearly as active as anyone, and is not far off to the side."""
    for first in range(person.first, person.end, JUDGED_STEPS):
        own = person.between(first, first + JUDGED_STEPS)
        present = [t for t in tracks_between(people, own.first, own.end) if 2 * len(t) >= len(own)]
        least = LEAST_ACTIVITY_SHARE * max(track.activity() for track in present)
        largest = max(np.median(track.sides) for track in present if track.activity() >= least)
        is_aside = abs(np.median(own.hips[:, 0])) > SIDE_FROM_MIDDLE
        if own.activity() >= least and not (
            is_aside and np.median(own.sides) < SMALL_SHARE * largest
        ):
            return True
    return False
