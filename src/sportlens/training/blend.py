"""The head for clips. Cross-validation blends the views, and one linear map holds the result."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from sportlens.clip_features.pose_views import POSE_VIEWS
from sportlens.core.arrays import Bools, Floats, Ints
from sportlens.core.options import Balance
from sportlens.data.splits import Fold
from sportlens.training.selection import FittedHead, fit_head
from sportlens.training.view_shares import choose_shares

if TYPE_CHECKING:
    from sportlens.model.clip_encoder import View

MOST_COMPONENTS = 384  # of a view
WHITENING = 0.25  # one half would give every direction of the backbone's features the same spread
LEAST_POSED_SHARE = 0.8  # of a typical class's clips show a body, or the poses are not tried
# Athletes in another hall are less alike than those trained on, but far more so than an advert.
# The bound is this share of the likeness that all but a few training clips reach.
LEAST_LIKENESS, FEW = 0.45, 0.05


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
    *,
    has_unknown_test: bool,
) -> tuple[FittedHead, dict[str, float]]:
    """Give the head, and each chosen view's share. The caller may add an unknown test."""

    def is_tried(view: "View") -> bool:
        is_seen = features[train, view.columns].any(axis=1)
        shares = np.bincount(labels[train], is_seen) / np.bincount(labels[train])
        return view.name not in POSE_VIEWS or bool(np.median(shares) >= LEAST_POSED_SHARE)

    reduced = {view.name: _reduce(features, view, train) for view in views if is_tried(view)}
    with threadpool_limits(1):
        shares = choose_shares({name: r.values for name, r in reduced.items()}, labels, folds)
    chosen = [(reduced[name], share**0.5) for name, share in shares.items()]
    design = np.hstack([scale * part.values for part, scale in chosen])
    fitted = fit_head(
        design,
        labels,
        train,
        folds,
        None,
        balance,
        seed,
        wide=True,
        has_unknown_test=has_unknown_test,
    )

    def unfolded(weight: Floats, bias: Floats) -> tuple[Floats, Floats]:
        whole, start = np.zeros((len(weight), features.shape[1]), np.float32), 0
        for part, scale in chosen:
            own = scale * weight[:, start : (start := start + part.basis.shape[1])] @ part.basis.T
            whole[:, part.columns], bias = own, bias - own @ part.centre
        return whole, bias.astype(np.float32)

    head = fitted.head
    weight, bias = unfolded(head.weight, head.bias)
    logit_test = unfolded(head.likeness_weight[0], head.likeness_bias[0])
    columns = reduced[_likeness_view(shares, has_unknown_test)].columns
    means = np.zeros_like(weight)
    for index in range(len(weight)):
        means[index, columns] = features[train & (labels == index), columns].mean(axis=0)
    likeness = (features[:, columns] @ means[:, columns].T).max(axis=1)
    least = LEAST_LIKENESS * np.quantile(likeness[train], FEW)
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


def _likeness_view(shares: dict[str, float], has_unknown_test: bool) -> str:
    """Name the view in which a clip must be like some class, or else be unknown.

    An unknown test catches other sports already, which leaves only clips with no body in them.
    """
    if not has_unknown_test:
        return "athletes"
    return "swing" if sum(shares.get(name, 0) for name in POSE_VIEWS) >= 0.5 else "scene"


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
    if view.name in POSE_VIEWS:  # a few strong directions, such as stance, would drown the rest
        factors = (lengths**2 / max(np.mean(lengths**2), 1e-12) + 1) ** -0.5
        lengths, directions = factors * lengths, factors[:, None] * directions
    spread = max(float(np.linalg.norm(lengths)) / len(own) ** 0.5, 1e-2)
    basis = whitened(directions).T / spread  # the whitening is symmetric
    return Reduced(view.columns, basis, centre, rows @ basis)


def _whitening(vectors: Floats) -> Floats:
    """Tones down the strongest directions, which tell people and clothes apart, not strokes."""
    variances, directions = np.linalg.eigh(vectors.T @ vectors)
    factors = (variances / max(variances.mean(), 1e-12) + 0.3) ** -WHITENING
    result: Floats = (directions * factors) @ directions.T
    return result
