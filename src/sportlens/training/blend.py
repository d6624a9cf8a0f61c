"""The head for clips. Cross-validation blends the views, and one linear map holds the result."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from sportlens.core.arrays import Bools, Floats, Ints, softmax
from sportlens.core.options import Balance
from sportlens.data.splits import Fold
from sportlens.training.calibration import forgiving_loss, sample_weights
from sportlens.training.selection import FittedHead, fit_head

if TYPE_CHECKING:
    from sportlens.model.clip_encoder import View

MOST_COMPONENTS = 384  # of a view
WHITENING = 0.25  # one half would give every direction of the backbone's features the same spread
TRUST = 0.2  # in each held-out clip: one would be Bayes' rule, which stakes too much on a few
LEAST_SHARE = 0.02
PENALTIES = (0.3, 3.0)
SHARPNESSES = np.geomspace(1, 32, 11)
# With no folds to choose by: the views that need the fewest examples.
UNCHOSEN = ("scene", "athletes", "moving parts", "course")
# Athletes in another hall are less alike than those trained on, but far more so than an advert.
LIKENESS_VIEW, LEAST_LIKENESS = "athletes", 0.45


@dataclass(frozen=True)
class Reduced:
    """A view, centred, scaled to a spread of one and cut down to its main components."""

    columns: slice
    basis: Floats  # view's columns x components
    centre: Floats
    values: Floats  # clips x components


def fit_blend(
    features: Floats,
    views: list["View"],
    labels: Ints,
    train: Bools,
    folds: list[Fold],
    balance: Balance,
    seed: int,
) -> tuple[FittedHead, dict[str, float]]:
    """The head, and each chosen view's share."""
    reduced = {view.name: _reduce(features, view, train) for view in views}
    with threadpool_limits(1):
        shares = _choose(reduced, labels, folds)
    chosen = [(reduced[name], share**0.5) for name, share in shares.items()]
    design = np.hstack([scale * part.values for part, scale in chosen])
    fitted = fit_head(design, labels, train, folds, None, balance, seed, wide=True)

    def unfolded(weight: Floats, bias: Floats) -> tuple[Floats, Floats]:
        whole, start = np.zeros((len(weight), features.shape[1]), np.float32), 0
        for part, scale in chosen:
            own = scale * weight[:, start : (start := start + part.basis.shape[1])] @ part.basis.T
            whole[:, part.columns], bias = own, bias - own @ part.centre
        return whole, bias.astype(np.float32)

    head = fitted.head
    weight, bias = unfolded(head.weight, head.bias)
    logit_test = unfolded(head.likeness_weight[0], head.likeness_bias[0])
    columns = next(view.columns for view in views if view.name == LIKENESS_VIEW)
    means = np.zeros_like(weight)
    for index in range(len(weight)):
        means[index, columns] = features[train & (labels == index), columns].mean(axis=0)
    likeness = (features[:, columns] @ means[:, columns].T).max(axis=1)
    least = LEAST_LIKENESS * np.median(likeness[train])
    head = replace(
        head,
        weight=weight,
        bias=bias,
        likeness_weight=np.stack([logit_test[0], means]),
        likeness_bias=np.stack([logit_test[1], np.full_like(bias, -least)]),
        rivals=weight[:0],
    )
    fitted.calibration.thresholds[1] = least
    if fitted.held_out:
        fitted.held_out.likeness[:, 1] = likeness[fitted.held_out.rows]
    return replace(fitted, head=head), shares


def _reduce(features: Floats, view: "View", train: Bools) -> Reduced:
    from sklearn.utils.extmath import randomized_svd  # it takes a second to import

    centre = features[train, view.columns].mean(axis=0)
    rows = features[:, view.columns] - centre
    whitening = _whitening(rows[train].reshape(-1, view.width)) if view.width else None

    def whitened(values: Floats) -> Floats:
        if whitening is None:
            return values
        return (values.reshape(-1, len(whitening)) @ whitening).reshape(values.shape)

    own = whitened(rows[train])
    _, lengths, directions = randomized_svd(own, min(MOST_COMPONENTS, *own.shape), random_state=0)
    spread = max(float(np.linalg.norm(lengths)) / len(own) ** 0.5, 1e-2)
    basis = whitened(directions).T / spread  # the whitening is symmetric
    return Reduced(view.columns, basis, centre, rows @ basis)


def _whitening(vectors: Floats) -> Floats:
    """Tones down the strongest directions, which tell people and clothes apart, not strokes."""
    variances, directions = np.linalg.eigh(vectors.T @ vectors)
    factors = (variances / max(variances.mean(), 1e-12) + 0.3) ** -WHITENING
    result: Floats = (directions * factors) @ directions.T
    return result


def _choose(reduced: dict[str, Reduced], labels: Ints, folds: list[Fold]) -> dict[str, float]:
    """Each view's share follows how likely it makes the held-out labels.

    Many clips single out the best view. With a rare class, several that do well are blended.
    """
    if sum(fold.held_out.sum() for fold in folds) < 2 * len(set(labels)):
        return dict.fromkeys(UNCHOSEN, 1 / len(UNCHOSEN))
    truth = np.concatenate([labels[fold.held_out] for fold in folds])
    weights = sample_weights(truth)

    def loss(view: Reduced) -> float:
        tries = zip(*(_ridge(view.values, labels, fold) for fold in folds), strict=True)
        scores = [np.concatenate(parts) for parts in tries]
        return min(forgiving_loss(k * s, truth, weights) for s in scores for k in SHARPNESSES)

    losses = np.array([loss(view) for view in reduced.values()])
    shares = softmax(-TRUST * losses / (weights @ weights))
    kept = [index for index in np.argsort(-shares) if shares[index] >= LEAST_SHARE]
    return {list(reduced)[index]: float(shares[index] / shares[kept].sum()) for index in kept}


def _ridge(design: Floats, labels: Ints, fold: Fold) -> list[Floats]:
    """Held-out scores for each penalty. Least squares ranks views as the head does, far sooner."""
    own, counts = labels[fold.fit], np.bincount(labels[fold.fit])
    roots = np.sqrt(counts.mean() / counts[own]).astype(np.float32)[:, None]
    centred = design - np.average(design[fold.fit], axis=0, weights=roots[:, 0] ** 2)
    rows, targets = roots * centred[fold.fit], roots * (np.eye(len(counts))[own] - 1 / len(counts))
    wide = rows.shape[1] > len(rows)  # solve whichever square is smaller
    square, right = (rows @ rows.T, targets) if wide else (rows.T @ rows, rows.T @ targets)
    left = centred[fold.held_out] @ rows.T if wide else centred[fold.held_out]
    return [left @ np.linalg.solve(square + p * np.eye(len(square)), right) for p in PENALTIES]
