"""Nearest-neighbour search over the references' frames, with FLANN's k-d trees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sportlens.copies.references import Reference
from sportlens.copies.signatures import WAVES, describe
from sportlens.core.arrays import Floats
from sportlens.core.neighbours import KdForest

EVERY = 2  # Only every second frame of a reference is indexed.
CHECKS = 192
LEAST_SIMILARITY = 0.6


@dataclass(frozen=True)
class SimilarFrame:
    similarity: float
    reference: Reference
    tick: int
    guess: int


class Index:
    def __init__(self, references: Sequence[Reference]) -> None:
        self._references = list(references)
        parts, places = (
            [np.empty((0, WAVES[0] * WAVES[1] - 1), np.float32)],
            [np.empty((0, 2), int)],
        )
        for number, reference in enumerate(references):
            rows = describe(reference.grids()[::EVERY])
            kept = np.flatnonzero(rows.any(axis=1))
            parts.append(rows[kept])
            places.append(np.stack([0 * kept + number, reference.first_tick + EVERY * kept], 1))
        self._rows, self._places = np.concatenate(parts), np.concatenate(places)
        self._trees = KdForest(self._rows) if len(self._rows) else None

    def search(self, descriptors: Floats) -> list[SimilarFrame]:
        """Return each descriptor's nearest frame, if that is similar enough, best first."""
        if not self._trees or not descriptors.any():
            return []
        nearest = self._trees.nearest(descriptors, 1, CHECKS)[0].ravel()
        similarities = np.einsum("nd,nd->n", descriptors, self._rows[nearest])
        return [
            SimilarFrame(float(similarities[guess]), self._references[number], tick, guess)
            for guess in np.argsort(-similarities).tolist()
            if similarities[guess] >= LEAST_SIMILARITY
            for number, tick in [self._places[nearest[guess]].tolist()]
        ]
