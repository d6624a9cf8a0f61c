"""Turns the data that a user passes into samples that are known to decode."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sportlens.core.arrays import Bools, Ints, Pixels
from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.core.errors import DataError, UnreadableError
from sportlens.core.messages import counted, log
from sportlens.core.options import PathLike, Split, check_choice
from sportlens.core.parallel import batched, in_order, map_threads
from sportlens.core.progress import progress
from sportlens.data.labels import Labels, read_labels
from sportlens.data.moments import repeated_moments
from sportlens.data.samples import Sample, class_indices, class_names
from sportlens.data.sketches import SKETCH_SHAPE, clip_sketches, sketch
from sportlens.media.clips import Span, is_video
from sportlens.media.digests import file_digest
from sportlens.media.images import looks_like_image

DataSource = PathLike | Iterable[Sample] | Callable[[], Labels]
"""If the data is a function, it is called after the options and outputs are checked."""
KIND_SAMPLES = 101  # how many files are opened to tell a set of clips from one of images


@dataclass(frozen=True)
class Dataset:
    """Readable samples, each with a digest and a sketch of its picture, or of its background."""

    name: str
    samples: list[Sample]
    digests: list[str]
    sketches: Pixels
    unreadable: list[UnreadableError]
    movements: Pixels | None = None
    """Each clip has a sketch of its movement here. A set of images has None."""

    @property
    def has_clips(self) -> bool:
        return self.movements is not None

    @property
    def noun(self) -> str:
        return "clip" if self.has_clips else "image"

    def __len__(self) -> int:
        return len(self.samples)

    def where(self, selection: Bools | Ints) -> "Dataset":
        rows = np.arange(len(self))[selection]
        return replace(
            self,
            samples=[self.samples[row] for row in rows],
            digests=[self.digests[row] for row in rows],
            sketches=self.sketches[rows],
            movements=None if self.movements is None else self.movements[rows],
        )

    def labels(self) -> Ints:
        """Return each sample's index among the data set's own classes."""
        return class_indices(self.samples, class_names(sample.label for sample in self.samples))

    def in_split(self, split: Split) -> Bools:
        return np.array([sample.split == split for sample in self.samples], dtype=bool)

    def with_split(self, split: Split, mask: Bools) -> "Dataset":
        """Return the same samples, with those of `mask` moved to `split`."""
        pairs = zip(self.samples, mask, strict=True)
        return replace(
            self, samples=[replace(s, split=split) if moved else s for s, moved in pairs]
        )


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """Join data sets into one, which takes the name of the first."""
    movements = [part.movements for part in parts if part.movements is not None]
    return replace(
        parts[0],
        samples=[sample for part in parts for sample in part.samples],
        digests=[content for part in parts for content in part.digests],
        sketches=np.concatenate([part.sketches for part in parts]),
        movements=np.concatenate(movements) if movements else None,
    )


def read_samples(data: DataSource) -> tuple[str, list[Sample]]:
    """Return a name for the data, to use in messages, and its samples."""
    if isinstance(data, str | os.PathLike):
        data = read_labels(data)
    elif callable(data):
        data = data()
    if isinstance(data, Labels):
        return data.name, data
    samples = Labels(replace(sample, path=Path(sample.path)) for sample in data)
    unlabelled = {(s.path, id(s.unlabelled)): s.unlabelled for s in samples if s.unlabelled}
    samples.left_out = [replace(s, path=path) for (path, _), own in unlabelled.items() for s in own]
    for split in {sample.split for sample in samples}:
        check_choice("a sample's split", split, Split)
    return samples.name, samples


def read_together(sources: Sequence[DataSource]) -> tuple[str, list[Sample]]:
    """Read several tables or folders as one. Of two rows about one moment, the later counts."""
    parts = [read_samples(source) for source in sources]
    if not parts[1:]:
        return parts[0]
    paths: dict[str, Path] = {}  # Two tables may reach one video by different paths.

    def alike(samples: Iterable[Sample]) -> list[Sample]:
        return [
            replace(s, path=paths.setdefault(os.path.realpath(s.path), s.path)) for s in samples
        ]

    samples = alike(sample for _, own in parts for sample in own)
    outdated = {row for rows in repeated_moments(samples) for row in rows[:-1]}
    labels = Labels(sample for row, sample in enumerate(samples) if row not in outdated)
    labels.name = ", ".join(name for name, _ in parts)
    labels.left_out = alike(sample for _, own in parts for sample in getattr(own, "left_out", ()))
    return labels.name, labels


def content_digest(sample: Sample) -> str:
    content, source = file_digest(sample.path), sample.source
    if not isinstance(source, Span):
        return content
    return digest(content, f"{source.start_s:.6f}", f"{source.end_s or -1:.6f}")


def holds_clips(samples: Sequence[Sample]) -> bool:
    """Tell whether more of the samples are videos than images."""
    some = samples[:: len(samples) // KIND_SAMPLES + 1]
    return sum(is_video(s.source) for s in some) > sum(looks_like_image(s.path) for s in some)


def scan(
    name: str, samples: Sequence[Sample], *, clips: bool | None = None, quiet: bool = False
) -> Dataset:
    """Decode every file not seen before. Those that fail are named, counted and left out.

    `clips` says which kind is needed. By default it is the commoner one. With `quiet`, failures
    are left to the caller.
    """
    found = holds_clips(samples)
    noun, other = ("clip", "image") if (found if clips is None else clips) else ("image", "clip")
    if clips not in (None, found) and (found or any(looks_like_image(s.path) for s in samples)):
        raise DataError(f"{name}: it holds {other}s, where {noun}s are needed")
    clips = noun == "clip"
    readable: list[Sample] = []
    digests: list[str] = []
    sketches = np.empty((len(samples), 1 + clips, *SKETCH_SHAPE), np.uint8)
    unreadable = []
    with progress(f"Checking the {noun}s", len(samples)) as advance:
        batches = list(batched(samples, 4 if clips else 32))
        scanned = in_order(partial(_scan_batch, clips=clips), batches)
        for batch, results in zip(batches, scanned, strict=True):
            for sample, result in zip(batch, results, strict=True):
                if isinstance(result, UnreadableError):
                    if not quiet:
                        log.warning("Unreadable: %s", result)
                    unreadable.append(result)
                    continue
                sketches[len(readable)].flat = np.frombuffer(result[1], np.uint8)
                readable.append(sample)
                digests.append(result[0])
            advance(len(batch))
    if not readable and not quiet:
        raise DataError(f"{name}: no readable {noun}s")
    if unreadable and not quiet:
        log.warning("Going on without %s", counted(len(unreadable), "unreadable file"))
    kept = sketches[: len(readable)]
    return Dataset(name, readable, digests, kept[:, 0], unreadable, kept[:, 1] if clips else None)


def _scan_batch(batch: list[Sample], clips: bool) -> list[tuple[str, bytes] | UnreadableError]:
    fresh: dict[str, bytes] = {}

    def one(sample: Sample) -> tuple[str, bytes] | UnreadableError:
        try:
            content = content_digest(sample)
            key = digest("clip-sketch-2" if clips else "sketch-1", content)
            picture = cache_get([key]).get(key)
            if picture is None:
                if not clips and is_video(sample.source):
                    raise UnreadableError(str(sample), "it is a clip, where an image is needed")
                drawn = clip_sketches(sample.source) if clips else sketch(sample.path)
                picture = fresh[key] = drawn.tobytes()
        except UnreadableError as error:
            return error.bare()
        return content, picture

    results = map_threads(one, batch)
    cache_put(fresh)
    return results
