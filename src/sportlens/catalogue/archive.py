"""The whole index as arrays, which a search goes through."""

import json
from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np

from sportlens.catalogue.database import Catalogue
from sportlens.catalogue.folders import Folders, folder_of
from sportlens.catalogue.live_photos import without_live_videos
from sportlens.catalogue.shots import SHOT, UNKNOWN, VECTOR, WIDTH, Records, relabelled
from sportlens.core.arrays import Bools, Floats, Ints
from sportlens.core.parallel import map_threads, prefetched
from sportlens.core.progress import progress
from sportlens.model.classifier import Classifier
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.graphs.sessions import cached_sessions

BLOCK_SHOTS = 16_384  # The features are read and compared in blocks of about this many.


class Archive:
    """Shots are numbered through all the entries, each video's in the order of time."""

    def __init__(self, catalogue: Catalogue, *, keeps_features: bool = False) -> None:
        """A server keeps the features in memory. One search is quicker without that."""
        self._catalogue = catalogue
        self._kept: dict[int, tuple[Floats, Records]] | None = {} if keeps_features else None
        rows = [row for row in catalogue.entries() if row[2] and not row[0].files[0].is_gone]
        stored = {entry.content: (labels, shots) for entry, labels, shots in rows}
        self.lengths_s = {
            entry.content: float(np.frombuffer(shots, SHOT)["end_s"][-1])
            for entry, _, shots in rows
            if not entry.is_photo
        }
        """The length of each video, by the number of its content."""
        self.entries = without_live_videos([r[0] for r in rows], self.lengths_s, catalogue.vectors)
        own_shots = [stored[entry.content][1] for entry in self.entries]
        self.shots: Records = np.frombuffer(bytearray().join(own_shots), SHOT)
        counts = [len(shots) // SHOT.itemsize for shots in own_shots]
        self.firsts: Ints = np.cumsum([0, *counts])
        """The number of each entry's first shot, and last the number of all shots."""
        self.owners: Ints = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        parsed = cache(json.loads)
        self._number_labels([parsed(stored[entry.content][0]) for entry in self.entries])
        starts = np.searchsorted(self.firsts, np.arange(0, len(self.shots), BLOCK_SHOTS))
        edges = sorted({*starts.tolist(), len(counts)})
        self._blocks = list(map(range, edges, edges[1:]))

    def similarities(self, query: Floats) -> Floats:
        """Give the product of every shot's unit features with a vector."""
        # Two bytes for each of the query's values make its own rounding negligible.
        step = np.abs(query).max() / 127
        coarse = np.rint(query / step)
        fine = np.rint((query / step - coarse) * 254)
        weights = np.stack([coarse, fine], axis=1).astype(np.int8)

        def compare(number: int) -> Floats:
            scales, steps = self._block(number)
            products = _product().run(None, {"rows": steps, "query": weights})[0]
            return np.asarray((products[:, 0] + products[:, 1] / 254) * (scales * step), np.float32)

        return np.concatenate(
            [np.zeros(0, np.float32), *map_threads(compare, range(len(self._blocks)))]
        )

    def load_features(self, is_stopped: Callable[[], bool]) -> None:
        for number in range(len(self._blocks)):
            if is_stopped():
                return
            self._block(number)

    def relabel(self, model: Classifier) -> None:
        """Let another model label every shot, in memory alone."""
        names = []
        with progress("Labelling from the stored features", len(self.entries)) as advance:
            for block, vectors in zip(
                self._blocks, prefetched(self._vectors, self._blocks), strict=True
            ):
                for owner in block:
                    first, end = self.firsts[owner : owner + 2]
                    own = vectors[first - self.firsts[block[0]] :][: end - first]
                    self.shots[first:end], labels = relabelled(model, self.shots[first:end], own)
                    names.append(labels)
                advance(len(block))
        self._number_labels(names)

    @cached_property
    def folders(self) -> Folders:
        return Folders(self.entries)

    def in_folders(self, folders: Container[str]) -> Bools:
        fits = (
            any(not file.is_gone and folder_of(file.path) in folders for file in entry.files)
            for entry in self.entries
        )
        return np.fromiter(fits, bool, len(self.entries))[self.owners]

    def by_sport(self) -> Iterator[tuple[str | None, float, int]]:
        """Yield each label with its seconds of video and its number of photos, the most first."""
        labels, count = self.shots["label"] - UNKNOWN, len(self.labels) + 1
        seconds = np.bincount(labels, self.shots["end_s"] - self.shots["start_s"], count)
        photos = Counter(labels[self.firsts[:-1][[e.is_photo for e in self.entries]]].tolist())
        for number in sorted(range(count), key=lambda n: (-seconds[n], -photos[n])):
            if seconds[number] or photos[number]:
                yield [None, *self.labels][number], float(seconds[number]), photos[number]

    def _number_labels(self, names: list[list[str]]) -> None:
        """Turn each entry's own numbers for its labels into places in one list."""
        places: dict[str, int] = {}
        table = [places.setdefault(name, len(places)) for own in names for name in own]
        offsets = np.cumsum([0, *map(len, names)])[self.owners]
        labels = self.shots["label"]
        self.shots["label"] = np.array([*table, UNKNOWN])[
            np.where(labels < 0, -1, offsets + labels)
        ]
        self.labels = list(places)

    def _vectors(self, owners: range) -> Records:
        """An entry that an `index` has deleted meanwhile gets zeros, and so fits nothing."""
        found = self._catalogue.vectors([self.entries[owner].content for owner in owners])
        sizes = np.diff(self.firsts[owners.start : owners.stop + 1]).tolist()
        parts = (
            found[number].data
            if (number := self.entries[owner].content) in found
            else bytes(size * VECTOR.itemsize)
            for owner, size in zip(owners, sizes, strict=True)
        )
        return np.frombuffer(b"".join(parts), VECTOR)

    def _block(self, number: int) -> tuple[Floats, Records]:
        if self._kept and number in self._kept:
            return self._kept[number]
        vectors = self._vectors(self._blocks[number])
        block = vectors["scale"].copy(), np.ascontiguousarray(vectors["steps"])
        if self._kept is not None:
            self._kept[number] = block
        return block


@cache
def _product() -> Any:
    """NumPy has no quick product of bytes, so ONNX Runtime does it."""
    return cached_sessions("byte-product-1", lambda: [_product_graph()])[0]


def _product_graph() -> bytes:
    g = Graph()
    rows, query = g.input("rows", np.int8, ["N", WIDTH]), g.input("query", np.int8, [WIDTH, 2])
    model = g.model({"products": (g("MatMulInteger", rows, query), np.int32, None)})
    return bytes(model.SerializeToString())
