"""Follows the athletes through a video in one pass, and in memory that is flat in its length.

Whatever moves otherwise than the camera may be an athlete, and the pose network says whether it is
a person. A person is then followed from pose to pose, forwards and also back through the last few
seconds, since an athlete often stands still until the first stroke.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from sportlens.athletes.bodies import HIPS, Body, find_body
from sportlens.athletes.steps import RATE, Blob, Step, read_steps
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats
from sportlens.core.parallel import batched, prefetched, thread_count
from sportlens.core.progress import Advance
from sportlens.media.clips import Clip
from sportlens.networks.pose import PoseNetwork

MOST_ATHLETES = 4
SEARCH_STEPS = RATE  # new athletes are looked for once in this many steps
HELD_STEPS = 5 * RATE  # a new athlete is followed back this far
MOST_FAILED_TRIES = 3  # in each search
MOST_MISSES = 6  # steps in a row without a pose, before the athlete counts as lost
LONGEST_GAP = 2 * RATE  # an athlete who is found again within this keeps their track
LEAST_PRESENCE, SURE_PRESENCE, USUAL_PRESENCE = 0.5, 0.85, 0.96
LEAST_STRETCH = 0.26  # a body's stretch is about 0.6, and that of the joints in a ball about 0.1
FOLDED_PRESENCE = 0.999  # the usual presence that is asked of a body with less stretch
LEAST_SIDE = 0.06  # of the picture's height: a smaller person's joints are guesswork
SIZE_CHANGE = 1.55  # a pose that differs more from the usual size is someone else's
TRIAL_STEPS = 7  # a new person is followed this far each way, to see whether they move
LEAST_ACTIVITY = 0.04
IDLE_STEPS = 8 * RATE  # a person who has been less active for this long is let go
SHORTEST_STEPS = RATE // 2
CELLS = 12  # places where tries fail are counted on a grid of this many cells down


@dataclass(eq=False)
class _Followed:
    """A person who is being followed, with their poses by the number of the step."""

    bodies: dict[int, Body] = field(default_factory=dict)
    is_lost: bool = False


class _Shot:
    """The people in the steps between two cuts."""

    def __init__(self, network: PoseNetwork, pool: Executor) -> None:
        self._network, self._pool = network, pool
        self._held: deque[Step] = deque(maxlen=HELD_STEPS)
        self._people: list[_Followed] = []
        self._camera: dict[int, Floats] = {}
        self._failures: Counter[tuple[int, ...]] = Counter()
        self._unsearched = 0
        self._size = np.ones(2)

    def add(self, step: Step) -> Iterator[Track]:
        """Take the next step, and yield the tracks that have ended."""
        self._held.append(step)
        self._size = np.array(step.frame.shape[1::-1], float)
        middle = self._size / 2
        moved = step.camera @ [*middle, 1] - middle
        self._camera[step.number] = self._camera.get(step.number - 1, -moved) + moved
        for person in self._people:
            person.is_lost |= not _recent(person, step, 1)
        followed = [person for person in self._people if not person.is_lost]
        found = self._pool.map(lambda person: self._look(person, step, 1), followed)
        for person, body in zip(followed, list(found), strict=True):
            self._claim(person, body, step, 1)
        self._unsearched += 1
        if self._unsearched >= SEARCH_STEPS:
            self._search()
            for person in list(self._people):
                last = max(person.bodies)
                is_idle = step.number - min(person.bodies) > IDLE_STEPS and (
                    self._track(person, last - IDLE_STEPS).activity() < LEAST_ACTIVITY
                )
                if is_idle or step.number - last > LONGEST_GAP + SEARCH_STEPS:
                    self._people.remove(person)
                    yield from self._if_real(person)

    def finish(self) -> list[Track]:
        if self._unsearched > 2:
            self._search()
        return [track for person in self._people for track in self._if_real(person)]

    def _if_real(self, person: _Followed) -> list[Track]:
        """The pose network also sees a body in a ball or a logo, and may be fairly sure of it.

        It then folds the body up, with the feet by the head. A person who really is curled up, or
        whose legs are hidden, is kept if the network has next to no doubt.
        """
        bodies = person.bodies.values()
        is_folded = np.median([body.stretch for body in bodies]) < LEAST_STRETCH
        least = FOLDED_PRESENCE if is_folded else USUAL_PRESENCE
        return [self._track(person)] if np.median([b.presence for b in bodies]) >= least else []

    def _follow(self, person: _Followed, step: Step, direction: int) -> bool:
        """Look for the person in a step next to their poses. False means that they are lost."""
        if not _recent(person, step, direction):
            return False
        self._claim(person, self._look(person, step, direction), step, direction)
        return True

    def _look(self, person: _Followed, step: Step, direction: int) -> Body | None:
        """Find a body of the person's size where they are heading. This changes nothing."""
        known = _recent(person, step, direction)
        last, earlier = person.bodies[known[0]], person.bodies[known[:3][-1]]
        usual = float(np.median([person.bodies[number].side for number in known]))
        speed = (last.square[:2] - earlier.square[:2]) / max(abs(known[:3][-1] - known[0]), 1)
        middle = last.square[:2] + 0.7 * speed * min(abs(step.number - known[0]), 3)
        for widening in (1, 1.25):
            square = np.append(middle, widening * (usual + max(last.side, usual)) / 2)
            body = find_body(self._network, step, square)
            is_alike = 1 / SIZE_CHANGE < body.side / usual < SIZE_CHANGE
            if body.presence >= LEAST_PRESENCE and is_alike:
                return body
        return None

    def _claim(self, person: _Followed, body: Body | None, step: Step, direction: int) -> None:
        """Give the body to the person, unless it is someone else's and suits them better."""
        if body is None:
            return
        last = _recent(person, step, direction)[0]
        if not (rival := self._owner(body, step.number, person)):
            person.bodies[step.number] = body
        elif _strangeness(person, body, last) < _strangeness(rival, body, last):
            person.bodies[step.number] = rival.bodies.pop(step.number)
            if not rival.bodies:
                self._people.remove(rival)

    def _owner(self, body: Body, number: int, asking: _Followed | None = None) -> _Followed | None:
        """Find who else has that very pose in that step."""
        others = (each for each in self._people if each is not asking and number in each.bodies)
        return next((each for each in others if body.is_same_person(each.bodies[number])), None)

    def _search(self) -> None:
        """Try the strongest recent movement that nobody explains."""
        steps, self._unsearched = list(self._held)[-self._unsearched :], 0
        candidates = [(step, blob) for step in steps for blob in step.blobs]
        tried, failed = set(), 0
        candidates.sort(key=lambda c: -c[1].energy / 4 ** self._failures[self._cell(c[1])])
        for step, blob in candidates:
            if failed >= MOST_FAILED_TRIES or self._count_at(step.number) >= MOST_ATHLETES:
                break
            cell = self._cell(blob)
            is_due = (steps[-1].number // SEARCH_STEPS) % 2 ** min(
                self._failures[cell] // 2, 3
            ) == 0
            if cell not in tried and is_due and not self._is_explained(blob, step.number):
                tried.add(cell)
                if not self._start(step, blob):
                    self._failures[cell] += 1
                    failed += 1

    def _cell(self, blob: Blob) -> tuple[int, ...]:
        return tuple((blob.middle * CELLS / self._size[1]).astype(int).tolist())

    def _count_at(self, number: int) -> int:
        return sum(number in person.bodies for person in self._people)

    def _is_explained(self, blob: Blob, number: int) -> bool:
        bodies = (person.bodies[number] for person in self._people if number in person.bodies)
        return any(
            (abs(blob.middle - b.square[:2]) < [0.35 * b.side, 0.45 * b.side]).all() for b in bodies
        )

    def _start(self, step: Step, blob: Blob) -> bool:
        """Start a track if the blob is a person who moves."""
        if (body := self._person_at(step, blob)) is None or self._owner(body, step.number):
            return False
        person, held = _Followed({step.number: body}), list(self._held)
        place = step.number - held[0].number
        later, earlier = held[place + 1 :], held[:place][::-1]
        for steps, direction in ((later, 1), (earlier, -1)):
            all(self._follow(person, each, direction) for each in steps[:TRIAL_STEPS])
        if len(person.bodies) < min(TRIAL_STEPS, len(held)) or (
            self._track(person).activity() < LEAST_ACTIVITY
        ):
            return False
        person.is_lost = not all(self._follow(person, each, 1) for each in later[TRIAL_STEPS:])
        former = self._lost_nearby(person)
        since = max(former.bodies) if former else -1
        all(self._follow(person, s, -1) for s in earlier[TRIAL_STEPS:] if s.number > since)
        if former:
            former.bodies, former.is_lost = former.bodies | person.bodies, person.is_lost
        else:
            self._people.append(person)
        return True

    def _person_at(self, step: Step, blob: Blob) -> Body | None:
        """A blob may be a whole body or one limb, so two sizes are tried. The crop then settles."""
        for factor in (1.4, 2.8):
            square = np.append(blob.middle, min(factor * blob.size.max(), 1.3 * self._size[1]))
            for least in (0.1, LEAST_PRESENCE, SURE_PRESENCE):
                body = find_body(self._network, step, square)
                square = body.square
                if body.presence < least:
                    break
            else:
                has_hips = (body.joints[HIPS, 1] < self._size[1]).all()  # or it is a close-up
                is_there = (abs(blob.middle - square[:2]) < 0.6 * body.side).all()
                if has_hips and is_there and body.side >= LEAST_SIDE * self._size[1]:
                    return body
        return None

    def _lost_nearby(self, person: _Followed) -> _Followed | None:
        """Find the lost person whom a new one continues."""
        first = min(person.bodies)

        def strangeness(lost: _Followed) -> float:
            last = max(lost.bodies)
            nearest = min(person.bodies, key=lambda number: abs(number - last))
            seconds = max(first - last, 0) / RATE
            return _strangeness(lost, person.bodies[nearest], last) / (1 + 2 * seconds)

        lost = [p for p in self._people if p.is_lost and first - max(p.bodies) <= LONGEST_GAP]
        best = min(lost, key=strangeness, default=None)
        return best if best and strangeness(best) < 0.7 else None

    def _track(self, person: _Followed, since: int = 0) -> Track:
        numbers = sorted(number for number in person.bodies if number >= since)
        bodies, steps = [person.bodies[n] for n in numbers], range(numbers[0], numbers[-1] + 1)
        place = np.interp(steps, numbers, np.arange(len(numbers)))
        below, height = place.astype(int), self._size[1]

        def filled(values: Iterable[Floats | float]) -> Floats:
            known = np.array(list(values))
            share = (place - below).reshape(-1, *[1] * (known.ndim - 1))
            above = known[np.minimum(below + 1, len(known) - 1)]
            return np.asarray((1 - share) * known[below] + share * above, np.float32)

        return Track(
            first=numbers[0],
            joints=filled((body.joints - self._size / 2) / height for body in bodies),
            metres=filled(body.metres for body in bodies),
            sides=filled(body.side / height for body in bodies),
            camera=np.array([self._camera[number] / height for number in steps], np.float32),
            movement=filled(body.movement for body in bodies),
            shirt=np.median([body.shirt for body in bodies], axis=0).astype(np.float32),
        )


