"""Trains one temporal network on random windows of the excerpts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track, tracks_between
from sportlens.core.arrays import Floats, softmax
from sportlens.data.moments import middle_s
from sportlens.data.samples import Sample
from sportlens.spotting import network
from sportlens.spotting.features import FEATURES_VERSION, pose_sequence, side_by_side
from sportlens.spotting.learning.excerpts import Excerpt, TaggedAction
from sportlens.spotting.learning.variations import varied

WINDOWS, WINDOW_STEPS = 12, 56
UPDATES = (400, 2000)  # three for each tag, within these bounds
NEAR_TAG_SHARE = 0.4  # of the windows lie at a tag, so that sparse tags are seen often enough
STRETCH = 0.3  # time is stretched or squeezed by up to this share
BELL_STEPS, OWN_BELL_STEPS = 1.4, 0.8  # A class with a curve of its own has the narrower bell.
BELL_OF_SPAN = 0.15  # a long span's bell is this share of its length wide
ACTION_WEIGHT, VALUES_WEIGHT = 3.0, 1.2
NOISE, DROPOUT = 0.15, 0.15
LEARNING_RATE, WEIGHT_DECAY, WARM_UP = 4e-3, 0.05, 20
# A network that has learnt before gets this share of the updates. Its hidden layers move at this
# share of the rate, and decay this strongly towards where they started.
TUNING_SHARE, TUNING_PACE, PULL = 0.6, 0.35, 3.0
MOST_VARIATIONS, MOST_VARIED_STEPS = 8, 400_000


@dataclass(frozen=True)
class Targets:
    """What the networks' outputs are to say."""

    curves: int
    sizes: Sequence[int]
    """How many values the label and each tag have. Their logits follow the curves."""
    curve: Mapping[TaggedAction, int]
    values: Mapping[TaggedAction, Sequence[int]]
    """The logits to raise. Where a tag has several of one column, any of those is right."""
    is_sided: bool = False
    """Whether a mirror makes some of the values untrue."""
    left_handed: Collection[TaggedAction] | None = None
    """If hands are known, only poses that are or look right-handed teach the values."""
    alone_share: float = 0.15
    """So many of the windows show each athlete without the others."""
    features_version: int = FEATURES_VERSION


