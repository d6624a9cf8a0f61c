"""Cross-validation: how strongly to regularise the head, and how far to trust the class names."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from sportlens.core.arrays import Bools, Floats, Ints
from sportlens.core.options import Balance
from sportlens.core.parallel import map_threads
from sportlens.core.progress import progress
from sportlens.data.splits import Fold
from sportlens.model.head import Head
from sportlens.training.balancing import phases
from sportlens.training.calibration import (
    Calibration,
    calibrate,
    fit_temperature,
    rare_class_offsets,
    sample_weights,
    uncalibrated,
    uncalibrated_head,
)
from sportlens.training.linear import LinearSettings, fit_linear

FREEDOMS = (1.5, 6.0, 24.0)
NAME_PRIORS = (30.0, 100.0)  # 100 is about the text model's own scale


@dataclass(frozen=True)
class HeldOut:
    """Answers for `rows`, each from a head that saw neither the row nor its group."""

    rows: Ints
    logits: Floats
    likeness: Floats


@dataclass(frozen=True)
class FittedHead:
    head: Head
    settings: LinearSettings
    calibration: Calibration
    held_out: HeldOut | None


def fit_head(
    features: Floats,
    labels: Ints,
    train: Bools,
    folds: list[Fold],
    names: Floats | None,
    balance: Balance = "logit-adjust",
    seed: int = 0,
    *,
    wide: bool = False,
    has_unknown_test: bool = False,
) -> FittedHead:
    """Choose the settings on `folds`, fit on the `train` rows of `features`, and calibrate.

    Features are of unit length, unless they are `wide`: a blend of a clip's views. A head that is
    `has_unknown_test`, as any with `names` is, gets lenient tests for unknown.
    """
    priors = (0.0,) if names is None else (0.0, *NAME_PRIORS)
    texts = np.zeros((labels.max() + 1, features.shape[1]), np.float32) if names is None else names

    def fit(rows: Bools, settings: LinearSettings) -> Head:
        balancing = phases(balance, labels[rows], len(texts), seed)
        linear = fit_linear(features[rows], labels[rows], texts, settings, balancing)
        return uncalibrated_head(linear, features[rows], labels[rows], unit_length=not wide)

    def cross_validate(settings: LinearSettings) -> HeldOut:
        parts = [(fit(fold.fit, settings), features[fold.held_out]) for fold in folds]
        advance(1)
        return HeldOut(
            rows=np.concatenate([np.flatnonzero(fold.held_out) for fold in folds]),
            logits=np.concatenate([head.logits(rows) for head, rows in parts]),
            likeness=np.concatenate([head.likeness(rows).max(axis=2) for head, rows in parts]),
        )

    # One BLAS thread for each fit: faster at this size, and the same on any number of cores.
    with threadpool_limits(1):
        if sum(fold.held_out.sum() for fold in folds) < 2:
            helps = names is not None and _names_beat_chance(features[train], labels[train], names)
            settings = LinearSettings(FREEDOMS[-1], NAME_PRIORS[-1] if helps else 0.0)
            head = fit(train, settings)
            calibration = uncalibrated(head, features[train], has_prior=helps)
            return FittedHead(calibration.apply(head), settings, calibration, None)

        grid = [LinearSettings(freedom, prior) for prior in priors for freedom in FREEDOMS]
        with progress("Cross-validating", len(grid)) as advance:
            results = dict(zip(grid, map_threads(cross_validate, grid), strict=True))
        settings = _choose(results, labels)
        held_out, head = results[settings], fit(train, settings)
        truth = labels[held_out.rows]
        if wide and balance == "logit-adjust":
            offsets = rare_class_offsets(held_out.logits, truth, np.bincount(labels[train]))
            held_out = replace(held_out, logits=held_out.logits + offsets)
            head = replace(head, bias=head.bias + offsets)
        lenient = has_unknown_test or names is not None
        calibration = calibrate(held_out.logits, held_out.likeness, truth, lenient=lenient)
        return FittedHead(calibration.apply(head), settings, calibration, held_out)


def _choose(results: dict[LinearSettings, HeldOut], labels: Ints) -> LinearSettings:
    """The least held-out loss. The names are used only if their gain is beyond chance."""
    truth = labels[next(iter(results.values())).rows]
    weights = sample_weights(truth)
    losses = {s: fit_temperature(result.logits, truth)[1] for s, result in results.items()}
    ranked = sorted(losses, key=lambda settings: float(weights @ losses[settings]))
    best, plain = ranked[0], next(settings for settings in ranked if not settings.name_prior)
    gain = losses[plain] - losses[best]
    standard_error = np.linalg.norm(weights * (gain - weights @ gain))
    return best if weights @ gain > standard_error else plain


def _names_beat_chance(features: Floats, labels: Ints, names: Floats) -> bool:
    """Test the names alone. That needs no folds, since the names have seen no example."""
    _, firsts = np.unique(labels, return_index=True)
    right = int(((features[firsts] @ names.T).argmax(axis=1) == labels[firsts]).sum())
    return bool(stats.binom.sf(right - 1, len(names), 1 / len(names)) < 0.05)
