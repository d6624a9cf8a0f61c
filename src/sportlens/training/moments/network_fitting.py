"""Trains one temporal network on random windows of the lessons."""

from collections.abc import Sequence

import numpy as np

from sportlens.athletes.sequences import pose_sequence, side_by_side
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats, softmax
from sportlens.data.moments import middle_s
from sportlens.data.samples import Sample
from sportlens.networks import temporal
from sportlens.training.moments.lessons import Lesson, Tag

WINDOWS, WINDOW_STEPS = 12, 56
UPDATES = (400, 2000)  # three for each tag, within these bounds
NEAR_TAG_SHARE = 0.3  # of the windows lie at a tag, so that sparse tags are seen often enough
STRETCH = 0.18  # time is stretched or squeezed by up to this share
BELL_STEPS = 1.6
BELL_OF_SPAN = 0.15  # a long span's bell is this share of its length wide
ACTION_WEIGHT, VALUES_WEIGHT = 3.0, 0.6
NOISE, DROPOUT = 0.15, 0.15
LEARNING_RATE, WEIGHT_DECAY, WARM_UP = 4e-3, 0.05, 20


class NetworkFitter:
    """Holds what the fits of several networks share. `values` has each tag's outputs to raise."""

    def __init__(
        self, lessons: Sequence[Lesson], values: dict[Tag, list[int]], sizes: list[int]
    ) -> None:
        self._values, self._edges = values, np.cumsum([1, *sizes])
        self._present = {
            lesson: [t for t in lesson.tracks if t.first < lesson.end and lesson.first < t.end]
            for lesson in lessons
        }
        tracks = {track for each in self._present.values() for track in each}
        self._sequences: dict[Track, list[Floats]] = {
            track: [pose_sequence(track), pose_sequence(track.mirrored())] for track in tracks
        }
        self._width = next(iter(self._sequences.values()))[0].shape[1]
        # Slices of two long arrays stand in for fresh random numbers, which would take longer.
        chance = np.random.default_rng(0)
        self._noise = NOISE * chance.standard_normal(2**21, np.float32)
        self._kept = (chance.random(2**21, np.float32) > DROPOUT) / np.float32(1 - DROPOUT)

    def fit(
        self, lessons: Sequence[Lesson], seed: Sequence[int], *, mirror: bool
    ) -> temporal.Weights:
        """Use AdamW, with a rate that rises briefly and then falls to zero."""
        chance = np.random.default_rng(seed)
        weights = temporal.new_weights(self._width, int(self._edges[-1]), chance)
        weights["out bias"][0] = -2.5
        means, squares = ({name: 0 * value for name, value in weights.items()} for _ in range(2))
        marks = [(lesson, tag.step) for lesson in lessons for tag in lesson.tags]
        # A lesson with no tag is a rejected proposal, which is as brief and as telling as a tag.
        marks += [(each, (each.first + each.end) / 2) for each in lessons if not each.tags]
        lengths = np.array([lesson.end - lesson.first for lesson in lessons])
        updates = int(np.clip(3 * len(marks), *UPDATES))

        def drawn(pool: Floats, shape: tuple[int, ...]) -> Floats:
            start = chance.integers(len(pool) - (count := int(np.prod(shape))))
            return pool[start : start + count].reshape(shape)

        def window() -> list[Floats]:
            if chance.random() < NEAR_TAG_SHARE:
                lesson, step = marks[chance.integers(len(marks))]
                middle = step + chance.uniform(-0.4, 0.4) * WINDOW_STEPS
            else:
                lesson = lessons[chance.choice(len(lessons), p=lengths / lengths.sum())]
                middle = chance.uniform(lesson.first, lesson.end)
            pace = np.exp(chance.uniform(-STRETCH, STRETCH))
            steps = middle + pace * (np.arange(WINDOW_STEPS) - WINDOW_STEPS / 2)
            return self._window(
                lesson, steps, is_mirrored=chance.random() < 0.5, teach_mirror=mirror
            )

        for update in range(1, updates + 1):
            inputs, present, counted, targets = _stacked([window() for _ in range(WINDOWS)])
            offsets = drawn(self._noise, (*inputs.shape[:2], 1, self._width))
            inputs += drawn(self._noise, inputs.shape) + offsets
            outputs, backward = temporal.forward(
                weights, inputs, present, lambda s: drawn(self._kept, s)
            )
            slopes = backward(
                self._slope(outputs, targets) * counted[..., None] / max(counted.sum(), 1)
            )
            rate = LEARNING_RATE * min(update / WARM_UP, 1) * (1 - (update - 1) / updates)
            for name, slope in slopes.items():
                means[name] += 0.1 * (slope - means[name])
                squares[name] += 0.01 * (slope**2 - squares[name])
                spread = np.sqrt(squares[name] / (1 - 0.99**update)) + 1e-8
                step = means[name] / (1 - 0.9**update) / spread + WEIGHT_DECAY * weights[name]
                weights[name] -= rate * step
        return weights

    def _window(
        self, lesson: Lesson, steps: Floats, *, is_mirrored: bool, teach_mirror: bool
    ) -> list[Floats]:
        """Give the inputs, who is present, where the loss counts, and the targets."""
        tracks = [t for t in self._present[lesson] if t.first < steps[-1] and steps[0] < t.end]
        targets = np.zeros((len(tracks), len(steps), self._edges[-1]), np.float32)
        if not tracks:
            return [
                np.zeros((0, len(steps), self._width)),
                targets[..., 0],
                targets[..., 0],
                targets,
            ]
        sequences = [self._sequences[track][is_mirrored] for track in tracks]
        inputs, present = side_by_side([track.first for track in tracks], sequences, steps)
        is_sure = (lesson.first <= steps) & (steps <= lesson.end)
        for sample in (*lesson.unsure, *(tag.sample for tag in lesson.tags if not tag.actor)):
            is_sure &= abs(steps - middle_s(sample) * RATE) > 4 * _bell_width(sample)
        for tag in lesson.tags:
            if (
                tag.actor
                and tag.actor.track in tracks
                and steps[0] - RATE < tag.step < steps[-1] + RATE
            ):
                bell = np.exp(-0.5 * ((steps - tag.step) / _bell_width(tag.sample)) ** 2)
                taught = self._values[tag] if teach_mirror or not is_mirrored else []
                targets[tracks.index(tag.actor.track), :, [0, *taught]] += bell
        return [inputs, present, present * is_sure, targets]

    def _slope(self, outputs: Floats, targets: Floats) -> Floats:
        """Give the slope of the log losses: of an action, and near one of each tag's value."""
        slope, action = np.zeros_like(outputs), targets[..., 0].clip(max=1)
        chances = np.exp(-np.logaddexp(0, -outputs[..., 0]))
        slope[..., 0] = (chances - action) * (1 + (ACTION_WEIGHT - 1) * action)
        for own in map(slice, self._edges[:-1], self._edges[1:]):
            wanted = targets[..., own]
            shares = softmax(outputs[..., own]) * wanted.sum(axis=-1, keepdims=True)
            slope[..., own] = VALUES_WEIGHT * (shares - wanted)
        return slope


def _bell_width(sample: Sample) -> float:
    return max(BELL_STEPS, BELL_OF_SPAN * RATE * ((sample.end_s or 0) - (sample.start_s or 0)))


def _stacked(windows: list[list[Floats]]) -> list[Floats]:
    """Stack each kind of array. Windows with fewer athletes are filled up with absent ones."""
    most, stacks = max(1, *(len(window[0]) for window in windows)), []
    for arrays in zip(*windows, strict=True):
        stacks.append(stack := np.zeros((len(arrays), most, *arrays[0].shape[1:]), np.float32))
        for row, array in zip(stack, arrays, strict=True):
            row[: len(array)] = array
    return stacks
