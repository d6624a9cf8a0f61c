"""Follows the people in a stretch of video from pose to pose.

A person is followed forwards, and also back through the last few seconds, since an athlete often
stands still until the first stroke. The pose network takes most of the time, so it looks at every
second step, and at the step between only if the limbs have moved.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from sportlens.athletes.areas import Area, is_in_area
from sportlens.athletes.finding import Finder
from sportlens.athletes.joints import ANKLES, ELBOWS, WRISTS
from sportlens.athletes.people import Person, untangle
from sportlens.athletes.posing import Body, Crop, Poser
from sportlens.athletes.steps import RATE, Step
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats, Pixels

MOST_PEOPLE = 6  # Two may be bystanders, beside four athletes.
SEARCH_STEPS = RATE + 1  # New people are looked for once in this many steps.
HELD_STEPS = 4 * RATE  # A new person is followed back this far.
TRIAL_LOOKS = 3  # A new person is followed this far each way, to see whether they move.
LEAST_ACTIVITY = 0.03
IDLE_STEPS = 4 * RATE  # A person who has been less active for this long is let go.
LONGEST_GAP = 2 * RATE  # A person who is found again within this keeps their track.
SHORTEST_STEPS = RATE // 2
QUICK_ARM = 0.1  # An arm that moves this share of the crop in two steps is posed between them.
MOST_STRANGE = 0.6
STILL = 0.01  # With less change about a person, their last pose serves for a few more steps.
ARMS = [*ELBOWS, *WRISTS]


def follow_people(
    poser: Poser, steps: Iterable[tuple[Step, Pixels]], area: Area | None = None
) -> tuple[list[Track], list[int]]:
    """Give the track of each person who moves, and the steps at which a new shot starts."""
    shot, tracks, cuts = _Shot(poser, area), list[Track](), list[int]()
    for step, frame in steps:
        if step.is_cut:
            tracks += shot.finish()
            shot = _Shot(poser, area)
            cuts.append(step.number)
        poser.take(step, frame)
        shot.add(step)
    return [track for track in (*tracks, *shot.finish()) if len(track) >= SHORTEST_STEPS], cuts


class _Shot:
    """The people in the steps between two cuts."""

    def __init__(self, poser: Poser, area: Area | None) -> None:
        self._poser, self._area, self._finder = poser, area, Finder(poser)
        self._held: deque[Step] = deque()
        self._people: list[Person] = []
        self._let_go: set[Person] = set()
        self._camera: dict[int, Floats] = {}
        self._first = self._unsearched = 0
        self._size = 1, 1

    def add(self, step: Step) -> None:
        if not self._held:
            self._first, self._size = step.number, step.size
        self._held.append(step)
        middle = np.divide(step.size, 2)
        moved = step.camera @ [*middle, 1] - middle
        self._camera[step.number] = self._camera.get(step.number - 1, -moved) + moved
        if self._is_main(step):
            self._look(step, [each for each in self._people if each not in self._let_go], 1)
        self._unsearched += 1
        if self._unsearched >= SEARCH_STEPS:
            self._search()
        if len(self._held) > HELD_STEPS:
            self._fill_in(self._held.popleft())

    def finish(self) -> list[Track]:
        if self._unsearched > 2:
            self._search()
        if self._held and not self._is_main(last := self._held[-1]):
            self._look(last, [each for each in self._people if last.number - 1 in each.bodies], 1)
        for step in self._held:
            self._fill_in(step)
        for person in self._people:
            person.drop_doubtful_ends()
        for one, other in combinations(self._people, 2):
            untangle(one, other)
        real = (person for person in self._people if person.bodies and person.is_real())
        return [person.as_track(self._size, self._camera) for person in real]

    def _is_main(self, step: Step) -> bool:
        return (step.number - self._first) % 2 == 0

    def _bodies_at(self, number: int) -> list[Body]:
        return [person.bodies[number] for person in self._people if number in person.bodies]

    def _look(self, step: Step, people: Sequence[Person], direction: int) -> None:
        """Pose each person where they are heading. The missed get a wider try, without the rest."""
        recent = {p: known for p in people if (known := p.recent(step.number, direction))}
        for person, known in recent.items():
            last = person.bodies[known[0]]
            is_fresh = person.bodies[known[:4][-1]].joints is not last.joints or len(known) < 4
            if is_fresh and (change := step.change_about(last.joints)) < STILL:
                person.bodies[step.number] = replace(last, shown=step.shown)
                person.movements[step.number] = change
        for widening in (1, 1.3):
            missing = [person for person in recent if step.number not in person.bodies]
            taken = self._bodies_at(step.number)
            hidden = taken if widening > 1 else ()
            crops = [
                replace(p.expected(step.number, recent[p], widening), hidden=hidden)
                for p in missing
            ]
            found = zip(missing, self._poser.bodies(step, crops), strict=True)
            pairs = [
                (person, body) for person, body in found if person.could_be(body, recent[person])
            ]
            # Where two have found one body, it goes to the one whom it suits better.
            for person, body in sorted(
                pairs, key=lambda pair: pair[0].strangeness(pair[1], recent[pair[0]])
            ):
                if not any(map(body.is_same_person, taken)):
                    person.bodies[step.number] = body
                    person.movements[step.number] = body.movement
                    taken.append(body)

    def _fill_in(self, step: Step) -> None:
        """Complete a step between two main ones, just before its frame is let go."""
        number, quick = step.number, {}
        for person in self._people:
            before, after = (person.bodies.get(number + offset) for offset in (-1, 1))
            if number in person.bodies or not (before and after):
                continue
            person.movements[number] = step.change_about((before.joints + after.joints) / 2)
            arms = (after.joints[ARMS] - after.middle) - (before.joints[ARMS] - before.middle)
            side = (before.side + after.side) / 2
            if np.linalg.norm(arms, axis=1).max() > QUICK_ARM * side:
                quick[person] = Crop((before.middle + after.middle) / 2, side, before.tilt)
        for person, body in zip(quick, self._poser.bodies(step, [*quick.values()]), strict=True):
            is_there = np.linalg.norm(body.middle - quick[person].middle) < 0.15 * body.side
            if is_there and person.could_be(body, [number - 1, number + 1]):
                person.bodies[number] = body

    def _search(self) -> None:
        steps, self._unsearched = list(self._held)[-self._unsearched :], 0
        now = steps[-1].number
        for person in self._people:
            if not person.recent(now, 1):
                person.drop_doubtful_ends()
            elif (
                now - min(person.bodies) > IDLE_STEPS
                and person.activity(now - IDLE_STEPS) < LEAST_ACTIVITY / 2
            ):
                self._let_go.add(person)
        free = [
            s for s in steps if self._is_main(s) and len(self._bodies_at(s.number)) < MOST_PEOPLE
        ]
        counts = [len(self._bodies_at(s.number)) for s in self._held if self._is_main(s)]
        self._finder.search(
            free, self._bodies_at, self._start, is_urgent=counts[-1] < max(max(counts), 1)
        )

    def _start(self, step: Step, body: Body) -> bool:
        """Follow a new person if they move, and join them to anyone whom they continue."""
        if self._area and not is_in_area(self._area, body.joints[ANKLES].mean(axis=0) / self._size):
            return False
        person = Person({step.number: body}, {step.number: body.movement})
        main = [each for each in self._held if self._is_main(each)]
        later = [each for each in main if each.number > step.number]
        earlier = [each for each in reversed(main) if each.number < step.number]
        for steps, direction in ((later, 1), (earlier, -1)):
            for each in steps[:TRIAL_LOOKS]:
                self._look(each, [person], direction)
        is_steady = len(person.bodies) >= min(TRIAL_LOOKS + 1, len(main))
        if not (is_steady and person.activity() >= LEAST_ACTIVITY and person.is_real()):
            return False
        for each in later[TRIAL_LOOKS:]:
            self._look(each, [person], 1)
        for each in earlier[TRIAL_LOOKS:]:
            if self._former(person, each.number) or not person.recent(each.number, -1):
                break
            self._look(each, [person], -1)
        if found := self._former(person, min(person.bodies) - LONGEST_GAP):
            former, end = found
            # What the former went on to follow, if anything, is someone else.
            tail = former.split_off(end)
            former.take(person)
            self._let_go.discard(former)
            person = tail
        self._people += [person] * bool(person.bodies)
        return True

    def _former(self, person: Person, since: int) -> tuple[Person, int] | None:
        """Find whom a new person continues, and the step at which that one was lost."""
        first, found = min(person.bodies), []
        for other in self._people:
            if not (known := sorted((n for n in other.bodies if since <= n < first), reverse=True)):
                continue
            seconds = (first - known[0]) / RATE
            strangeness = other.strangeness(person.bodies[first], known[:8]) / (1 + min(seconds, 1))
            limit = MOST_STRANGE
            if max(other.bodies) > first:  # They are still followed, but may be on a bystander now.
                limit = MOST_STRANGE / 2 * (other.activity(first) < 0.4 * person.activity())
            if strangeness < limit:
                found.append((strangeness, known[0] + 1, other))
        best = min(found, key=lambda each: each[0], default=None)
        return (best[2], best[1]) if best else None
