"""The default recipe: a linear head on a frozen backbone's cached features."""

import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from sportlens.core.arrays import Bools, Floats, Ints, softmax, unit
from sportlens.core.messages import log
from sportlens.core.options import Balance
from sportlens.data.dataset import Dataset
from sportlens.data.gaps import NO_ACTION
from sportlens.data.samples import class_indices
from sportlens.data.splits import (
    Fold,
    inseparable,
    stratified_folds,
    usable_validation,
    with_scenes,
)
from sportlens.evaluation.history import StageHistory
from sportlens.evaluation.metrics import Answers
from sportlens.jobs.features import cached_features
from sportlens.model.clip_encoder import ClipEncoder
from sportlens.model.encoders import Encoder
from sportlens.model.head import Head
from sportlens.networks.backbone import Backbone
from sportlens.networks.text_features import name_features
from sportlens.training.blend import fit_blend
from sportlens.training.job import Checked, Trained
from sportlens.training.profiles import fit_unknown_test
from sportlens.training.selection import FittedHead, fit_head


def head_inputs(
    data: Dataset, classes: list[str], encoder: Encoder
) -> tuple[Floats, Floats | None]:
    """Give the samples' features, and those of the class names if the backbone can read."""
    if isinstance(encoder, ClipEncoder):
        return cached_features(encoder, data), None
    names = name_features(encoder.backbone, classes) if encoder.backbone.has_text_tower else None
    return unit(cached_features(encoder, data)), names


def fit_on_folds(
    features: Floats,
    names: Floats | None,
    encoder: Encoder,
    labels: Ints,
    train: Bools,
    folds: list[Fold],
    balance: Balance = "logit-adjust",
    seed: int = 0,
) -> tuple[FittedHead, dict[str, float]]:
    """Fit the head. For clips, also give each view's share."""
    if isinstance(encoder, ClipEncoder):
        has_unknown_test = _vocabulary_backbone(encoder) is not None
        return fit_blend(
            features,
            encoder.views,
            labels,
            train,
            folds,
            balance,
            seed,
            has_unknown_test=has_unknown_test,
        )
    return fit_head(features, labels, train, folds, names, balance, seed), {}


def train_frozen(
    data: Dataset, classes: list[str], encoder: Encoder, balance: Balance, seed: int
) -> Trained:
    """Fit on the training samples. Validation samples, if any, are one more held-out fold."""
    backbone, start = encoder.backbone, time.monotonic()
    features, names = head_inputs(data, classes, encoder)
    labels, train = class_indices(data.samples, classes), data.in_split("train")
    groups = inseparable(data, labels)

    folds = []
    scenes = with_scenes(data.where(train), labels[train], groups[train])
    for fold in stratified_folds(labels[train], scenes, seed):
        held_out = np.zeros_like(train)
        held_out[train] = fold.held_out
        folds.append(Fold(train & ~held_out, held_out))
    if (validation := usable_validation(data, groups)).any():
        folds.append(Fold(train, validation))

    fitted, shares = fit_on_folds(features, names, encoder, labels, train, folds, balance, seed)
    choices: dict[str, Any] = {"runtime": encoder.name}
    if shares:
        choices["views"] = shares
        log.info("Views: %s", ", ".join(f"{name} {share:.0%}" for name, share in shares.items()))
    if names is not None:
        used = (
            "help, and are used" if fitted.settings.name_prior else "do not help, and are not used"
        )
        log.info("The class names %s as a prior", used)

    calibration, result = fitted.calibration, fitted.held_out
    if result:
        basis, rows = f"{data.noun}s held out in cross-validation", result.rows
        scores = softmax(result.logits / calibration.temperature)
        known = np.asarray((result.likeness >= calibration.thresholds).all(axis=1))
    else:
        basis, rows = f"{data.noun}s that it was trained on", np.flatnonzero(train)
        scores, known = fitted.head.scores(features[rows]), fitted.head.known(features[rows])
    head = fitted.head
    if reader := _vocabulary_backbone(encoder):
        is_class = np.array([name != NO_ACTION for name in classes])[labels]
        unknown_test, evidence = fit_unknown_test(reader, features, labels, train & is_class)
        head, known = (
            replace(head, unknown_test=unknown_test),
            known & unknown_test.passes(evidence[rows]),
        )
        scores = scores * unknown_test.probability(evidence[rows])[:, None]
    if isinstance(encoder, ClipEncoder):
        backbone, head, features = _without_unused_views(encoder, head, features)
    checked = Checked(basis, data.where(rows), Answers(labels[rows], scores, known), features[rows])
    return Trained(
        backbone,
        head,
        calibration,
        checked,
        counts=np.bincount(labels[train]).tolist(),
        choices=choices | asdict(fitted.settings),
        history=[StageHistory("target", time.monotonic() - start)],
        seen=data.digests,
    )


def _vocabulary_backbone(encoder: Encoder) -> Backbone | None:
    """Find the backbone that gives the first features, if it can read the vocabulary."""
    backbone = (encoder.scenes if isinstance(encoder, ClipEncoder) else encoder).backbone
    return backbone if backbone.has_text_tower else None


def _without_unused_views(
    encoder: ClipEncoder, head: Head, features: Floats
) -> tuple[Backbone, Head, Floats]:
    """Cut out the views that the head does not read, so that predicting need not compute them."""
    is_read = np.asarray(head.weight.any(axis=0) | head.likeness_weight.any(axis=(0, 1)))
    if head.unknown_test:
        is_read[: head.unknown_test.weight.shape[1]] = True
    views = [view for view in encoder.views if is_read[view.columns].any()]
    columns: Ints = np.r_[tuple(view.columns for view in views)]
    head = replace(
        head,
        weight=head.weight.take(columns, axis=-1),
        likeness_weight=head.likeness_weight.take(columns, axis=-1),
        rivals=head.rivals.take(columns, axis=-1),
    )
    return encoder.backbone_for([view.name for view in views]), head, features[:, columns]
