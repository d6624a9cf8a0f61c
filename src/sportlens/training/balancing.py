"""Corrects for class imbalance, by choosing which samples to show and how to weigh them."""

from dataclasses import dataclass

import numpy as np

from sportlens.core.arrays import Bools, Floats, Ints
from sportlens.core.options import Balance


@dataclass(frozen=True)
class Phase:
    rows: Ints
    """The samples of one epoch. A sample may come more than once."""
    weights: Floats
    """Each class's loss is multiplied by its weight."""
    offsets: Floats
    """Each class's offset is added to its logit, in training only."""

    @property
    def is_copy(self) -> Bools:
        repeated = np.ones(len(self.rows), bool)
        repeated[np.unique(self.rows, return_index=True)[1]] = False
        return repeated


def phases(balance: Balance, labels: Ints, class_count: int, seed: int) -> list[Phase]:
    """Return one phase, or two for `imbalance-fit`: the undersampled set, and then everything."""
    counts = np.bincount(labels, minlength=class_count)
    members = [np.flatnonzero(labels == index) for index in np.flatnonzero(counts)]
    ratios = counts.max() / counts.clip(min=1)
    everything, ones, zeros = np.arange(len(labels)), np.ones(class_count), np.zeros(class_count)
    rng = np.random.default_rng(seed)
    match balance:
        case "none":
            return [Phase(everything, ones, zeros)]
        case "weight":
            return [Phase(everything, ratios, zeros)]
        case "log-weight":
            return [Phase(everything, np.log(ratios) + 1, zeros)]
        case "balanced-loss":  # 1 / n, scaled so that the classes that have examples average one
            inverses = np.where(counts > 0, ratios, 0)
            return [Phase(everything, len(members) * inverses / inverses.sum(), zeros)]
        case "logit-adjust":
            return [Phase(everything, ones, -np.log(ratios))]
        case "oversample":
            repeated = [np.resize(rng.permutation(rows), counts.max()) for rows in members]
            return [Phase(np.concatenate(repeated), ones, zeros)]
        case "undersample" | "imbalance-fit":
            fewest = min(map(len, members))
            chosen = np.concatenate([rng.permutation(rows)[:fewest] for rows in members])
            after = [Phase(everything, ones, zeros)] if balance == "imbalance-fit" else []
            return [Phase(chosen, ones, zeros), *after]
