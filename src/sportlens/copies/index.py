"""Nearest-neighbour search over the references' frames, with FLANN's k-d trees."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sportlens.copies.references import Reference
from sportlens.copies.signatures import WAVES, describe
from sportlens.core.arrays import Floats

EVERY = 2  # ticks
TREES, CHECKS = 4, 192
LEAST_SIMILARITY = 0.6


@dataclass(frozen=True)
class Hit:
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
        self._trees = cv2.flann.Index()
        if len(self._rows):
            cv2.setRNGSeed(0)
            self._trees.build(self._rows, {"algorithm": 1, "trees": TREES})

    def search(self, descriptors: Floats) -> list[Hit]:
        """The nearest frame to each descriptor, where it is near at all. The best come first."""
        if not len(self._rows) or not descriptors.any():
            return []
        found = self._trees.knnSearch(descriptors, 1, params={"checks": CHECKS})[0].ravel()
        nearest = found.astype(int)
        similarities = np.einsum("nd,nd->n", descriptors, self._rows[nearest])
        return [
            Hit(float(similarities[guess]), self._references[number], tick, guess)
            for guess in np.argsort(-similarities).tolist()
            if similarities[guess] >= LEAST_SIMILARITY
            for number, tick in [self._places[nearest[guess]].tolist()]
        ]
