"""Draws a tennis match of stick figures, whose joints have known angles. All of it is synthetic.

The pose network sees no person in a drawing, so the figures' tracks are given too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from sportlens.athletes import joints as body
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track

KITS = {"Blue": "#2f86eb", "Orange": "#f07c2c"}
BASELINE, SIDELINE = 8.0, 4.1  # metres from the middle of the court
# In degrees: at rest, in the backswing, at the contact and in the follow-through. `turn` is where
# the upper arm points: 0 is to the athlete's right, and 90 is ahead.
SWINGS = {
    "forehand": {
        "elbow": (110, 105, 155, 75),
        "shoulder": (25, 65, 70, 100),
        "turn": (40, -45, 15, 140),
    },
    "backhand": {
        "elbow": (110, 80, 168, 160),
        "shoulder": (25, 50, 62, 120),
        "turn": (40, 175, 140, 10),
    },
    "serve": {
        "elbow": (110, 60, 170, 140),
        "shoulder": (25, 110, 160, 45),
        "turn": (40, -10, 20, 130),
    },
}
LEGS = {"knee": (160, 125, 140, 165), "trunk": (8, 16, 20, 12)}
PHASES_S, PHASE_WIDTHS_S = (-0.33, 0, 0.3), (0.16, 0.11, 0.16)


@dataclass(frozen=True)
class Hit:
    time_s: float
    label: str
    player: str
    place: tuple[float, float]
    """The metres across the court, and from the net."""
    manner: float
    """How many degrees this stroke's angles lie from the usual."""
    outcome: str = ""


