"""Finds the joints of one person in each of some square crops of a frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from sportlens.athletes.joints import ANKLES, HIPS, KNEES, LANDMARKS, NOSE, SHOULDERS
from sportlens.athletes.movement import FILL, crop
from sportlens.athletes.steps import Step, brightened
from sportlens.core.arrays import Floats, Pixels
from sportlens.core.parallel import map_threads
from sportlens.networks.pose import SIDE, PoseNetwork

# Two more landmarks tell where the next crop goes: the body's centre, and a point on its circle.
CENTRE, CIRCLE, CROP_SIDES = 33, 34, 2.5
LEAST_TURN = np.radians(45)  # The network copes with less, and knows then which way is down.
TRUNK = [*SHOULDERS, *HIPS]


@dataclass(frozen=True)
class Body:
    joints: Floats
    """The place of each of `LANDMARKS`, in the frame's pixels."""
    metres: Floats
    """The same in three dimensions, about the hips."""
    confidence: Floats
    """How likely each joint is to be in view and not hidden."""
    middle: Floats
    """This, `side` and `tilt` give the crop that suits this body."""
    side: float
    tilt: float
    """The angle from upright to the body's axis, clockwise, in radians."""
    presence: float
    colours: Floats
    """The colours of the trunk and of the thighs, as 2 x 3 from 0 to 1."""
    shown: float
    """When its frame starts, in steps."""
    movement: float
    """How much the picture changed about it."""

    @property
    def is_sure(self) -> bool:
        """The network also sees faint bodies in a court's lines, but those do not move."""
        return self.presence >= (0.85 if self.movement > 0.03 else 0.985)

    @property
    def stretch(self) -> float:
        """The distance from the nose to the farther ankle, as a share of the crop's side."""
        distances = np.linalg.norm(self.joints[ANKLES] - self.joints[NOSE], axis=1)
        return float(distances.max()) / self.side

    @cached_property
    def trunk(self) -> Floats:
        """The middles of the shoulders and of the hips. They stay when left and right swap."""
        return np.asarray(self.joints[TRUNK].reshape(2, 2, 2).mean(axis=1))

    def is_same_person(self, other: "Body") -> bool:
        gap = np.linalg.norm(self.trunk - other.trunk, axis=1).mean()
        return bool(gap < 0.09 * max(self.side, other.side))


@dataclass(frozen=True)
class Crop:
    middle: Floats
    side: float
    tilt: float = 0
    hidden: Sequence[Body] = ()
    """Other people who are painted over, since the network finds only one."""


class Poser:
    """Runs the pose network on a batch of crops, on as many cores as are free."""

    def __init__(self, network: PoseNetwork) -> None:
        self._network = network
        self._frame: tuple[Step, Pixels] | None = None

    def take(self, step: Step, frame: Pixels) -> None:
        """Keep a frame that has just been made, so that it is not made again."""
        self._frame = step, frame

    def bodies(self, step: Step, crops: Sequence[Crop]) -> list[Body]:
        if not crops:
            return []
        if not self._frame or self._frame[0] is not step:
            self._frame = step, step.pixels()
        return map_threads(partial(self._body, step, self._frame[1]), crops)

    def _body(self, step: Step, frame: Pixels, wanted: Crop) -> Body:
        turn = wanted.tilt if abs(wanted.tilt) > LEAST_TURN else 0
        cosine, sine, middle = np.cos(turn), np.sin(turn), wanted.middle
        rotation = np.array([[cosine, -sine], [sine, cosine]])
        turning = np.column_stack([rotation, middle - rotation @ middle])
        pixels = brightened(crop(frame, np.append(middle, wanted.side), SIDE, turning), step.gain)
        for other in wanted.hidden:
            outline = ((other.joints - middle) @ rotation / wanted.side + 0.5) * SIDE
            _paint_over(pixels, outline, 0.09 * other.side / wanted.side * SIDE)
        landmarks, presence, metres = self._network(pixels)
        places = (landmarks[:, :2] / SIDE - 0.5) * wanted.side @ rotation.T + middle
        kept, axis = landmarks[LANDMARKS], places[CIRCLE] - places[CENTRE]
        thighs = 0.7 * kept[HIPS, :2] + 0.3 * kept[KNEES, :2]
        shirt = _colour(pixels, kept[TRUNK, :2].mean(axis=0), 8)
        return Body(
            joints=places[LANDMARKS],
            metres=np.column_stack([metres[LANDMARKS, :2] @ rotation.T, metres[LANDMARKS, 2]]),
            confidence=np.exp(-np.logaddexp(0, -kept[:, 3:].min(axis=1))),
            middle=places[CENTRE],
            side=max(CROP_SIDES * float(np.linalg.norm(axis)), 8),
            tilt=float(np.arctan2(axis[0], -axis[1])),
            presence=presence,
            colours=np.array(
                [shirt, (_colour(pixels, thighs[0], 3) + _colour(pixels, thighs[1], 3)) / 2]
            ),
            shown=step.shown,
            movement=step.change_about(places[LANDMARKS]),
        )


def _paint_over(pixels: Pixels, joints: Floats, margin: float) -> None:
    hull = cv2.convexHull(joints.clip(-9 * SIDE, 9 * SIDE).astype(np.int32))
    cv2.fillConvexPoly(pixels, hull, (FILL,) * 3)
    cv2.polylines(pixels, [hull], True, (FILL,) * 3, int(np.clip(margin, 1, SIDE)))


def _colour(pixels: Pixels, place: Floats, reach: int) -> Floats:
    x, y = place.clip(reach, SIDE - reach).astype(int)
    return np.asarray(
        np.divide(cv2.mean(pixels[y - reach : y + reach, x - reach : x + reach])[:3], 255)
    )
