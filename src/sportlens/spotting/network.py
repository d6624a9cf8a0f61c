"""A small network over time, which says for each athlete and step how likely an action is.

It has dilated convolutions, and each layer also sees the other athletes. It is small enough to
train in seconds with NumPy, so the backward pass is written out here.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sportlens.core.arrays import Floats

WIDTH = 64
DILATIONS = (1, 2, 4, 8, 1)

Weights = dict[str, Floats]


class Pass(NamedTuple):
    outputs: Floats
    hidden: Floats
    """What the last layer gave, before the outputs."""
    backward: Callable[[Floats], Weights]
    """It turns the outputs' gradient into the weights'."""


def new_weights(inputs: int, outputs: int, rng: np.random.Generator) -> Weights:
    shapes = {"in": (inputs, WIDTH), "out": (WIDTH, outputs)}
    shapes |= {f"layer {number}": (4 * WIDTH, WIDTH) for number in range(len(DILATIONS))}
    weights: Weights = {}
    for name, shape in shapes.items():
        weights[name] = (0.7 * rng.standard_normal(shape) / shape[0] ** 0.5).astype(np.float32)
        weights[f"{name} bias"] = np.zeros(shape[1], np.float32)
    return weights


def forward(
    weights: Weights,
    x: Floats,
    present: Floats,
    keep: Callable[[tuple[int, ...]], Floats] | None = None,
) -> Pass:
    """`x` is B x A x T x inputs, and `present` is B x A x T. `keep` draws dropout masks."""
    mask = present[..., None]
    others = mask / np.maximum(mask.sum(axis=1, keepdims=True) - 1, 1)

    def linear(name: str, values: Floats) -> Floats:
        rows = values.reshape(-1, values.shape[-1]) @ weights[name] + weights[f"{name} bias"]
        return rows.reshape(*values.shape[:-1], -1)

    def gate_of(values: Floats) -> Floats:
        """A ReLU, the dropout and the athletes' presence, as one factor."""
        passes: Floats = (values > 0) * mask
        return passes * keep(values.shape) if keep else passes

    hidden = linear("in", x)
    first_gate = gate_of(hidden)
    hidden, layers = hidden * first_gate, []
    for number, dilation in enumerate(DILATIONS):
        beside = (hidden.sum(axis=1, keepdims=True) - hidden) * others
        seen = np.concatenate(
            [_later(hidden, dilation), hidden, _later(hidden, -dilation), beside], -1
        )
        added = linear(f"layer {number}", seen)
        layers.append((seen, gate := gate_of(added)))
        hidden = hidden + added * gate

    def backward(gradient: Floats) -> Weights:
        gradients: Weights = {}

        def through(name: str, inputs: Floats, gradient: Floats) -> Floats:
            rows = gradient.reshape(-1, gradient.shape[-1])
            gradients[name] = inputs.reshape(-1, inputs.shape[-1]).T @ rows
            gradients[f"{name} bias"] = rows.sum(axis=0)
            return (rows @ weights[name].T).reshape(inputs.shape) if name != "in" else gradient

        gradient = through("out", hidden, gradient)
        for number, (seen, gate) in reversed(list(enumerate(layers))):
            later, now, earlier, beside = np.split(
                through(f"layer {number}", seen, gradient * gate), 4, -1
            )
            beside = beside * others
            gradient = gradient + now + beside.sum(axis=1, keepdims=True) - beside
            gradient += _later(later, -DILATIONS[number]) + _later(earlier, DILATIONS[number])
        through("in", x, gradient * first_gate)
        return gradients

    return Pass(linear("out", hidden), hidden, backward)


def _later(values: Floats, steps: int) -> Floats:
    """Shift along the time axis, and fill up with zeros."""
    shifted = np.zeros(values.shape, values.dtype)
    if steps > 0:
        shifted[:, :, steps:] = values[:, :, :-steps]
    else:
        shifted[:, :, :steps] = values[:, :, -steps:]
    return shifted
