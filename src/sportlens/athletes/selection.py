"""Tells the athletes from the other people who move in a video."""

import numpy as np

from sportlens.athletes.joints import SHOULDERS
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track, tracks_between

MOST_ATHLETES = 4
JUDGED_STEPS = 10 * RATE  # people are compared over this long
LEAST_ACTIVITY_SHARE = 0.25  # of the most active person's
# Someone this much smaller than the largest athlete, and at the side, is on the next court.
SMALL_SHARE, SIDE_FROM_MIDDLE = 0.6, 0.5
SEATED_SWAY = 0.04  # of the body's crop


def athletes_among(
    people: list[Track], *, has_area: bool = False, may_sit: bool = False
) -> list[Track]:
    """An athlete is, at some time, among the four most active people, and not off to the side.

    With `has_area`, all these people stand where the user has said that the players do. With
    `may_sit`, those who stay in one place count too, as a player may in a clip of one stroke.
    """
    people = [each for each in people if not _is_double(each, people)]
    return [
        person
        for person in people
        if any(
            _plays(person.between(first, first + JUDGED_STEPS), people, has_area, may_sit)
            for first in range(person.first, person.end, JUDGED_STEPS)
        )
    ]


def _is_double(track: Track, people: list[Track]) -> bool:
    """Where two people overlap, the pose network may make a third of their parts."""
    is_near = np.zeros(len(track), bool)
    for other in tracks_between((t for t in people if len(t) > len(track)), track.first, track.end):
        rows = slice(other.first - track.first, other.end - track.first)
        is_near[rows] |= np.linalg.norm(track.hips[rows] - other.hips, axis=1) < 0.25 * other.sides
    return bool(is_near.mean() > 0.7)


def _plays(own: Track, people: list[Track], has_area: bool, may_sit: bool) -> bool:
    present = [t for t in tracks_between(people, own.first, own.end) if 2 * len(t) >= len(own)]
    least = LEAST_ACTIVITY_SHARE * max(track.activity() for track in present)
    largest = max(np.median(track.sides) for track in present if track.activity() >= least)

    def is_aside(track: Track) -> bool:
        is_small = not has_area and np.median(track.sides) < SMALL_SHARE * largest
        return bool(is_small and abs(np.median(track.hips[:, 0])) > SIDE_FROM_MIDDLE)

    sits = not may_sit and _sway(own) < min(SEATED_SWAY, max(map(_sway, present)) / 4)
    if sits or is_aside(own):
        return False
    levels = sorted((track.activity() for track in present if not is_aside(track)), reverse=True)
    return own.activity() >= max(
        LEAST_ACTIVITY_SHARE * levels[0] * (not has_area), levels[:MOST_ATHLETES][-1]
    )


def _sway(track: Track) -> float:
    """Measure how far the shoulders stray. An umpire may seem active when a player passes by."""
    places = track.joints[:, SHOULDERS].mean(axis=1) - track.camera
    strays = np.linalg.norm(places - np.median(places, axis=0), axis=1)
    return float(np.quantile(strays, 0.75) / np.median(track.sides))
