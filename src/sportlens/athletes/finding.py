"""Finds people who are not followed yet.

Whatever moves otherwise than the camera and the known people may be one, and the pose network says
whether it is.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sportlens.athletes.joints import ELBOWS, SHOULDERS
from sportlens.athletes.posing import Body, Crop, Poser
from sportlens.athletes.steps import Step
from sportlens.core.arrays import Floats

LEAST_BLOB = 2.0  # the sum of the change in a blob, in the small picture's pixels
MOST_BLOBS = 8  # of each step
FAILED_TRIES = (5, 3, 1)  # in a shot's first search, in its second or an urgent one, and in others
CELLS = 12  # places where tries fail are counted on a grid of this many cells down
PRESENCES = (0.1, 0.5, 0.9)  # The network must grow surer as the crop settles on a person.
LEAST_SIDE, LEAST_PIXELS = 0.04, 28  # A smaller person's joints are guesswork.


@dataclass(frozen=True)
class Blob:
    """A patch that moved, in the frame's pixels."""

    step: Step
    middle: Floats
    size: Floats
    energy: float


class Finder:
    """It remembers where its tries have failed in one shot, and tries there less and less often."""

    def __init__(self, poser: Poser) -> None:
        self._poser = poser
        self._failures: Counter[tuple[int, ...]] = Counter()
        self._searches = 0

    def search(
        self,
        steps: Sequence[Step],
        known_at: Callable[[int], list[Body]],
        take: Callable[[Step, Body], bool],
        *,
        is_urgent: bool,
    ) -> None:
        """Try the strongest movement in these steps. `take` says whether it keeps a person.

        A search `is_urgent` if someone has just been lost, or nobody is followed.
        """
        blobs = [blob for step in steps for blob in _blobs(step, known_at(step.number))]
        blobs.sort(key=lambda blob: -blob.energy / 4 ** self._failures[_cell(blob)])
        tried, tries_left = (
            set(),
            FAILED_TRIES[1 if is_urgent and self._searches else min(self._searches, 2)],
        )
        self._searches += 1
        for blob in blobs:
            cell, known = _cell(blob), known_at(blob.step.number)
            is_due = self._searches % 2 ** min(self._failures[cell] // 2, 3) == 0
            if cell in tried or not is_due or any(_is_on(blob, body) for body in known):
                continue
            tried.add(cell)
            body = self._person_at(blob, known)
            if not (body and take(blob.step, body)):
                self._failures[cell] += 1
                if not (tries_left := tries_left - 1):
                    return

    def _person_at(self, blob: Blob, known: list[Body]) -> Body | None:
        step = blob.step
        for first in _first_crops(blob, known):
            wanted = first
            for least in PRESENCES:
                [body] = self._poser.bodies(step, [wanted])
                wanted = Crop(body.middle, body.side, body.tilt, known)
                if body.presence < least:
                    break
            else:
                # With the arms out of view too, it is a close-up of a face.
                has_arms = (body.joints[[*SHOULDERS, *ELBOWS], 1] < step.size[1]).sum() > 2
                is_there = (abs(blob.middle - body.middle) < 0.6 * body.side).all()
                is_large = body.side >= max(LEAST_SIDE * step.size[1], LEAST_PIXELS)
                if has_arms and is_there and is_large and not any(map(body.is_same_person, known)):
                    return body
        return None


def _first_crops(blob: Blob, known: list[Body]) -> Iterator[Crop]:
    """A blob may be a whole body or one limb, and a wide one may be a body that lies."""
    length, most = float(blob.size.max()), 1.6 * blob.step.size[1]
    for factor in (1.4, 2.8):
        yield Crop(blob.middle, min(factor * length, most), 0, known)
    for tilt in (np.pi / 2, -np.pi / 2) if blob.size[0] > 1.5 * blob.size[1] else ():
        yield Crop(blob.middle, min(1.4 * length, most), tilt, known)


def _cell(blob: Blob) -> tuple[int, ...]:
    return tuple((blob.middle * CELLS / blob.step.size[1]).astype(int).tolist())


def _is_on(blob: Blob, body: Body) -> bool:
    return bool(
        ((body.joints.min(axis=0) < blob.middle) & (blob.middle < body.joints.max(axis=0))).all()
    )


def _blobs(step: Step, known: list[Body]) -> list[Blob]:
    """People are taller than wide, so patches above each other are joined sooner."""
    change, scale = step.change.copy(), step.scale
    for body in known:
        hull = cv2.convexHull((body.joints * scale).astype(np.int32))
        cv2.fillConvexPoly(change, hull, (0,))
        cv2.polylines(change, [hull], True, (0,), max(round(0.3 * body.side * scale), 1))
    joined = cv2.dilate(np.asarray(change > 0.2, np.uint8), np.ones((9, 5), np.uint8))
    count, numbers, boxes, _ = cv2.connectedComponentsWithStats(joined)
    energies = np.bincount(np.ravel(numbers), change.ravel(), count)
    strongest = [
        n for n in np.argsort(-energies)[: MOST_BLOBS + 1] if n and energies[n] >= LEAST_BLOB
    ]
    corners, sizes = boxes[:, :2] / scale, boxes[:, 2:4] / scale
    return [Blob(step, corners[n] + sizes[n] / 2, sizes[n], float(energies[n])) for n in strongest]
