"""`train --extend`: adds sports to the built-in ones, or corrects them, from a few examples.

There are no pictures of the other sports to learn against. So the built-in entries stay as they
are, and each class gets further entries that win only near its own examples.
"""

import time

import numpy as np

from sportlens.core.arrays import Floats, Ints, unit
from sportlens.core.messages import listed, log
from sportlens.data.dataset import Dataset
from sportlens.data.gaps import NO_ACTION
from sportlens.data.samples import class_indices, name_key
from sportlens.data.splits import inseparable, stratified_folds
from sportlens.evaluation.history import StageHistory
from sportlens.evaluation.metrics import Answers
from sportlens.jobs.features import cached_features
from sportlens.model.encoders import Encoder
from sportlens.model.head import Head
from sportlens.model.vocabulary import EVENNESS_IN_CHOICE, Vocabulary, built_in, logit_scale
from sportlens.model.zero_shot import odds_test
from sportlens.networks.backbone import Backbone
from sportlens.networks.text_features import name_features
from sportlens.training.calibration import Calibration
from sportlens.training.job import Checked, Trained

# A class's prototype has a part that words could have said, and one that only pictures show. Both
# are shares of the vocabulary's scale.
WORDS_PART, PICTURE_PART = 0.4, 0.17
WORDS_RIDGE = 5.0
PROTOTYPE_LEAD = 2.5  # by this logit, it beats the vocabulary on a typical example left out
LEAD_BESIDE_NAME = -1.5  # so the prototype decides only where the name scores low
NAME_LAG = 4.0  # a new name is used unless it typically lags the best entry by more than this
# An example that is still answered wrongly is remembered, and wins above this cosine with it.
REMEMBERED_COSINE, REMEMBERED_SCALE = 0.86, 90.0
NO_SPORT = -1


def train_extended(data: Dataset, encoder: Encoder, seed: int) -> tuple[list[str], Trained]:
    """Give the classes, which are the built-in sports and any new ones, and the trained parts."""
    backbone, start, vocabulary = encoder.backbone, time.monotonic(), built_in()
    features, train = unit(cached_features(encoder, data)), data.in_split("train")
    classes = extended_classes(backbone, vocabulary, [s.label for s in data.samples], features)
    labels = class_indices(data.samples, classes)
    head = extended_head(backbone, vocabulary, classes, features[train], labels[train])

    # The classes' numbers have gaps, and the folds want none.
    dense = np.unique(labels, return_inverse=True)[1]
    folds = stratified_folds(dense[train], inseparable(data, dense)[train], seed)
    own = np.flatnonzero(train)
    tried = [(head, np.flatnonzero(~train))] + [
        (
            extended_head(backbone, vocabulary, classes, features[own[f.fit]], labels[own[f.fit]]),
            own[f.held_out],
        )
        for f in folds
    ]
    basis, held_out = "images held out in cross-validation", sum(len(rows) for _, rows in tried)
    if not held_out:
        basis, tried = "images that it was trained on", [(head, own)]
    rows = np.concatenate([rows for _, rows in tried])
    scores = np.concatenate([each.scores(features[part]) for each, part in tried])
    known = np.concatenate([each.known(features[part]) for each, part in tried])
    checked = Checked(basis, data.where(rows), Answers(labels[rows], scores, known), features[rows])
    return classes, Trained(
        backbone,
        head,
        Calibration(1.0, np.zeros(0), held_out),
        checked,
        counts=np.bincount(labels[train & (labels >= 0)], minlength=len(classes)).tolist(),
        choices={"runtime": encoder.name, "extend": True},
        history=[StageHistory("target", time.monotonic() - start)],
        seen=data.digests,
    )


def extended_classes(
    backbone: Backbone, vocabulary: Vocabulary, labels: list[str], features: Floats
) -> list[str]:
    """List the sports and then the new classes. A sport takes the name that the user gave it."""
    classes, weight = vocabulary.names, vocabulary.entries(backbone)[0]
    keys = np.array([name_key(label) for label in labels])
    spellings = {name_key(label): label for label in reversed(labels) if label != NO_ACTION}
    for key, label in sorted(spellings.items()):
        if key in map(name_key, vocabulary.names):
            continue
        terms = [term for term in vocabulary.named(label) if term in vocabulary.sports]
        sports = [vocabulary.sports.index(term) for term in terms]
        if free := [n for n in sports if name_key(classes[n]) not in spellings]:
            sport = free[int((weight[free] @ features[keys == key].mean(axis=0)).argmax())]
            log.info("%s is the built-in %s, which takes that name", label, classes[sport])
            classes[sport] = label
        else:
            classes.append(label)
    if new := classes[len(vocabulary.sports) :]:
        log.info("New beside the %d built-in sports: %s", len(vocabulary.sports), listed(new))
    return classes