def _recent(person: _Followed, step: Step, direction: int) -> list[int]:
    """List the steps just before this one that have a pose, or none if the person is lost."""
    numbers = (step.number - direction * back for back in range(1, RATE))
    known = [number for number in numbers if number in person.bodies]
    return known if known and abs(step.number - known[0]) <= MOST_MISSES else []


def _strangeness(person: _Followed, body: Body, number: int) -> float:
    """Measure how unlike the person's poses about that step a body is, in place and in size."""
    numbers = [n for n in range(number - RATE, number + RATE) if n in person.bodies]
    if not (others := [person.bodies[n] for n in numbers if person.bodies[n] is not body]):
        return np.inf
    nearest = person.bodies[min(numbers, key=lambda each: abs(each - number))]
    usual = float(np.median([each.side for each in others]))
    gap = float(np.linalg.norm(body.square[:2] - nearest.square[:2])) / usual
    return gap + abs(float(np.log(body.side / usual)))


def follow_people(
    network: PoseNetwork, clip: Clip, advance: Advance = lambda _: None
) -> list[Track]:
    """Give the track of each person who moves. `advance` counts the seconds that are done."""
    steps, tracks = batched(read_steps(clip), RATE), list[Track]()
    with ThreadPoolExecutor(min(thread_count(), MOST_ATHLETES)) as pool:
        shot = _Shot(network, pool)
        for second in prefetched(lambda _: next(steps, None), count()):
            if second is None:
                break
            for step in second:
                if step.is_cut:
                    tracks += shot.finish()
                    shot = _Shot(network, pool)
                tracks += shot.add(step)
            advance(len(second) // RATE)
    return [track for track in (*tracks, *shot.finish()) if len(track) >= SHORTEST_STEPS]
