"""Makes stratified folds that keep near-duplicates and the user's groups together."""

import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from sportlens.core.arrays import Bools, Floats, Ints
from sportlens.core.messages import counted, log
from sportlens.core.options import Split
from sportlens.data.dataset import Dataset
from sportlens.data.duplicates import (
    NEAR_CORRELATION,
    SURE_CORRELATION,
    clusters,
    copied_clips,
    equal_pairs,
    similar_pairs,
)
from sportlens.data.gaps import NO_ACTION
from sportlens.data.samples import class_indices, class_names, name_key, original_of

FOLDS = 5
LONGEST_S = 1e9
SCENE_CORRELATIONS = (NEAR_CORRELATION, SURE_CORRELATION, 0.98)


@dataclass(frozen=True)
class Fold:
    fit: Bools
    held_out: Bools


def group_names(data: Dataset, labels: Ints) -> list[str | None]:
    names = _sample_groups(data)
    [(commonest, count)] = Counter(names).most_common(1)
    holds = {label for label, name in zip(labels, names, strict=True) if name == commonest}
    if commonest is not None and count > 0.9 * len(data) and holds == set(labels):
        # Every class keeps its files in a folder such as "images".
        log.info("Nearly every file is in %r, so that does not count as a group", commonest)
        names = [None if name == commonest else name for name in names]
    return names


def _sample_groups(data: Dataset) -> list[str | None]:
    """Return each sample's group, and part the groups that only share a name by chance.

    Roboflow names edits after their original, and two originals may both be 1.jpg. Such a group
    therefore reaches across splits only if its pictures there look alike.
    """
    names, members = [sample.group for sample in data.samples], defaultdict(list)
    for row, s in enumerate(data.samples):
        original = original_of(s.path) if ".rf." in s.path.name else None
        if original and s.group and name_key(s.group) == name_key(original):
            members[s.group].append(row)
    for name, rows in members.items():
        splits = np.array([data.samples[row].split for row in rows])
        if len(set(splits)) > 1:
            alike = splits[similar_pairs(data.sketches[rows])[1]]
            if (alike[:, 0] == alike[:, 1]).all():
                for row, split in zip(rows, splits, strict=True):
                    names[row] = f"{name} in {split}"
    return names


def overlap_pairs(data: Dataset) -> Ints:
    """Pair a video's spans that share over a tenth of the shorter. Neighbours often touch."""
    videos = defaultdict(list)
    for row, s in enumerate(data.samples if data.has_clips else ()):
        if s.label != NO_ACTION:
            videos[s.path.resolve()].append((s.start_s or 0, s.end_s or LONGEST_S, row))
    pairs = []
    for spans in videos.values():
        earlier, *others = sorted(spans)
        for span in others:
            shorter_s = min(span[1] - span[0], earlier[1] - earlier[0])
            if min(earlier[1], span[1]) - span[0] > shorter_s / 10:
                pairs.append((earlier[2], span[2]))
            earlier = max(earlier, span, key=lambda each: each[1])
    return np.array(pairs, np.int64).reshape(-1, 2)


def inseparable(data: Dataset, labels: Ints) -> Ints:
    """Give each sample a group number, which it shares with all that must stay in its split."""
    names = group_names(data, labels)
    if data.has_clips:
        return clusters(len(data), equal_pairs(names), copy_pairs(data), overlap_pairs(data))
    copies, near = similar_pairs(data.sketches)
    groups = clusters(len(data), equal_pairs(names), near)
    if 2 * _splittable_classes(labels, groups) > len(set(labels)):
        return groups
    # From a fixed camera, every picture is a near-duplicate of every other.
    finer = clusters(len(data), equal_pairs(names), copies)
    if _splittable_classes(labels, finer) > _splittable_classes(labels, groups):
        log.warning(
            "Most images look alike, so only copies are kept together, and the held-out figures "
            "may be too high. Put each recording in a subfolder of its class to group them."
        )
        return finer
    return groups


def with_scenes(data: Dataset, labels: Ints, groups: Ints) -> Ints:
    """Merge the groups of clips from one camera view, if every class can still be split.

    Otherwise cross-validation would favour features that recognise the scene.
    """
    needed = _splittable_classes(labels, groups)
    for correlation in SCENE_CORRELATIONS if data.has_clips else ():
        alike = similar_pairs(data.sketches, correlation)[1]
        scenes = clusters(len(data), equal_pairs(groups.tolist()), alike)
        if np.bincount(scenes).max() <= len(data) / 3:  # noqa: SIM102
            if _splittable_classes(labels, scenes) == needed:
                return scenes
    return groups