def extended_head(
    backbone: Backbone, vocabulary: Vocabulary, classes: list[str], features: Floats, labels: Ints
) -> Head:
    """`labels` are places in `classes`, or `NO_SPORT`. Each new class needs an example."""
    weight, bias = vocabulary.entries(backbone, EVENNESS_IN_CHOICE)
    count, scale = len(vocabulary.sports), logit_scale(backbone)
    owners = np.where(np.arange(len(bias)) < count, np.arange(len(bias)), NO_SPORT)
    rows = list(zip(weight, bias.tolist(), owners.tolist(), strict=True))
    logits, common = features @ weight.T + bias, float(bias[:count].max())
    best, prototype = logits.max(axis=1), _Prototypes(weight[:-1] / scale, scale)

    for label in np.unique(labels[labels != NO_SPORT]).tolist():
        own, lead = labels == label, PROTOTYPE_LEAD
        if label >= count:
            text = name_features(backbone, [classes[label]])
            [name] = vocabulary.sport_weights(backbone, text, EVENNESS_IN_CHOICE)
            name_lead = np.median(features[own] @ name + common - best[own])
            if name_lead > -NAME_LAG:
                rows.append((name, common, label))
            if name_lead > 0:
                lead = LEAD_BESIDE_NAME
        elif (logits[own].argmax(axis=1) == label).all():
            continue  # the built-in entry is right already
        elif (logits[own].argmax(axis=1) == label).mean() >= 0.5:
            lead = LEAD_BESIDE_NAME
        if own.sum() > 1:
            others = (features[own].sum(axis=0) - features[own]) / (own.sum() - 1)
            left_out = (prototype(others) * features[own]).sum(axis=1)
            level = lead + float(np.mean(best[own] - left_out))
            rows.append((prototype(features[own].mean(axis=0)), level, label))

    weight, bias, owners = map(np.array, zip(*rows, strict=True))
    in_test = vocabulary.entries(backbone)[0]
    # An example must win twice: in the choice of a sport, and in the unknown test.
    both = np.stack([weight, np.vstack([in_test, weight[len(in_test) :]])])
    logits = features @ both.transpose(0, 2, 1) + bias
    is_ours = owners == labels[:, None]
    ours, others = (np.where(mask, logits, -np.inf) for mask in (is_ours, ~is_ours))
    is_doubtful = (ours.max(axis=2) < np.logaddexp.reduce(others, axis=2)).any(axis=0)
    for row in np.flatnonzero(is_doubtful).tolist():
        level = logits[:, row].max() - REMEMBERED_SCALE * REMEMBERED_COSINE
        rows.append((REMEMBERED_SCALE * features[row], level, labels[row]))

    weight, bias, owners = map(np.array, zip(*rows, strict=True))
    is_sport, in_test = owners != NO_SPORT, np.vstack([in_test, weight[len(in_test) :]])
    unknown_test = odds_test(
        (in_test[is_sport], bias[is_sport]), (in_test[~is_sport], bias[~is_sport])
    )
    return Head.of_rows(weight[is_sport], bias[is_sport], owners[is_sport], unknown_test)


class _Prototypes:
    """Turns the mean of some pictures into weights that can compete with those of words."""

    def __init__(self, texts: Floats, scale: float) -> None:
        centred = texts - texts.mean(axis=0)
        _, lengths, self._directions = np.linalg.svd(centred, full_matrices=False)
        variances = lengths**2
        self._kept = variances / (variances + WORDS_RIDGE * variances.sum() / texts.shape[1])
        self._common, self._scale = unit(texts.mean(axis=0)), scale

    def __call__(self, means: Floats) -> Floats:
        in_words = (means @ self._directions.T * self._kept) @ self._directions
        in_words -= (in_words @ self._common)[..., None] * self._common
        return self._scale * (WORDS_PART * unit(in_words) + PICTURE_PART * means)
