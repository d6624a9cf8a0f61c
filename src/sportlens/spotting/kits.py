"""Tells who acted from what they wear, so that people keep their names when they change ends."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats
from sportlens.spotting.places import Moment, others_about, side_of

Kits = list[tuple[str, list[float]]]
"""Each name with a kit: the trunk's and the thighs' red, green and blue, from 0 to 1."""

# Distances are in the units of CIELAB, where about 10 is a difference that anyone sees at once.
LEAST_CONTRAST = 14.0  # Two kits that differ by less are too alike to tell.
OTHER_KIT = 45.0  # A kit that differs by more is someone else's.
LEAST_LEAD = 0.25  # The best name must fit better than the next by this share of their contrast.
WEIGHTS = np.array([0.7, 1, 1, 0.4, 0.6, 0.6])  # Shadows change lightness, and thighs are small.
SAME_KITS = 25.0  # Two files show the same people if neither kit differs by more.
LEAST_CHROMA, CAST = 17.0, 0.45  # A hall's light gives a grey this much chroma for its lightness.
HUES = {"red": 25, "orange": 60, "yellow": 100, "green": 145, "blue": 265, "purple": 320}
GREYS = {"black": 20, "grey": 42, "white": 62}  # Their lightness, as a camera in a hall sees them.


def kits_at(moment: Moment, tracks: Sequence[Track]) -> Floats:
    """Give the athlete's kit and that of the other side, as 2 x 6. With no other side it is NaN."""
    side = side_of(moment, tracks)
    others = [t for t in tracks if others_about(moment, [t], RATE)]
    rivals = [t.colours.ravel() for t in others if side_of(Moment(moment.step, t), tracks) != side]
    return np.array(
        [moment.track.colours.ravel(), np.mean(rivals or [np.full(6, np.nan)], axis=0)], np.float32
    )


def names_by_kit(worn: Floats, kits: Kits) -> list[str | None]:
    """Name the athlete of each of N x 2 x 6 `kits_at`, or give None where that is in doubt.

    The other side's kit counts too, since it must be someone else's in the same light.
    """
    if not (kits and len(worn)):
        return [None] * len(worn)
    names, known = np.array([name for name, _ in kits]), _seen(np.array([kit for _, kit in kits]))
    own, rival = (cdist(_seen(np.nan_to_num(worn[:, n])), known) for n in (0, 1))
    differs, contrasts = names[:, None] != names, cdist(known, known)
    rivals = np.where(differs, rival[:, None], np.inf).min(axis=2).clip(max=OTHER_KIT)
    costs = np.where(np.isnan(worn[:, 1, :1]), own, (own + rivals) / 2)
    found: list[str | None] = []
    for row, best in enumerate(costs.argmin(axis=1)):
        others = np.flatnonzero(differs[best])
        second = others[costs[row, others].argmin()] if len(others) else best
        contrast, lead = contrasts[best, second], costs[row, second] - costs[row, best]
        is_clear = second == best or (contrast >= LEAST_CONTRAST and lead >= LEAST_LEAD * contrast)
        found.append(str(names[best]) if is_clear and own[row, best] <= OTHER_KIT else None)
    return found


def two_kits(worn: Floats) -> Kits:
    """Find the two sides' kits among N x 2 x 6 `kits_at`, and name them after their colours."""
    if not len(pairs := worn[~np.isnan(worn).any(axis=(1, 2))]):
        return []
    differences = _seen(pairs[:, 0]) - _seen(pairs[:, 1])
    is_swapped = differences @ np.linalg.svd(differences, full_matrices=False)[2][0] < 0
    kits = np.median(np.where(is_swapped[:, None, None], pairs[:, ::-1], pairs), axis=0)
    kits = kits[np.argsort(-_seen(kits)[:, 0])]
    if np.linalg.norm(np.diff(_seen(kits), axis=0)) < LEAST_CONTRAST:
        return []
    names = [_colour_name(*lab) for lab in _lab(kits[:, :3]).tolist()]
    if names[0] == names[1]:
        names = [f"lighter {names[0]}", f"darker {names[0]}"]
    return list(zip(names, kits.tolist(), strict=True))


def among_known(pair: Kits, known: list[Kits]) -> Kits:
    """Give two kits the names of a `known` pair that they match, or else names that are new."""
    own = _seen(np.array([kit for _, kit in pair]))
    gaps = [
        (np.linalg.norm(own - _seen(np.array([kit for _, kit in order])), axis=1).max(), order)
        for other in known
        for order in (other, other[::-1])
    ]
    gap, nearest = min(gaps, default=(np.inf, pair))
    if gap <= SAME_KITS:
        return [(name, kit) for (name, _), (_, kit) in zip(nearest, pair, strict=True)]
    taken = {name for other in known for name, _ in other}
    numbered = ([name, *(f"{name} {n}" for n in range(2, len(taken) + 2))] for name, _ in pair)
    return [
        (next(name for name in names if name not in taken), kit)
        for names, (_, kit) in zip(numbered, pair, strict=True)
    ]


def _colour_name(lightness: float, red: float, yellow: float) -> str:
    if np.hypot(red, yellow) < max(LEAST_CHROMA, CAST * lightness):
        return min(GREYS, key=lambda name: abs(GREYS[name] - lightness))
    hue = np.degrees(np.arctan2(yellow, red))
    return min(HUES, key=lambda name: abs((HUES[name] - hue + 180) % 360 - 180))


def kit_names() -> list[str]:
    """List the names that `two_kits` may give, and those of a few more people in each colour."""
    forms = ("{}", "lighter {}", "darker {}", *(f"{{}} {number}" for number in range(2, 6)))
    return [form.format(colour) for form in forms for colour in (*HUES, *GREYS)]


def _lab(colours: Floats) -> Floats:
    rgb = colours.reshape(1, -1, 3).astype(np.float32)
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)[0])


def _seen(kits: Floats) -> Floats:
    """Place kits so that their distances are as the eye sees them."""
    return np.asarray(_lab(kits).reshape(-1, 6) * WEIGHTS)
