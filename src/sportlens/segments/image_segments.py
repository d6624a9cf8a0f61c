"""Makes an image model's timeline from sparse frames, and looks closer where the answer changes."""

from bisect import bisect_left, bisect_right
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, pairwise

import numpy as np

from sportlens.core.arrays import Floats, Ints, Pixels
from sportlens.core.parallel import batched, in_order
from sportlens.core.progress import Advance
from sportlens.data.sketches import colours, sketch
from sportlens.media.clips import Clip
from sportlens.media.frame_readers import FrameReaders, parts_ahead
from sportlens.media.images import is_blank
from sportlens.media.video import Frame
from sportlens.model.classifier import Classifier
from sportlens.model.head import Head
from sportlens.model.reuse import RecentPictures
from sportlens.segments.segment import Segment

KEY_REACH = 1.25  # a step may be this much longer, to land on a key frame
FINE_S = 0.2
CLOSE_S = 1.0  # a boundary is narrowed to this by the model, and then put on the sharpest change
UNCHANGED = 6  # of 255, anywhere in the sketch
NEARER = 0.45  # a frame this much nearer in looks to one side of a boundary lies on that side
# A segment amid others needs clear evidence for this share of a step. Less is enough for a closer
# look, which tells how long it really is.
SHORTEST, WORTH_A_LOOK = 0.8, 0.45
# For this many steps, a frame whose colours are this near keeps the last answer.
CARRIED_STEPS, ALIKE = 2.6, 0.15
DOUBT = 0.3  # an unknown frame still counts this much for its best class
MODEL_BATCH = 8

Keep = Callable[[Frame, Floats], None]
Gap = tuple[float, float]
"""The times of two frames between which none has been looked at."""
Work = Callable[[Sequence[float], list["_Glance"]], "_Findings"]


