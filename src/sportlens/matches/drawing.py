"""Works out the colours and the shapes of the report's charts. The template draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from sportlens.core.arrays import Floats, Ints
from sportlens.data.samples import name_key
from sportlens.matches.technique import ANGLES, Technique
from sportlens.outputs.motions import CONTACT, OFFSETS

# Each stands out from both a light and a dark page. A player in a kit of one of them gets that.
COLOURS = {
    "blue": "#2f86eb",
    "orange": "#f07c2c",
    "green": "#1fa971",
    "purple": "#9a6cf0",
    "pink": "#e85fae",
    "yellow": "#d4a900",
    "red": "#e5484d",
    "cyan": "#12a8bd",
    "brown": "#a9744a",
}
CHART = (140, 72)
LEAST_RANGE = 40  # degrees


@dataclass(frozen=True)
class Curve:
    """One angle about the contact, as the paths of an SVG whose size is `CHART`."""

    name: str
    at_contact: str
    mean: str
    band: str
    contact: tuple[float, float | None]
    scale: tuple[int, int]
    """The degrees at the bottom and at the top."""


def colours_of(players: Sequence[str]) -> dict[str, str]:
    free, named = dict(COLOURS), dict[str, str]()
    for player in players:
        words = name_key(player).replace("light blue", "cyan").split()
        if word := next((word for word in words if word in free), None):
            named[player] = free.pop(word)
    if "cyan" not in free:  # The two are too alike.
        free.pop("blue", None)
    others = cycle(free.values() or COLOURS.values())
    return {player: named.get(player) or next(others) for player in players}


def curves_of(techniques: Sequence[Technique]) -> dict[Technique, list[Curve]]:
    """An angle has one scale in all its charts, so that they can be compared by eye."""
    edges = [each.mean + sign * each.spread for each in techniques for sign in (-1, 1)]
    scales = [_scale(own) for own in np.concatenate(edges).T] if edges else []
    return {
        each: [
            _curve(name, each.at_contact()[n], each.mean[:, n], each.spread[:, n], scales[n])
            for n, name in enumerate(ANGLES)
        ]
        for each in techniques
    }


def _scale(degrees: Floats) -> tuple[int, int]:
    known = degrees[np.isfinite(degrees)].clip(0, 180)
    low = min(int(known.min(initial=180) // 10) * 10, 180 - LEAST_RANGE)
    return low, max(-int(-known.max(initial=0) // 10) * 10, low + LEAST_RANGE)


def _curve(name: str, text: str, mean: Floats, spread: Floats, scale: tuple[int, int]) -> Curve:
    across = np.linspace(0, CHART[0], len(OFFSETS))
    known = np.flatnonzero(np.isfinite(mean))
    runs = [run for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if len(run)]

    def down(degrees: Floats) -> Floats:
        return np.asarray(np.interp(degrees, scale, (CHART[1], 0)))

    def points(run: Ints, degrees: Floats) -> str:
        pairs = zip(across[run], down(degrees[run]), strict=True)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs)

    line = "".join(f"M{points(run, mean)}" for run in runs)
    band = "".join(f"M{points(r, mean + spread)} {points(r[::-1], mean - spread)}Z" for r in runs)
    height = round(float(down(mean)[CONTACT]), 1) if CONTACT in known else None
    return Curve(name, text, line, band, (round(across[CONTACT], 1), height), scale)
