"""Finds duplicates, conflicting labels and leaks across splits, without running a network."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sportlens.core.arrays import Bools, Ints, Pixels
from sportlens.core.parallel import batched, map_threads
from sportlens.data.dataset import Dataset
from sportlens.data.duplicates import clusters, equal_pairs
from sportlens.data.samples import are_other_players, class_names
from sportlens.data.splits import copy_pairs, group_names, linked_to, overlap_pairs
from sportlens.media.clips import open_clip
from sportlens.media.images import read_image

DETAIL = (48, 48)
DETAIL_FRAMES = 4
DETAIL_DIFFERENCE = 36  # of 255, in any place
SPLIT_RANKS = {"train": 0, "val": 1, "test": 2}


@dataclass(frozen=True)
class Defect:
    kind: Literal["duplicate", "conflict", "leak"]
    rows: Ints
    detail: str
    left_out: Ints
    """The rows to drop: all of a conflict, all but one duplicate, a leak's earlier splits."""


def find_defects(data: Dataset, *, duplicates: bool = True) -> list[Defect]:
    labels = data.labels()
    ranks = np.array([SPLIT_RANKS[sample.split] for sample in data.samples])
    pairs = np.unique(np.sort(copy_pairs(data), axis=1), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    if not duplicates:  # then only copies that disagree are worth a closer look
        numbers = clusters(len(data), pairs)
        differ = (np.diff(labels[pairs]) != 0) | (np.diff(ranks[pairs]) != 0)
        pairs = pairs[np.isin(numbers[pairs[:, 0]], numbers[pairs[differ.ravel(), 0]])]
    same, mirrored = _compare_details(data, pairs)

    # Two athletes may act in one span, and each has a label of their own.
    apart = np.array([are_other_players(data.samples[a], data.samples[b]) for a, b in pairs], bool)

    defects = []
    for rows in _linked_rows(len(data), pairs[same & ~apart]):
        if len(set(labels[rows])) > 1:
            names = ", ".join(class_names(data.samples[row].label for row in rows))
            defects.append(Defect("conflict", rows, f"copies labelled {names}", rows))
        elif duplicates:
            for rank in np.flatnonzero(np.bincount(ranks[rows]) > 1):
                own = rows[ranks[rows] == rank]
                largest = np.argmax([data.samples[row].path.stat().st_size for row in own])
                defects.append(Defect("duplicate", own, "copies", np.delete(own, largest)))
    names_of_groups = group_names(data, labels)
    links = {
        "copies": pairs[same | mirrored],
        "overlapping spans": overlap_pairs(data),
        "one group": equal_pairs(names_of_groups),
    }
    for what, linked in links.items():
        for rows in _linked_rows(len(data), linked):
            if len(splits := dict.fromkeys(data.samples[row].split for row in rows)) > 1:
                name = f" ({names_of_groups[rows[0]]})" if what == "one group" else ""
                detail = f"{what}{name} in {' and '.join(splits)}"
                defects.append(Defect("leak", rows, detail, rows[ranks[rows] < ranks[rows].max()]))
    return defects


def exact_copies_of(data: Dataset, originals: Bools) -> Bools:
    """Select the `originals`, and the samples that match one of them in detail."""
    return originals | linked_to(confirmed_copies(data), originals)


def confirmed_copies(data: Dataset) -> Ints:
    """Return index pairs of the samples that match in detail."""
    pairs = copy_pairs(data)
    confirmed: Ints = pairs[np.logical_or(*_compare_details(data, pairs))]
    return confirmed


def _linked_rows(count: int, pairs: Ints) -> Iterator[Ints]:
    """Yield each set of two or more rows that the pairs connect."""
    numbers, members = clusters(count, pairs), defaultdict(list)
    for row in np.flatnonzero(np.bincount(numbers)[numbers] > 1):
        members[numbers[row]].append(row)
    return map(np.array, members.values())


def _compare_details(data: Dataset, pairs: Ints) -> tuple[Bools, Bools]:
    """Tell which pairs match in detail, and which are each other's mirror images.

    Two moments from a fixed camera have the same sketch, and must not be dropped as copies.
    """

    def detail(row: int) -> Pixels:
        if not data.has_clips:
            return np.asarray(read_image(data.samples[row].path, DETAIL).convert("L"))
        with open_clip(data.samples[row].source, 4 * DETAIL[0]) as clip:
            frames = [read_image(f, DETAIL).convert("L") for f in clip.frames(3 * DETAIL_FRAMES)]
        # Frames are averaged, since a copy at another frame rate shows slightly other moments.
        means: Pixels = np.array(frames).reshape(-1, 3, *DETAIL).mean(1).astype(np.uint8)
        return means

    same = np.array([data.digests[a] == data.digests[b] for a, b in pairs], bool)
    mirrored, details = np.zeros_like(same), dict[int, Pixels]()
    for rows in batched(np.unique(pairs[~same]).tolist(), 256):
        details.update(zip(rows, map_threads(detail, rows), strict=True))
    for index in np.flatnonzero(~same):
        first, second = (details[row].astype(np.int16) for row in pairs[index])
        same[index] = np.abs(first - second).max() <= DETAIL_DIFFERENCE
        mirrored[index] = np.abs(first - second[..., ::-1]).max() <= DETAIL_DIFFERENCE
    return same, mirrored & (not data.has_clips)
