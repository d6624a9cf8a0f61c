"""One person's poses while they are being followed, and the track that those become."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, takewhile

import numpy as np

from sportlens.athletes.posing import Body, Crop
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track, interpolated
from sportlens.core.arrays import Floats

LEAST_PRESENCE, USUAL_PRESENCE = 0.5, 0.96
LEAST_STRETCH = 0.26  # a body's stretch is about 0.6, and that of the joints in a ball about 0.1
FOLDED_PRESENCE = 0.999  # the usual presence that is asked of a body with less stretch
SIZE_CHANGE = 1.55  # a pose that differs more from the usual size is someone else's
CLEAR_MOVEMENT = 0.15
OTHER_COLOURS = 0.2  # Colours that differ by more, on average, are someone else's.
LONGEST_MISS = 10  # steps without a sure pose, before the person counts as lost
SEEN_STEPS = 1.5  # A step this near to a pose counts as seen.
MEETING = 0.35  # People whose middles are this share of a crop apart may be mixed up.
LEAST_GAIN = 0.04  # by which a swap must make their looks more alike


@dataclass(eq=False)
class Person:
    bodies: dict[int, Body] = field(default_factory=dict)
    """The poses by the number of their step. Not every step has one."""
    movements: dict[int, float] = field(default_factory=dict)
    """How much the picture changed about them. The joints jitter too much to show who is still."""

    def recent(self, number: int, direction: int) -> list[int]:
        """List the steps just before this one that have a pose, or none if the person is lost."""
        numbers = (number - direction * back for back in range(1, RATE + 1))
        known = [each for each in numbers if each in self.bodies]
        sure = (each for each in known if self.bodies[each].is_sure)
        return known if abs(number - next(sure, np.inf)) <= LONGEST_MISS else []

    def drop_doubtful_ends(self) -> None:
        """The network goes on seeing a faint body for a while where a person has gone."""
        for numbers in (sorted(self.bodies), sorted(self.bodies, reverse=True)):
            faint = takewhile(lambda n: n not in self.bodies or not self.bodies[n].is_sure, numbers)
            for number in list(faint):
                self.bodies.pop(number, None)

    def expected(self, number: int, known: Sequence[int], widening: float = 1) -> Crop:
        """Give the crop where the person is heading, from their `recent` steps."""
        last, earlier = self.bodies[known[0]], known[:2][-1]
        usual = self._usual_side(known)
        speed = (last.middle - self.bodies[earlier].middle) / max(abs(earlier - known[0]), 1)
        middle = last.middle + 0.7 * speed * min(abs(number - known[0]), 4)
        return Crop(middle, widening * (usual + max(last.side, usual)) / 2, last.tilt)

    def could_be(self, body: Body, known: Sequence[int]) -> bool:
        """A body that hardly moves must have the person's colours, or it is a court's lines."""
        is_alike = 1 / SIZE_CHANGE < body.side / self._usual_side(known) < SIZE_CHANGE
        if is_alike and body.movement < CLEAR_MOVEMENT:
            usual = np.median([each.colours for each in self.bodies.values()], axis=0)
            is_alike = abs(body.colours - usual).mean() < OTHER_COLOURS
        return is_alike and body.presence >= LEAST_PRESENCE

    def strangeness(self, body: Body, known: Sequence[int]) -> float:
        """Measure how unlike the poses at those steps a body is, in place, size and colours."""
        usual, nearest = self._usual_side(known), self.bodies[known[0]]
        gap = float(np.linalg.norm(body.middle - nearest.middle)) / min(usual, body.side)
        colours = np.median([self.bodies[number].colours for number in known], axis=0)
        return (
            gap + abs(float(np.log(body.side / usual))) + float(abs(body.colours - colours).mean())
        )

    def _usual_side(self, known: Sequence[int]) -> float:
        return sorted(self.bodies[number].side for number in known)[len(known) // 2]

    def activity(self, since: int = 0) -> float:
        return float(np.mean([each for n, each in self.movements.items() if n >= since] or [0]))

    def is_real(self) -> bool:
        """The pose network also sees a body in a ball or a logo, and may be fairly sure of it.

        It then folds the body up, with the feet by the head. A person who really is curled up, or
        whose legs are hidden, is kept if the network has next to no doubt.
        """
        bodies = self.bodies.values()
        is_folded = np.median([body.stretch for body in bodies]) < LEAST_STRETCH
        least = FOLDED_PRESENCE if is_folded else USUAL_PRESENCE
        return bool(np.median([body.presence for body in bodies]) >= least)

    def looks(self, numbers: Sequence[int]) -> Floats:
        """Describe the colours and the size at some steps."""
        bodies = [self.bodies[number] for number in numbers]
        return np.asarray(np.median([[*b.colours.ravel(), np.log(b.side)] for b in bodies], axis=0))

    def split_off(self, first: int) -> "Person":
        """Remove the poses from that step on, and give them as another person."""
        return Person(
            {n: self.bodies.pop(n) for n in list(self.bodies) if n >= first},
            {n: self.movements.pop(n) for n in list(self.movements) if n >= first},
        )

    def take(self, other: "Person") -> None:
        self.bodies |= other.bodies
        self.movements |= other.movements

    def as_track(self, size: tuple[int, int], camera: Mapping[int, Floats]) -> Track:
        """Give a pose for every step, from the true times of the frames that were posed."""
        numbers = sorted(self.bodies)
        bodies, steps = [self.bodies[n] for n in numbers], np.arange(numbers[0], numbers[-1] + 1)
        shown, middle, height = [body.shown for body in bodies], np.divide(size, 2), size[1]
        places, moved = np.interp(steps, shown, range(len(bodies))), sorted(self.movements)
        is_seen = abs(steps - np.array(numbers)[np.rint(places).astype(int)]) <= SEEN_STEPS
        return Track(
            first=numbers[0],
            joints=interpolated(np.array([(b.joints - middle) / height for b in bodies]), places),
            metres=interpolated(np.array([body.metres for body in bodies]), places),
            confidence=interpolated(np.array([b.confidence for b in bodies]), places)
            * is_seen[:, None],
            sides=interpolated(np.array([body.side / height for body in bodies]), places),
            camera=np.array([camera[number] / height for number in steps.tolist()], np.float32),
            movement=np.interp(steps, moved, [self.movements[n] for n in moved]).astype(np.float32),
            colours=np.median([body.colours for body in bodies], axis=0).astype(np.float32),
        )


def untangle(one: Person, other: Person) -> None:
    """Swap two people's tracks back after each meeting at which they took each other's place.

    Their colours and sizes just before and just after the meeting tell that.
    """
    both = sorted(one.bodies.keys() & other.bodies.keys())

    def are_close(number: int) -> bool:
        first, second = one.bodies[number], other.bodies[number]
        return bool(
            np.linalg.norm(first.middle - second.middle) < MEETING * max(first.side, second.side)
        )

    runs = [(is_close, list(run)) for is_close, run in groupby(both, are_close)]
    for (_, before), (is_close, during), (_, after) in zip(runs, runs[1:], runs[2:], strict=False):
        if not is_close or min(len(before), len(after)) < 3:
            continue
        old, new = (
            np.array([p.looks(own) for p in (one, other)]) for own in (before[-8:], after[:8])
        )
        if abs(old - new).mean() - abs(old - new[::-1]).mean() > LEAST_GAIN:
            middle = during[len(during) // 2]
            tails = [person.split_off(middle) for person in (one, other)]
            one.take(tails[1])
            other.take(tails[0])