def invented_match(seconds: float, seed: int = 0, pause_s: float = 9) -> list[Hit]:
    rng, hits, time_s, rally = np.random.default_rng(seed), [], 2.0, 0
    while (count := min(2 + int(rng.gamma(2.2, 2.2)), int((seconds - time_s) / 1.7))) > 0:
        gap_s = rng.uniform(1.0, 1.45)
        for number in range(count):
            label = str(rng.choice(["forehand", "backhand"], p=[0.6, 0.4])) if number else "serve"
            player = list(KITS)[(rally // 4 + number) % 2]
            across = {"serve": 0, "forehand": 1.6, "backhand": -1.8}[label] + rng.normal(0, 0.9)
            place = across, BASELINE - abs(rng.normal(0, 1.3)) * bool(number)
            outcome = str(rng.choice(["error", "error", "winner"])) * (number == count - 1)
            hits.append(
                Hit(round(time_s * 25) / 25, label, player, place, rng.normal(0, 6), outcome)
            )
            time_s += gap_s + rng.uniform(-0.1, 0.2)
        time_s, rally = time_s + pause_s * rng.uniform(0.8, 1.4), rally + 1
    return hits


def angles_at(hits: Sequence[Hit], times_s: np.ndarray) -> dict[str, np.ndarray]:
    """Give the true angles of the one player who plays these hits."""
    rest = SWINGS["serve"] | LEGS
    angles = {name: np.full(len(times_s), float(own[0])) for name, own in rest.items()}
    for hit in hits:
        near = slice(*np.searchsorted(times_s, [hit.time_s - 1.2, hit.time_s + 1.2]))
        bells = np.exp(-0.5 * ((times_s[near, None] - hit.time_s - PHASES_S) / PHASE_WIDTHS_S) ** 2)
        for name, (still, *phases) in (SWINGS[hit.label] | LEGS).items():
            angles[name][near] += bells @ (
                np.subtract(phases, still) + hit.manner * (1 - 0.6 * (name == "trunk"))
            )
    return {name: own if name == "turn" else own.clip(2, 178) for name, own in angles.items()}


def metres_of(angles: dict[str, np.ndarray]) -> np.ndarray:
    """Build a right-hander from the angles: T x joints, to their right, down and ahead."""
    turns = {name: np.radians(own)[:, None] for name, own in angles.items()}
    right, down, ahead = np.eye(3)
    spine = np.sin(turns["trunk"]) * ahead - np.cos(turns["trunk"]) * down
    chest, bend = np.cross(spine, right), (np.pi - turns["knee"]) / 2
    joints = np.zeros((len(spine), len(body.LANDMARKS), 3))
    joints[:, body.NOSE] = 0.72 * spine + 0.05 * chest
    for side, sign in enumerate((-1, 1)):
        own = (
            turns if side else {"shoulder": 0.3 + turns["shoulder"] / 3, "elbow": 2.2, "turn": 0.5}
        )
        out = sign * np.cos(own["turn"]) * right + np.sin(own["turn"]) * chest
        upper = np.sin(own["shoulder"]) * out - np.cos(own["shoulder"]) * spine
        inward = np.cos(own["shoulder"]) * out + np.sin(own["shoulder"]) * spine
        lower = np.sin(own["elbow"]) * inward - np.cos(own["elbow"]) * upper
        hip, legs = sign * 0.16 * right, (down + sign * 0.25 * right) / np.hypot(1, 0.25)
        elbow = (shoulder := hip + 0.52 * spine) + 0.31 * upper
        knee = hip + 0.45 * (np.cos(bend) * legs + np.sin(bend) * ahead)
        ankle = knee + 0.45 * (np.cos(bend) * legs - np.sin(bend) * ahead)
        places = [0.72 * spine + hip / 2, shoulder, elbow, elbow + 0.28 * lower]
        places += [elbow + 0.34 * lower] * 2 + [hip, knee, ankle, ankle + 0.12 * ahead]
        for pair, place in enumerate(places):
            joints[:, 1 + 2 * pair + side] = place
    return joints


def projected(places: np.ndarray) -> np.ndarray:
    """Turn metres across, down and beyond the net into heights of the picture, from its middle."""
    across, down, beyond = np.moveaxis(places, -1, 0)
    return np.stack([across, down + 5.2], -1) * (1.35 / (beyond + 18))[..., None] - (0, 0.34)


def poses_at(
    hits: Sequence[Hit], player: str, times_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give a player's joints in the picture, and in metres as the camera sees them."""
    own, facing = [hit for hit in hits if hit.player == player], 1 if player == "Blue" else -1
    metres = metres_of(angles_at(own, times_s)) * (facing, 1, facing)
    if not own:
        own = [Hit(0, "", player, (0, BASELINE), 0)]
    keys_s = [hit.time_s + offset for hit in own for offset in (-0.25, 0.25)]
    across, back = (
        np.interp(times_s, keys_s, np.repeat(c, 2)) for c in np.array([h.place for h in own]).T
    )
    ground = np.stack([facing * across, -metres[:, body.ANKLES[0], 1], -facing * back], -1)
    return projected(metres + ground[:, None]), metres


def tracks_of(hits: Sequence[Hit], seconds: float) -> list[Track]:
    tracks, count = [], round(seconds * RATE)
    for number, player in enumerate(KITS):
        joints, metres = poses_at(hits, player, np.arange(count) / RATE)
        sides = np.full(count, 1.3 * np.median(np.ptp(joints[..., 1], axis=1)))
        parts = [joints, metres, np.ones(joints.shape[:2]), sides, np.zeros((count, 2))]
        parts += [np.full(count, 0.2), np.full((2, 3), 0.2 + 0.6 * number)]
        tracks.append(Track(0, *(part.astype(np.float32) for part in parts)))
    return tracks


def court_corners(size: tuple[int, int]) -> list[tuple[float, float]]:
    corners = np.array([(-1, 0, 1), (1, 0, 1), (1, 0, -1), (-1, 0, -1)]) * (SIDELINE, 0, BASELINE)
    return list(map(tuple, (projected(corners) * size[1] + np.divide(size, 2)).tolist()))


def pictures_of(
    hits: Sequence[Hit], times_s: np.ndarray, size: tuple[int, int]
) -> Iterator[Image.Image]:
    court, unit = Image.new("RGB", size, "#1d4b43"), size[1]
    pen, net = ImageDraw.Draw(court), projected(np.array([(-4.6, -0.4, 0), (4.6, -0.4, 0)]))
    pen.polygon(court_corners(size), "#2b6a5c", "#dfeee9", max(unit // 300, 1))
    _line(pen, net * unit + np.divide(size, 2), "#dfeee9", unit / 170)
    poses = {name: poses_at(hits, name, times_s)[0] * unit + np.divide(size, 2) for name in KITS}
    for frame in range(len(times_s)):
        pen = ImageDraw.Draw(picture := court.copy())
        for player, kit in reversed(KITS.items()):
            joints = poses[player][frame]
            width = 0.16 * np.linalg.norm(joints[body.HIPS[0]] - joints[body.SHOULDERS[0]])
            wrist, reach = joints[body.WRISTS[1]], joints[body.WRISTS[1]] - joints[body.ELBOWS[1]]
            _line(pen, np.array([wrist, wrist + reach]), "white", width / 3)
            pen.circle(
                tuple(wrist + 1.45 * reach), 1.5 * width, None, "white", round(width / 4) or 1
            )
            for bone in body.BONES:
                _line(pen, joints[bone], kit, width)
            pen.circle(tuple(joints[body.NOSE]), 1.5 * width, kit)
        yield picture


def _line(pen: ImageDraw.ImageDraw, ends: np.ndarray, colour: str, width: float) -> None:
    pen.line(ends.ravel().tolist(), colour, round(width) or 1)
    for end in ends.tolist():
        pen.circle(end, width / 2, colour)
