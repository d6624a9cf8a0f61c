"""Cross-validation gives each view of a clip its share of the blend."""

import numpy as np

from sportlens.clip_features.pose_views import SWING_VIEWS
from sportlens.core.arrays import Floats, Ints, softmax
from sportlens.data.splits import Fold
from sportlens.training.calibration import forgiving_loss, sample_weights

TRUST = 0.2  # in each held-out clip: one would be Bayes' rule, which stakes too much on a few
LEAST_SHARE = 0.02
PENALTIES = (0.3, 3.0)
SHARPNESSES = np.geomspace(1, 32, 11)
# With no folds to choose by: the views that need the fewest examples.
UNCHOSEN = {"scene": 1, "athletes": 1, "moving parts": 1, "course": 1, "swing": 4}
# These show a left-hander much as they show a right-hander.
EITHER_HAND_VIEWS = (*SWING_VIEWS, "scene", "athletes")
# A swing is clearly worse than another view if it is wrong on this much more of all the clips, or
# of the clips of any two classes, and by this many standard errors.
WORSE_OVERALL, WORSE_FOR_PAIR, STANDARD_ERRORS = 0.1, 0.25, 1.5


def choose_shares(views: dict[str, Floats], labels: Ints, folds: list[Fold]) -> dict[str, float]:
    """Give the chosen views' shares, which follow how likely each makes the held-out labels.

    Many clips single out the best view. With a rare class, several that do well are blended.
    Training may hold only right-handers, so cross-validation cannot show which views fail on
    left-handers. Those are therefore left out, unless the swings are clearly worse than they are.
    """
    if sum(fold.held_out.sum() for fold in folds) < 2 * len(set(labels)):
        parts = {name: part for name, part in UNCHOSEN.items() if name in views}
        return {name: part / sum(parts.values()) for name, part in parts.items()}
    truth = np.concatenate([labels[fold.held_out] for fold in folds])
    weights = sample_weights(truth)
    losses, scores = dict[str, float](), dict[str, Floats]()
    for name, values in views.items():
        tries = zip(*(_ridge(values, labels, fold) for fold in folds), strict=True)
        logits = [k * np.concatenate(parts) for parts in tries for k in SHARPNESSES]
        tried = [forgiving_loss(each, truth, weights) for each in logits]
        losses[name], scores[name] = min(tried), logits[int(np.argmin(tried))]

    names = sorted(views, key=losses.__getitem__)
    swing = next((name for name in names if name in SWING_VIEWS), None)
    rivals = [name for name in names[:3] if name not in SWING_VIEWS]
    if swing and not any(_is_clearly_worse(scores[swing], scores[n], truth) for n in rivals):
        names = [name for name in names if name in EITHER_HAND_VIEWS]
    shares = softmax(-TRUST * np.array([losses[name] for name in names]) / (weights @ weights))
    kept = shares[shares >= LEAST_SHARE]  # they are the first ones
    return dict(zip(names, (kept / kept.sum()).tolist(), strict=False))


def _is_clearly_worse(scores: Floats, other: Floats, truth: Ints) -> bool:
    """Compare two views' held-out scores.

    Pairs of classes are compared too, since just two among many may be mirror images.
    """
    members = np.eye(scores.shape[1])[truth]
    counts = members.sum(axis=0)

    def mistakes(values: Floats) -> tuple[Floats, Floats]:
        """Count them for each class, and for each pair of classes."""
        beaten = members.T @ (values >= values[np.arange(len(truth)), truth, None])
        return members.T @ (values.argmax(axis=1) != truth), beaten + beaten.T

    (own, own_pairs), (others, other_pairs) = mistakes(scores), mistakes(other)
    gain, noise = (own - others) / counts.clip(min=1), (own + others) / counts.clip(min=1) ** 2
    if gain.sum() > max(WORSE_OVERALL * len(gain), STANDARD_ERRORS * noise.sum() ** 0.5):
        return True
    least = np.maximum(
        WORSE_FOR_PAIR * np.add.outer(counts, counts),
        STANDARD_ERRORS * np.sqrt(own_pairs + other_pairs),
    )
    return bool((own_pairs - other_pairs > least).any())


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
