"""One person's joints in one frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sportlens.athletes.movement import crop
from sportlens.athletes.steps import Step
from sportlens.core.arrays import Floats
from sportlens.networks.pose import SIDE, PoseNetwork

# The network's landmarks that we keep: the nose, and then left and right of each pair.
LANDMARKS = [0, 7, 8, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 23, 24, 25, 26, 27, 28, 31, 32]
NOSE = 0
EARS, SHOULDERS, ELBOWS, WRISTS, LITTLE_FINGERS, FOREFINGERS, HIPS, KNEES, ANKLES, TOES = (
    [left, left + 1] for left in range(1, len(LANDMARKS), 2)
)
MIRRORED = [NOSE, *(joint for left in range(1, len(LANDMARKS), 2) for joint in (left + 1, left))]
BONES = [
    SHOULDERS,
    HIPS,
    *(
        [upper[side], lower[side]]
        for upper, lower in [
            (SHOULDERS, ELBOWS),
            (ELBOWS, WRISTS),
            (SHOULDERS, HIPS),
            (HIPS, KNEES),
            (KNEES, ANKLES),
        ]
        for side in (0, 1)
    ),
]
# Two more landmarks tell where the next crop goes: the body's centre, and a point on its circle.
CENTRE, CIRCLE, CROP_SIDES = 33, 34, 2.5


@dataclass(frozen=True)
class Body:
    joints: Floats
    """The place of each of `LANDMARKS`, in the frame's pixels."""
    metres: Floats
    """The same in three dimensions, about the hips."""
    square: Floats
    """The middle (x, y) and the side of the crop that suits this body."""
    presence: float
    shirt: Floats
    """The colour of the trunk, from 0 to 1."""
    movement: float
    """How much the picture changed there. The joints jitter too much to show who is still."""

    @cached_property
    def side(self) -> float:
        return float(self.square[2])

    @property
    def stretch(self) -> float:
        """The distance from the nose to the farther ankle, as a share of the square's side."""
        distances = np.linalg.norm(self.joints[ANKLES] - self.joints[NOSE], axis=1)
        return float(distances.max()) / self.side

    def is_same_person(self, other: "Body") -> bool:
        gap = np.linalg.norm(self.joints - other.joints, axis=1).mean()
        return bool(gap < 0.1 * max(self.side, other.side))


def find_body(network: PoseNetwork, step: Step, square: Floats) -> Body:
    """Look for a person in a square of the frame."""
    pixels = crop(step.frame, square, SIDE)
    landmarks, presence, metres = network(pixels)
    places = (landmarks[:, :2] / SIDE - 0.5) * square[2] + square[:2]
    side = max(CROP_SIDES * float(np.linalg.norm(places[CIRCLE] - places[CENTRE])), 8)
    x, y = landmarks[LANDMARKS][[*SHOULDERS, *HIPS], :2].mean(axis=0).clip(8, SIDE - 8).astype(int)
    shirt = pixels[y - 8 : y + 8, x - 8 : x + 8].mean(axis=(0, 1)) / 255
    joints, square = places[LANDMARKS], np.append(places[CENTRE], side)
    return Body(joints, metres[LANDMARKS], square, presence, shirt, step.change_about(joints))
