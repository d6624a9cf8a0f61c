"""Makes an image model's timeline from sparse frames, and looks closer where the answer changes."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from sportlens.core.arrays import Floats, Ints, Pixels
from sportlens.core.parallel import batched, prefetched
from sportlens.core.progress import Advance
from sportlens.data.sketches import colour_distance, colours, sketch
from sportlens.media.clips import Clip
from sportlens.media.images import is_blank
from sportlens.media.video import Frame
from sportlens.model.classifier import Classifier
from sportlens.model.head import Head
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


Keep = Callable[[Frame, Floats], None]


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


def support_of(head: Head, features: Floats) -> Floats:
    """Give each frame's evidence for each class, and last for unknown."""
    known = head.known(features)[:, None]
    return np.hstack([head.scores(features) * np.where(known, 1, DOUBT), ~known])


class ImageTimeline:
    def __init__(
        self, model: Classifier, clip: Clip, start_s: float, step_s: float, keep: Keep
    ) -> None:
        """`keep` is given each frame that the model looks at, with its features."""
        self._model, self._clip, self._step_s, self._keep = model, clip, step_s, keep
        self._start_s, self._width = start_s, len(model.classes) + 1
        # Listing the key frames reads the whole file, which a part is not worth.
        self._keys = clip.video.key_times() if clip.video and clip.is_whole else []
        self._support: dict[float, Floats] = {}  # for each class, and last for unknown
        self._sketches: dict[float, Pixels] = {}
        self._cuts: dict[tuple[float, float], float] = {}
        self._carried: dict[float, float] = {}  # the frame from which each took its answer
        self._last: _Glance | None = None

    def segments(self, path: str, advance: Advance) -> list[Segment]:
        done = int(self._start_s)
        for glances in prefetched(self._glanced, batched(self._first_times(), 16)):
            self._score_first_pass(glances)
            advance(int(glances[-1].frame.time_s) - done)
            done = int(glances[-1].frame.time_s)
        for shortest in (WORTH_A_LOOK, SHORTEST):
            while gaps := self._open_gaps(shortest):
                self._narrow(gaps)
                advance(0)
        times, edges, states = self._smoothed(SHORTEST)
        advance(int(self._clip.end_s) - done)
        segments, classes = [], [*self._model.classes, None]
        for state, members in groupby(range(len(times)), states.__getitem__):
            rows = list(members)
            start_s, end_s = edges[rows[0]], edges[rows[-1] + 1]
            support = np.array([self._support[times[row]] for row in rows])
            mean = np.average(support, axis=0, weights=np.diff(edges)[rows].clip(min=1e-6))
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

    def _glanced(self, times_s: Sequence[float]) -> list[_Glance]:
        return [_Glance.at(self._clip.frame_at(time_s)) for time_s in sorted(times_s)]

    def _score_first_pass(self, glances: Sequence[_Glance]) -> None:
        """Spare the model a frame that resembles the last one which it has seen."""
        fresh = []
        for each in glances:
            last, time_s = self._last, each.frame.time_s
            if last and not each.is_blank and time_s != last.frame.time_s:
                is_recent = time_s - last.frame.time_s <= CARRIED_STEPS * self._step_s
                is_alike = is_recent and colour_distance(each.colours, last.colours) <= ALIKE
                if is_alike or _change(each.sketch, last.sketch).max() <= UNCHANGED:
                    self._carried[time_s], self._sketches[time_s] = last.frame.time_s, each.sketch
                    continue
            fresh.append(each)
            self._last = None if each.is_blank else each
        self._score(fresh)
        for time_s in (each.frame.time_s for each in glances if each.frame.time_s in self._carried):
            self._support[time_s] = self._support[self._carried[time_s]]

    def _score(self, glances: Iterable[_Glance]) -> None:
        fresh: dict[float, Frame] = {}
        for each in glances:
            time_s = each.frame.time_s
            if self._carried.pop(time_s, None) is not None or time_s not in self._support:
                self._sketches[time_s] = each.sketch
                self._support[time_s] = np.eye(1, self._width, self._width - 1)[0]  # It is unknown.
                fresh |= {} if each.is_blank else {time_s: each.frame}
        if fresh:
            features = self._model.encode([frame.image for frame in fresh.values()])
            self._support.update(
                zip(fresh, support_of(self._model.parts.head, features), strict=True)
            )
            for frame, row in zip(fresh.values(), features, strict=True):
                self._keep(frame, row)

    def _open_gaps(self, shortest: float) -> list[tuple[float, float]]:
        times, _, states = self._smoothed(shortest)
        pairs = zip(pairwise(times), pairwise(states), strict=True)
        return [gap for gap, (a, b) in pairs if a != b and gap not in self._cuts]

    def _smoothed(self, shortest: float) -> tuple[list[float], list[float], Ints]:
        """Return the times looked at, the edges of the stretch around each, and their classes."""
        times = sorted(self._support)
        inner = [self._cuts.get(gap, sum(gap) / 2) for gap in pairwise(times)]
        edges = [self._start_s, *inner, self._clip.end_s]
        gains = np.diff(edges)[:, None] * np.array([self._support[time] for time in times])
        return times, edges, best_path(gains, shortest * self._step_s / 2)

    def _narrow(self, gaps: Sequence[tuple[float, float]]) -> None:
        """Halve each gap at a key frame. With none left in it, decode it once and find the cut."""
        keys: dict[float, tuple[float, float]] = {}
        # The class may have changed under like colours, before a frame that only kept its answer.
        doubtful = [
            left
            for left, right in gaps
            if left in self._carried
            and _change(self._sketches[left], self._sketches[self._carried[left]]).mean()
            >= NEARER * _change(self._sketches[left], self._sketches[right]).mean()
        ]
        for glances in prefetched(self._glanced, batched(doubtful, 16)):
            self._score(glances)
        for left in doubtful:
            self._carried.pop(left, None)
        keyless = []
        for left, right in () if doubtful else gaps:
            inside = self._keys[bisect_right(self._keys, left) : bisect_left(self._keys, right)]
            if inside:
                keys[min(inside, key=lambda key: abs(2 * key - left - right))] = left, right
            else:
                keyless.append((left, right))
        for gap, frames in zip(keyless, prefetched(self._frames_in, keyless), strict=True):
            self._find_cut(*gap, frames)
        batches = list(batched(sorted(keys), 16))
        for batch, glances in zip(batches, prefetched(self._glanced, batches), strict=True):
            pairs = zip(glances, batch, strict=True)
            self._score(each for each, key in pairs if not self._copy_neighbour(each, keys[key]))
        for key in keys:  # a key frame that does not decode must not be tried for ever
            if key not in self._support:
                self._keys.remove(key)

    def _copy_neighbour(self, glance: _Glance, sides: tuple[float, float]) -> bool:
        """Copy the answer of a neighbour that the frame clearly resembles, and tell if one did."""
        small, frame = glance.sketch, glance.frame
        (near, side), (far, _) = sorted(
            (_change(small, self._sketches[t]).mean(), t) for t in sides
        )
        if near < NEARER * far:
            self._support[frame.time_s], self._sketches[frame.time_s] = self._support[side], small
        return bool(near < NEARER * far)

    def _frames_in(self, gap: tuple[float, float]) -> list[Frame]:
        count = max(round((gap[1] - gap[0]) / FINE_S), 1)
        found = map(self._clip.frame_at, np.linspace(*gap, count + 1).tolist())
        return list({frame.time_s: frame for frame in found}.values())

    def _find_cut(self, left: float, right: float, frames: Sequence[Frame]) -> None:
        """Record where the class changes, among the frames from `left` to `right`."""
        glances = list(map(_Glance.at, frames))
        changes = [_change(a.sketch, b.sketch).mean() for a, b in pairwise(glances)]
        low, high, sides = 0, len(frames) - 1, self._support[left] - self._support[right]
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
            self._score(glances[index] for index in probes)
            middle = (self._support[left] + self._support[right]) / 2
            before = [i for i in probes if (self._support[frames[i].time_s] - middle) @ sides > 0]
            narrowed = max([low, *before]), high
            narrowed = narrowed[0], min(i for i in [high, *probes] if i > narrowed[0] or i == high)
            if narrowed == (low, high):
                break
            low, high = narrowed
        place = frames[high].time_s
        if place not in self._keys[bisect_left(self._keys, place) :][:1]:
            place = (min(frames[low].until_s, place) + place) / 2
        times = [time for time in (frame.time_s for frame in frames) if time in self._support]
        for gap in pairwise(sorted({left, *times, right})):
            if gap[0] <= place <= gap[1] and gap[0] < frames[high].time_s:
                self._cuts[gap] = place
        self._cuts.setdefault((left, right), (left + right) / 2)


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