def copy_pairs(data: Dataset) -> Ints:
    if data.movements is None:
        return similar_pairs(data.sketches)[0]
    return copied_clips(data.sketches, data.movements)


def _splittable_classes(labels: Ints, groups: Ints) -> int:
    classes = np.unique(np.stack([labels, groups]), axis=1)[0]
    return int((np.bincount(classes) > 1).sum())


def stratified_folds(labels: Ints, groups: Ints, seed: int) -> list[Fold]:
    """Make up to five folds. A group is never held out if a class would then have no example."""
    count = min(FOLDS, len(set(groups)), np.bincount(labels).max())
    if count < 2:
        return []
    from sklearn.model_selection import StratifiedGroupKFold  # it takes seconds to import

    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # it warns of classes smaller than `count`
        parts = [rows for _, rows in splitter.split(labels, labels, groups)]
    folds = []
    for rows in parts:
        held_out = np.isin(groups, groups[rows])
        for missing in np.setdiff1d(labels, labels[~held_out]):
            held_out &= groups != groups[labels == missing][0]
        if held_out.any():
            folds.append(Fold(~held_out, held_out))
    return folds


def hold_out(data: Dataset, split: Split, seed: int) -> Dataset:
    """Move about a fifth of the training samples to `split`, and never most of a class."""
    moved = data.in_split("train")
    train = data.where(moved)
    labels = train.labels()
    groups, counts = with_scenes(train, labels, inseparable(train, labels)), np.bincount(labels)

    def shares(held_out: Bools) -> Floats:
        return np.bincount(labels[held_out], minlength=len(counts)) / counts

    candidates = [np.zeros(len(train), bool)]
    for fold in stratified_folds(labels, groups, seed):
        held_out = fold.held_out
        while shares(held_out).max() > 0.5:
            largest = np.bincount(groups[held_out & (labels == shares(held_out).argmax())]).argmax()
            held_out = held_out & (groups != largest)
        candidates.append(held_out)
    moved[moved.copy()] = max(
        candidates, key=lambda c: (np.count_nonzero(shares(c)), -abs(shares(c) - 1 / FOLDS).sum())
    )
    count = counted(moved.sum(), data.noun)
    log.info("%s has no %s split, so it holds out %s of %d", data.name, split, count, len(train))
    return data.with_split(split, moved)


def usable_validation(data: Dataset, groups: Ints) -> Bools:
    """Select the validation samples that share no group with a training sample."""
    validation = data.in_split("val")
    shared = validation & np.isin(groups, groups[data.in_split("train")])
    if shared.any():
        log.warning(
            "Left out %s for repeating a training one or its group, such as %s",
            *(counted(shared.sum(), f"validation {data.noun}"), data.samples[shared.argmax()]),
        )
    return validation & ~shared


def with_validation(data: Dataset, seed: int) -> Dataset:
    """Return the training samples with the user's validation samples, or else hold some out."""
    classes = class_names(sample.label for sample in data.samples if sample.split == "train")
    data = data.where(class_indices(data.samples, classes) >= 0)
    train = data.in_split("train")
    if not train.all():
        groups = inseparable(data, class_indices(data.samples, classes))
        if (validation := usable_validation(data, groups)).any():
            return data.where(train | validation)
    return hold_out(data.where(train), "val", seed)


def copies_of(data: Dataset, originals: Bools) -> Bools:
    """Select the other samples that are copies of one of the `originals`."""
    return linked_to(copy_pairs(data), originals)


def lookalikes_of(data: Dataset, originals: Bools) -> Bools:
    """Select the copies of the `originals`, and for images also edited copies and nearby frames."""
    if data.has_clips:
        return copies_of(data, originals)
    copies, near = similar_pairs(data.sketches, SURE_CORRELATION)
    copied, alike = linked_to(copies, originals), linked_to(near, originals)
    own = data.sketches[originals]
    scenes = len(set(clusters(len(own), similar_pairs(own, SURE_CORRELATION)[1])))
    if 2 * scenes < len(own) and 2 * (alike & ~copied).sum() > (~originals).sum():
        log.warning(
            "%s: most images look alike, as from a fixed camera, so only plain copies of the "
            "validation and test images can be told from the rest",
            data.name,
        )
        return copied
    return alike


def linked_to(pairs: Ints, originals: Bools) -> Bools:
    """Select the other samples that a chain of `pairs` connects to one of the `originals`."""
    numbers = clusters(len(originals), pairs)
    return np.isin(numbers, numbers[originals]) & ~originals