class NetworkFitter:
    """Holds what the fits of several networks share."""

    def __init__(self, excerpts: Sequence[Excerpt], targets: Targets) -> None:
        hands = [] if targets.left_handed is None else [2]
        self._targets, self._edges = targets, np.cumsum([targets.curves, *targets.sizes, *hands])
        rng, margin = np.random.default_rng(0), WINDOW_STEPS
        steps = sum(2 * (excerpt.end - excerpt.first + 2 * margin) for excerpt in excerpts)
        count = int(np.clip(MOST_VARIED_STEPS // (2 * steps), 1, MOST_VARIATIONS))
        self._sequences: dict[Excerpt, dict[Track, tuple[int, list[list[Floats]]]]] = {}
        """Each track's first step, and its plain and mirrored sequence in each variation."""
        for excerpt in excerpts:
            own = self._sequences[excerpt] = {}
            for track in (
                t for t in excerpt.tracks if t.first < excerpt.end and excerpt.first < t.end
            ):
                [part] = tracks_between(
                    [track], int(excerpt.first) - margin, int(excerpt.end) + margin
                )
                forms = [part, *(varied(part, rng) for _ in range(count - 1))]
                own[track] = (
                    part.first,
                    [
                        [pose_sequence(g, targets.features_version) for g in (f, f.mirrored())]
                        for f in forms
                    ],
                )
        self._width = next(
            forms[0][0] for own in self._sequences.values() for _, forms in own.values()
        ).shape[1]
        # Slices of two long arrays stand in for fresh random numbers, which would take longer.
        self._noise = NOISE * rng.standard_normal(2**22, np.float32)
        self._kept = (rng.random(2**22, np.float32) > DROPOUT) / np.float32(1 - DROPOUT)

    def fit(
        self,
        excerpts: Sequence[Excerpt],
        seed: Sequence[int],
        start: network.Weights | None = None,
        updates: int | None = None,
    ) -> network.Weights:
        """Use AdamW, with a rate that rises briefly and then falls to zero."""
        rng = np.random.default_rng(seed)
        weights = network.new_weights(self._width, int(self._edges[-1]), rng)
        weights["out bias"][: self._targets.curves] = -2.5 if self._targets.curves == 1 else -4
        weights |= {name: value.copy() for name, value in (start or {}).items()}
        means, squares = ({name: 0 * value for name, value in weights.items()} for _ in range(2))
        count = sum(len(excerpt.tags) or 1 for excerpt in excerpts)
        updates = updates or round(np.clip(3 * count, *UPDATES) * (TUNING_SHARE if start else 1))
        batches = self._batches(excerpts, rng)

        def drawn(pool: Floats, shape: tuple[int, ...]) -> Floats:
            first = rng.integers(len(pool) - (count := int(np.prod(shape))))
            return pool[first : first + count].reshape(shape)

        for update in range(1, updates + 1):
            inputs, present, counted, targets = next(batches)
            offsets = drawn(self._noise, (*inputs.shape[:2], 1, self._width))
            inputs += drawn(self._noise, inputs.shape) + offsets
            outputs, _, backward = network.forward(
                weights, inputs, present, lambda s: drawn(self._kept, s)
            )
            gradients = backward(
                self._gradient(outputs, targets) * counted[..., None] / max(counted.sum(), 1)
            )
            rate = LEARNING_RATE * min(update / WARM_UP, 1) * (1 - (update - 1) / updates)
            for name, gradient in gradients.items():
                means[name] += 0.1 * (gradient - means[name])
                squares[name] += 0.01 * (gradient**2 - squares[name])
                spread = np.sqrt(squares[name] / (1 - 0.99**update)) + 1e-8
                step, is_output = means[name] / (1 - 0.9**update) / spread, name.startswith("out")
                if start and not is_output:
                    weights[name] -= (
                        TUNING_PACE * rate * (step + PULL * (weights[name] - start[name]))
                    )
                else:
                    weights[name] -= rate * (step + WEIGHT_DECAY * weights[name])
        return weights

    def error(self, weights: network.Weights, excerpts: Sequence[Excerpt]) -> float:
        """Sum the squared errors of the probabilities, on windows that are always the same."""
        total = 0.0
        for inputs, present, counted, targets in islice(
            self._batches(excerpts, np.random.default_rng(0)), 20
        ):
            gradient = self._gradient(network.forward(weights, inputs, present).outputs, targets)
            total += float((np.square(gradient) * counted[..., None]).sum())
        return total

    def _batches(
        self, excerpts: Sequence[Excerpt], rng: np.random.Generator
    ) -> Iterator[list[Floats]]:
        marks = [(each, tag.step, tag.weight) for each in excerpts for tag in each.tags]
        # An excerpt with no tag is a rejected proposal, which is as brief and as telling as a tag.
        marks += [(each, (each.first + each.end) / 2, 1) for each in excerpts if not each.tags]
        lengths = np.cumsum(
            [excerpt.weight * (excerpt.end - excerpt.first) for excerpt in excerpts]
        )
        shares = np.cumsum([excerpt.weight * weight for excerpt, _, weight in marks])

        def window() -> list[Floats]:
            if rng.random() < NEAR_TAG_SHARE:
                excerpt, step, _ = marks[np.searchsorted(shares, rng.uniform(0, shares[-1]))]
                middle = step + rng.uniform(-0.4, 0.4) * WINDOW_STEPS
            else:
                excerpt = excerpts[np.searchsorted(lengths, rng.uniform(0, lengths[-1]))]
                middle = rng.uniform(excerpt.first, excerpt.end)
            pace = np.exp(rng.uniform(-STRETCH, STRETCH))
            steps = middle + pace * (np.arange(WINDOW_STEPS) - WINDOW_STEPS / 2)
            return self._window(excerpt, steps, rng)

        while True:
            yield _stacked([window() for _ in range(WINDOWS)], self._targets.alone_share, rng)

    def _window(self, excerpt: Excerpt, steps: Floats, rng: np.random.Generator) -> list[Floats]:
        """Give the inputs, who is present, where the loss counts, and the targets."""
        own, wanted = self._sequences[excerpt], self._targets
        tracks = [track for track in own if track.first < steps[-1] and steps[0] < track.end]
        targets = np.zeros((len(tracks), len(steps), self._edges[-1]), np.float32)
        if not tracks:
            return [
                np.zeros((0, len(steps), self._width)),
                targets[..., 0],
                targets[..., 0],
                targets,
            ]
        # Where a mirror may make a class untrue and each class has a curve, there is no mirror.
        may_mirror = not (wanted.is_sided and wanted.curves > 1)
        mirrored = (rng.random(len(tracks)) < 0.5) & may_mirror
        sequences = [
            own[track][1][max(int(rng.integers(-2, len(own[track][1]))), 0)][int(is_mirrored)]
            for track, is_mirrored in zip(tracks, mirrored, strict=True)
        ]
        inputs, present = side_by_side([own[track][0] for track in tracks], sequences, steps)
        is_sure = (excerpt.first <= steps) & (steps <= excerpt.end)
        for sample in (*excerpt.unsure, *(tag.sample for tag in excerpt.tags if not tag.actor)):
            is_sure &= abs(steps - middle_s(sample) * RATE) > 4 * _bell_width(sample, BELL_STEPS)
        least = BELL_STEPS if wanted.curves == 1 else OWN_BELL_STEPS
        for tag in excerpt.tags:
            if (
                tag.actor
                and tag.actor.track in tracks
                and steps[0] - RATE < tag.step < steps[-1] + RATE
            ):
                bell = np.exp(-0.5 * ((steps - tag.step) / _bell_width(tag.sample, least)) ** 2)
                row = tracks.index(tag.actor.track)
                taught = [] if wanted.is_sided and mirrored[row] else wanted.values[tag]
                if wanted.left_handed is not None:
                    is_left = (tag in wanted.left_handed) != mirrored[row]
                    hand = sum(wanted.sizes) + is_left
                    taught = [hand] if is_left else [*taught, hand]
                targets[row, :, [wanted.curve[tag], *(wanted.curves + n for n in taught)]] += bell
        return [inputs, present, present * is_sure, targets]

    def _gradient(self, outputs: Floats, targets: Floats) -> Floats:
        """Give the gradient of the log losses: of each curve, and near a tag of its values."""
        gradient, curves = np.zeros_like(outputs), slice(self._targets.curves)
        action = targets[..., curves].clip(max=1)
        probabilities = np.exp(-np.logaddexp(0, -outputs[..., curves]))
        gradient[..., curves] = (probabilities - action) * (1 + (ACTION_WEIGHT - 1) * action)
        for own in map(slice, self._edges[:-1], self._edges[1:]):
            shares, wanted = softmax(outputs[..., own]) + 1e-6, targets[..., own]
            right = shares * np.square(wanted)
            right /= right.sum(axis=-1, keepdims=True) + 1e-20
            gradient[..., own] = (
                VALUES_WEIGHT * wanted.max(axis=-1, keepdims=True) * (shares - right)
            )
        return gradient


def _bell_width(sample: Sample, least: float) -> float:
    return max(least, BELL_OF_SPAN * RATE * ((sample.end_s or 0) - (sample.start_s or 0)))


def _stacked(
    windows: list[list[Floats]], alone_share: float, rng: np.random.Generator
) -> list[Floats]:
    """Stack each kind of array, with two athletes in a row, or absent ones in their place."""
    rows = []
    for window in windows:
        size = 1 if rng.random() < alone_share else 2
        order = rng.permutation(len(window[0]))
        rows += [
            [array[order[n : n + size]] for array in window] for n in range(0, len(order), size)
        ]
    stacks = []
    for arrays in zip(*(rows or [[array[:0] for array in windows[0]]]), strict=True):
        most = max(1, *map(len, arrays))
        stacks.append(stack := np.zeros((len(arrays), most, *arrays[0].shape[1:]), np.float32))
        for row, array in zip(stack, arrays, strict=True):
            row[: len(array)] = array
    return stacks
