"""From what the user passes as DATA to samples that are known to decode."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sportlens.arrays import Bools, Ints, Pixels
from sportlens.data.duplicates import SKETCH_SHAPE, sketch
from sportlens.data.folders import read_folders
from sportlens.data.samples import Sample
from sportlens.errors import DataError, UnreadableError
from sportlens.media.files import file_digest
from sportlens.options import Split, check_choice
from sportlens.parallel import batched, map_threads
from sportlens.progress import counted, log, progress
from sportlens.storage import cache_get, cache_put, digest

DataSource = str | os.PathLike[str] | Iterable[Sample]


@dataclass(frozen=True)
class Dataset:
    """Readable samples, each with the digest of its file and a sketch of its picture."""

    name: str
    samples: list[Sample]
    digests: list[str]
    sketches: Pixels
    unreadable: list[UnreadableError]

    def __len__(self) -> int:
        return len(self.samples)

    def where(self, selection: Bools | Ints) -> "Dataset":
        rows = np.arange(len(self))[selection]
        return replace(
            self,
            samples=[self.samples[row] for row in rows],
            digests=[self.digests[row] for row in rows],
            sketches=self.sketches[rows],
        )

    def in_split(self, split: Split) -> Bools:
        return np.array([sample.split == split for sample in self.samples], dtype=bool)

    def with_split(self, split: Split, mask: Bools) -> "Dataset":
        """The same samples, with those of `mask` moved to `split`."""
        pairs = zip(self.samples, mask, strict=True)
        return replace(
            self, samples=[replace(s, split=split) if moved else s for s, moved in pairs]
        )


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """Named after the first part."""
    return replace(
        parts[0],
        samples=[sample for part in parts for sample in part.samples],
        digests=[content for part in parts for content in part.digests],
        sketches=np.concatenate([part.sketches for part in parts]),
    )


def read_samples(data: DataSource) -> tuple[str, list[Sample]]:
    """A name for the data, to use in messages, and its samples."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data), read_folders(Path(data))
    samples = [replace(sample, path=Path(sample.path)) for sample in data]
    for split in {sample.split for sample in samples}:
        check_choice("a sample's split", split, Split)
    return "samples", samples


def scan(name: str, samples: Sequence[Sample]) -> Dataset:
    """Decode every file not seen before. Those that fail are named, counted and left out."""
    readable: list[Sample] = []
    digests: list[str] = []
    sketches = np.empty((len(samples), *SKETCH_SHAPE), np.uint8)
    unreadable = []
    with progress("Checking the images", len(samples)) as advance:
        for batch in batched(samples, 128):
            for sample, result in zip(batch, _scan_batch(batch), strict=True):
                if isinstance(result, UnreadableError):
                    log.warning("Unreadable: %s", result)
                    unreadable.append(result)
                    continue
                sketches[len(readable)] = np.frombuffer(result[1], np.uint8).reshape(SKETCH_SHAPE)
                readable.append(sample)
                digests.append(result[0])
            advance(len(batch))
    if not readable:
        raise DataError(f"{name}: no readable images")
    if unreadable:
        log.warning("Going on without %s", counted(len(unreadable), "unreadable file"))
    return Dataset(name, readable, digests, sketches[: len(readable)], unreadable)


def _scan_batch(batch: list[Sample]) -> list[tuple[str, bytes] | UnreadableError]:
    fresh: dict[str, bytes] = {}

    def one(sample: Sample) -> tuple[str, bytes] | UnreadableError:
        try:
            content = file_digest(sample.path)
            key = digest("sketch-1", content)
            picture = cache_get([key]).get(key)
            if picture is None:
                picture = fresh[key] = sketch(sample.path).tobytes()
        except UnreadableError as error:
            return error
        return content, picture

    results = map_threads(one, batch)
    cache_put(fresh)
    return results
