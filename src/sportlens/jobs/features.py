"""Features of a data set, cached by file content."""

from dataclasses import replace
from functools import partial

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.core.errors import DataError
from sportlens.core.parallel import batched
from sportlens.core.progress import progress
from sportlens.data.dataset import Dataset, content_digest
from sportlens.data.samples import Sample
from sportlens.jobs.spreading import spread
from sportlens.model.classifier import Classifier
from sportlens.model.encoders import Encoder


def deciding_features(model: Classifier, data: Dataset) -> Floats:
    """The features that `predict` would decide on, through the cache."""
    encoder = model.encoder
    features = cached_features(encoder, data, quick=encoder.has_quick_pass)
    if encoder.has_quick_pass:
        close = np.array([not model.is_clear(row) for row in features])
        if close.any():
            features[close] = cached_features(encoder, data.where(close))
    return features


def cached_features(encoder: Encoder, data: Dataset, *, quick: bool = False) -> Floats:
    """One row for each sample. Only files not seen before go through the backbone."""
    info = encoder.backbone.info
    settings = info.preprocessing.model_dump_json(exclude_defaults=True)
    source = (info.digest, settings, encoder.name, f"quick={quick}")
    keys = [digest("features-2", *source, content) for content in data.digests]
    known = cache_get(keys)
    new = {key: row for row, key in enumerate(keys) if key not in known}
    samples = (data.samples[row] for row in new.values())
    if encoder.runtime.ray:
        samples = (replace(sample, path=sample.path.absolute()) for sample in samples)
    items = zip(new, samples, (data.digests[row] for row in new.values()), strict=True)
    tasks, work = batched(items, encoder.batch_size), partial(_encoded, quick=quick)
    with progress(f"Looking at the {data.noun}s", len(new)) as advance:
        for fresh in spread(encoder, work, tasks, lambda item: item[1].path, keep=cache_put):
            known |= fresh
            advance(len(fresh))
    return np.stack([np.frombuffer(known[key], np.float32) for key in keys])


def _encoded(
    encoder: Encoder, task: list[tuple[str, Sample, str]], quick: bool
) -> dict[str, bytes]:
    """A task has the key, the sample and the digest of each item."""
    inputs = encoder.prepare_all([sample.source for _, sample, _ in task])
    for _, sample, content in task:
        if content_digest(sample) != content:  # or the cache is wrong for good
            raise DataError(f"{sample}: it changed while being read. Run the command again.")
    features = encoder.encode(inputs, (lambda _: True) if quick else None)
    return {key: row.tobytes() for (key, _, _), row in zip(task, features, strict=True)}