@dataclass(frozen=True)
class _Glance:
    """A frame, and what can be told of it without the model."""

    frame: Frame
    sketch: Pixels
    colours: Floats
    is_blank: bool

    @classmethod
    def at(cls, frame: Frame) -> "_Glance":
        small = frame.image.reduce(max(min(frame.image.size) // 64, 1))
        return cls(frame, sketch(small), colours(frame.image), is_blank(small))


@dataclass
class _Findings:
    """What is known of some frames, by their time."""

    support: dict[float, Floats] = field(default_factory=dict)
    """The evidence for each class, and last for unknown."""
    sketches: dict[float, Pixels] = field(default_factory=dict)
    cuts: dict[Gap, float] = field(default_factory=dict)
    """Where the class changes between two of the frames."""

    def add(self, other: "_Findings") -> None:
        self.support |= other.support
        self.sketches |= other.sketches
        self.cuts |= other.cuts


def support_of(head: Head, features: Floats) -> Floats:
    """Give each frame's evidence for each class, and last for unknown."""
    scores, known = head.answers(features)
    return np.hstack([scores * np.where(known, 1, DOUBT)[:, None], ~known[:, None]])


class ImageTimeline:
    """It works in rounds, and each round's parts run at once.

    A part reads only what earlier rounds have found, so the result is the same on any cores.
    """

    def __init__(
        self, model: Classifier, clip: Clip, start_s: float, step_s: float, keep: Keep
    ) -> None:
        """`keep` gets each frame that the model looks at, with its features, in any thread."""
        self._model, self._clip, self._step_s, self._keep = model, clip, step_s, keep
        self._start_s, self._width = start_s, len(model.classes) + 1
        self._readers, self._known = FrameReaders(clip), _Findings()
        self._keys = list(self._readers.keys)
        self._carried: dict[float, float] = {}  # the frame from which each took its answer

    def segments(self, path: str, advance: Advance) -> list[Segment]:
        with self._readers:
            self._first_pass(advance)
            for shortest in (WORTH_A_LOOK, SHORTEST):
                while gaps := self._open_gaps(shortest):
                    self._narrow(gaps, advance)
        times, edges, states = self._smoothed(SHORTEST)
        segments, classes, lengths = [], [*self._model.classes, None], np.diff(edges)
        for state, members in groupby(range(len(times)), states.__getitem__):
            rows = list(members)
            start_s, end_s = edges[rows[0]], edges[rows[-1] + 1]
            support = np.array([self._known.support[times[row]] for row in rows])
            mean = np.average(support, axis=0, weights=lengths[rows].clip(min=1e-6))
            score = mean[state] if classes[state] else mean[:-1].max()
            span = round(start_s, 3), round(end_s, 3)
            segments.append(Segment(path, *span, classes[state], float(score)))
        return segments

    def _first_times(self) -> list[float]:
        """Choose times a step apart and at both ends, on key frames where some are near."""
        times, keys, end_s = [self._start_s], self._keys, self._clip.end_s - FINE_S
        step_s = min(self._step_s, (self._clip.end_s - self._start_s) / 8)
        while times[-1] + step_s < end_s:
            now = times[-1]
            after = bisect_right(keys, now + step_s)
            near, far = keys[bisect_right(keys, now + step_s / 2) : after], keys[after : after + 1]
            reachable = [key for key in far if key <= now + KEY_REACH * step_s + 1e-3]
            times.append([now + step_s, *reachable, *near][-1])
        return [*times, max(end_s, times[-1])]

    def _first_pass(self, advance: Advance) -> None:
        """Look at a frame in each step, but spare the model one that resembles the last it saw."""
        recent = RecentPictures[_Glance](1, CARRIED_STEPS * self._step_s)
        done, seen_s, sketches = int(self._start_s), set[float](), self._known.sketches

        def fresh(parts: Iterable[list[_Glance]]) -> Iterator[_Glance]:
            nonlocal done
            for each in chain.from_iterable(parts):
                if (time_s := each.frame.time_s) in seen_s:
                    continue
                seen_s.add(time_s)
                advance(max(int(time_s) - done, 0))
                done = max(done, int(time_s))
                if each.is_blank:
                    recent.clear()
                elif (last := next(iter(recent.answers), None)) and (
                    recent.nearest(time_s, each.colours)[0] <= ALIKE
                    or _change(each.sketch, last.sketch).max() <= UNCHANGED
                ):
                    self._carried[time_s], sketches[time_s] = last.frame.time_s, each.sketch
                    continue
                else:
                    recent.add(time_s, each.colours, each)
                yield each

        parts = self._readers.parts(self._first_times())
        with closing(self._readers.read(parts, _Glance.at)) as glances:
            for found in in_order(self._scored, batched(fresh(glances), MODEL_BATCH)):
                self._known.add(found)
        for time_s, origin_s in self._carried.items():
            self._known.support[time_s] = self._known.support[origin_s]
        advance(int(self._clip.end_s) - done)

    def _scored(self, glances: Iterable[_Glance]) -> _Findings:
        """Ask the model about those frames that it has not seen. A blank one is unknown."""
        found, frames = _Findings(), dict[float, Frame]()
        for each in glances:
            if (time_s := each.frame.time_s) in self._carried or time_s not in self._known.support:
                found.sketches[time_s] = each.sketch
                found.support[time_s] = np.eye(1, self._width, self._width - 1)[0]
                frames |= {} if each.is_blank else {time_s: each.frame}
        if frames:
            features = self._model.encode([frame.image for frame in frames.values()])
            rows = support_of(self._model.parts.head, features)
            found.support.update(zip(frames, rows, strict=True))
            for frame, row in zip(frames.values(), features, strict=True):
                self._keep(frame, row)
        return found

    def _round(self, parts: Sequence[Sequence[float]], work: Work, advance: Advance) -> None:
        """Decode each part, and hand its times and frames to `work`."""
        found, ahead = _Findings(), parts_ahead(parts)
        with closing(self._readers.read(parts, _Glance.at)) as glances:
            for own in in_order(lambda pair: work(*pair), zip(parts, glances, strict=True), ahead):
                found.add(own)
                advance(0)
        self._known.add(found)
        for time_s in found.support:
            self._carried.pop(time_s, None)

    def _open_gaps(self, shortest: float) -> list[Gap]:
        times, _, states = self._smoothed(shortest)
        pairs = zip(pairwise(times), pairwise(states), strict=True)
        return [gap for gap, (a, b) in pairs if a != b and gap not in self._known.cuts]

    def _smoothed(self, shortest: float) -> tuple[list[float], list[float], Ints]:
        """Return the times looked at, the edges of the stretch around each, and their classes."""
        support = self._known.support
        times = sorted(support)
        inner = [self._known.cuts.get(gap, sum(gap) / 2) for gap in pairwise(times)]
        edges = [self._start_s, *inner, self._clip.end_s]
        gains = np.diff(edges)[:, None] * np.array([support[time] for time in times])
        return times, edges, best_path(gains, shortest * self._step_s / 2)

    def _narrow(self, gaps: Sequence[Gap], advance: Advance) -> None:
        """Halve each gap at a key frame. With none left in it, decode it once and find the cut."""
        sketches = self._known.sketches
        # The class may have changed under like colours, before a frame that only kept its answer.
        if doubtful := [
            left
            for left, right in gaps
            if left in self._carried
            and _change(sketches[left], sketches[self._carried[left]]).mean()
            >= NEARER * _change(sketches[left], sketches[right]).mean()
        ]:
            self._round(self._readers.parts(doubtful), lambda _, own: self._scored(own), advance)
            for left in doubtful:
                self._carried.pop(left, None)
            return
        sides: dict[float, Gap] = {}  # by the key frame that halves the gap
        keyless: list[list[float]] = []
        for left, right in gaps:
            inside = self._keys[bisect_right(self._keys, left) : bisect_left(self._keys, right)]
            if inside:
                sides[min(inside, key=lambda key: abs(2 * key - left - right))] = left, right
            else:
                count = max(round((right - left) / FINE_S), 1)
                keyless.append(np.linspace(left, right, count + 1).tolist())
        self._round(keyless, self._find_cut, advance)
        self._round(self._readers.parts(sides), partial(self._halve, sides), advance)
        for key in sides:  # a key frame that does not decode must not be tried for ever
            if key not in self._known.support:
                self._keys.remove(key)

    def _halve(
        self, sides: Mapping[float, Gap], keys: Sequence[float], glances: list[_Glance]
    ) -> _Findings:
        """A key frame takes the answer of a side that it clearly resembles, or else the model's."""
        known, found, unlike = self._known, _Findings(), []
        for key, each in zip(keys, glances, strict=True):
            changes = ((_change(each.sketch, known.sketches[s]).mean(), s) for s in sides[key])
            (near, side), (far, _) = sorted(changes)
            if near < NEARER * far:
                found.support[each.frame.time_s] = known.support[side]
                found.sketches[each.frame.time_s] = each.sketch
            else:
                unlike.append(each)
        found.add(self._scored(unlike))
        return found

    def _find_cut(self, times_s: Sequence[float], glances: list[_Glance]) -> _Findings:
        """Find where the class changes, among the frames from one side of a gap to the other."""
        left, right, found = times_s[0], times_s[-1], _Findings()
        glances = list({each.frame.time_s: each for each in glances}.values())
        frames, support = [g.frame for g in glances], ChainMap(found.support, self._known.support)
        changes = [_change(a.sketch, b.sketch).mean() for a, b in pairwise(glances)]
        low, high, sides = 0, len(frames) - 1, support[left] - support[right]
        while high - low > 1:
            cut = low + int(np.argmax(changes[low:high]))
            others = max([0, *changes[low:cut], *changes[cut + 1 : high]])
            is_only_cut = others < NEARER * changes[cut]
            if is_only_cut or frames[high].time_s - frames[low].time_s <= CLOSE_S:
                low, high = cut, cut + 1
                break
            is_sharp = changes[cut] > 2 * np.median(changes[low:high]) + 2
            probes = (
                (cut, cut + 1) if is_sharp else ((2 * low + high) // 3, (low + 2 * high + 2) // 3)
            )
            new = [glances[i] for i in probes if frames[i].time_s not in found.support]
            found.add(self._scored(new))
            middle = (support[left] + support[right]) / 2
            before = [i for i in probes if (support[frames[i].time_s] - middle) @ sides > 0]
            narrowed = max([low, *before]), high
            narrowed = narrowed[0], min(i for i in [high, *probes] if i > narrowed[0] or i == high)
            if narrowed == (low, high):
                break
            low, high = narrowed
        place = frames[high].time_s
        if place not in self._keys[bisect_left(self._keys, place) :][:1]:
            place = (min(frames[low].until_s, place) + place) / 2
        times = [frame.time_s for frame in frames if frame.time_s in support]
        for gap in pairwise(sorted({left, *times, right})):
            if gap[0] <= place <= gap[1] and gap[0] < frames[high].time_s:
                found.cuts[gap] = place
        found.cuts.setdefault((left, right), (left + right) / 2)
        return found


def _change(first: Pixels, second: Pixels) -> Ints:
    return np.asarray(np.abs(first.astype(int) - second))


def best_path(gains: Floats, switch_cost: float) -> Ints:
    """Choose a column for each row by Viterbi's algorithm, with a cost for each change."""
    totals, origins, own = gains[0], [], np.arange(gains.shape[1])
    for row in gains[1:]:
        stays = totals >= totals.max() - switch_cost
        origins.append(np.where(stays, own, totals.argmax()))
        totals = np.maximum(totals, totals.max() - switch_cost) + row
    path = [int(totals.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return np.array(path[::-1])
