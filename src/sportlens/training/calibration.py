"""Sets the temperature and the thresholds for "unknown" from held-out predictions alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, stats

from sportlens.core.arrays import Floats, Ints, log_softmax
from sportlens.model.head import Head
from sportlens.training.linear import Linear

# Classes count equally, but the images of a smaller class than this count no more than its do:
# one odd photo among four must not set a threshold.
STEADY_CLASS = 10
WRONG_LABELS = 0.05


@dataclass(frozen=True)
class LikenessTest:
    """A threshold is the lowest of three estimates, so that few or uniform images cannot make
    it harsh."""

    name: str
    quantile: float  # of the held-out values
    tail: float  # of a bell curve fitted to them
    ceiling: float  # as a share of their median


TESTS = (
    # The best logit is the sharper test. It is blind to directions that no class uses, though,
    # which the mean similarity to a class's examples covers.
    LikenessTest("logit", quantile=0.02, tail=0.01, ceiling=0.8),
    LikenessTest("similarity", quantile=0.002, tail=0.0001, ceiling=0.9),
)
# Where an unknown test does most of the work, they catch only what is far from every example.
LENIENT_TESTS = (LikenessTest("logit", quantile=0.003, tail=0.001, ceiling=0.65), TESTS[1])


def uncalibrated_head(
    linear: Linear, features: Floats, labels: Ints, *, unit_length: bool = True
) -> Head:
    """A head whose likeness tests have no thresholds yet. `features` are as `linear` takes them."""
    members = [features[labels == index] for index in range(len(linear.bias))]
    weight = np.stack([linear.weight, np.stack([rows.mean(axis=0) for rows in members])])
    bias = np.stack([linear.bias, np.zeros_like(linear.bias)])
    # A class whose own examples score low, as a varied one's do, is lifted to the typical level.
    own = [np.median(weight[:, index] @ rows.T, axis=1) for index, rows in enumerate(members)]
    level = np.stack(own, axis=1) + bias
    lift = (np.median(level, axis=1, keepdims=True) - level).clip(min=0)
    return Head(linear.weight, linear.bias, weight, bias + lift, linear.weight[:0], unit_length)


def sample_weights(labels: Ints) -> Floats:
    weights: Floats = 1 / np.bincount(labels).clip(min=STEADY_CLASS)[labels]
    weights /= weights.sum()
    return weights


def fit_temperature(logits: Floats, labels: Ints) -> tuple[float, Floats]:
    """The temperature with the least class-balanced log loss, and each sample's loss at it."""
    weights, rows = sample_weights(labels), np.arange(len(labels))
    # As in Platt scaling: n right answers out of n do not show certainty.
    doubt = 1 / (len(labels) + 2)

    def losses(log_temperature: float) -> Floats:
        log_scores = log_softmax(logits / np.exp(log_temperature))
        result: Floats = -(1 - doubt) * log_scores[rows, labels] - doubt * log_scores.mean(axis=1)
        return result

    best = optimize.minimize_scalar(lambda t: weights @ losses(t), bounds=(-5, 5)).x
    return float(np.exp(best)), losses(best)


def forgiving_loss(logits: Floats, labels: Ints, weights: Floats) -> float:
    """The mean log loss if a few labels are wrong. One odd clip of eight cannot rule it."""
    right = np.exp(log_softmax(logits)[np.arange(len(labels)), labels])
    mixed = (1 - WRONG_LABELS) * right + WRONG_LABELS / logits.shape[1]
    return float(np.average(-np.log(mixed), weights=weights))


def rare_class_offsets(logits: Floats, labels: Ints, counts: Ints) -> Floats:
    """What to add to the logits so that held-out samples of rare classes fare as well as others.

    With far more features than samples, a head fits every sample whatever the balancing, and
    still leans to the large classes. One factor on the log of the class sizes corrects that.
    """
    rarity, weights = np.log(counts.max() / counts), 1 / np.bincount(labels)[labels]
    temperature = fit_temperature(logits, labels)[0]

    def loss(factors: Floats) -> float:
        moved = logits / temperature * np.exp(factors[0]) + factors[1] * rarity
        return float(0.005 * factors @ factors) + forgiving_loss(moved, labels, weights)

    log_scale, factor = optimize.minimize(loss, np.zeros(2)).x
    offsets: Floats = temperature * factor / np.exp(log_scale) * rarity
    return offsets


@dataclass(frozen=True)
class Calibration:
    temperature: float
    thresholds: Floats  # one for each of `TESTS`
    held_out: int

    def apply(self, head: Head) -> Head:
        return replace(
            head,
            weight=(head.weight / self.temperature).astype(np.float32),
            bias=(head.bias / self.temperature).astype(np.float32),
            likeness_weight=head.likeness_weight.astype(np.float32),
            likeness_bias=(head.likeness_bias - self.thresholds[:, None]).astype(np.float32),
            rivals=head.rivals.astype(np.float32),
        )

    def record(self) -> dict[str, Any]:
        thresholds = {t.name: float(v) for t, v in zip(TESTS, self.thresholds, strict=False)}
        return {"temperature": self.temperature, "thresholds": thresholds, "images": self.held_out}


def calibrate(
    logits: Floats, likeness: Floats, labels: Ints, *, skewed: bool = False, lenient: bool = False
) -> Calibration:
    """Calibrate on the logits of two or more held-out samples, and their best value in each test.

    A fine-tuned network's values are `skewed`: positive, with a long tail upwards. There the bell
    curve is fitted to their logarithms.
    """
    weights, count = sample_weights(labels), len(labels)

    def quantile(values: Floats, share: float) -> float:
        return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))

    thresholds = []
    for test, values in zip(LENIENT_TESTS if lenient else TESTS, likeness.T, strict=True):
        median = quantile(values, 0.5)
        bell = np.log(values.clip(min=1e-6)) if skewed else values
        middle = quantile(bell, 0.5)
        deviation = 1.4826 * quantile(np.abs(bell - middle), 0.5)  # as for a bell curve
        reach = stats.t.isf(test.tail, count - 1) * (1 + 1 / count) ** 0.5
        lowest = quantile(values, test.quantile)
        tail = middle - reach * deviation
        thresholds.append(min(lowest, np.exp(tail) if skewed else tail, test.ceiling * median))
    return Calibration(fit_temperature(logits, labels)[0], np.array(thresholds), count)


def uncalibrated(head: Head, features: Floats, *, has_prior: bool) -> Calibration:
    """Lenient thresholds from the training images, for when none could be held out."""
    medians = np.median(head.likeness(features).max(axis=2), axis=0)
    # With no prior, a head's logits for its own examples are far above those for new ones.
    return Calibration(1.0, medians * [0.5 if has_prior else 0.15, 0.5], held_out=0)
