"""Features of a data set, cached by file content."""

import numpy as np

from sportlens.arrays import Floats
from sportlens.data.dataset import Dataset, content_digest
from sportlens.errors import DataError
from sportlens.inference.encoders import Encoder
from sportlens.parallel import batched, map_threads
from sportlens.progress import progress
from sportlens.storage import cache_get, cache_put, digest


def cached_features(encoder: Encoder, data: Dataset, *, quick: bool = False) -> Floats:
    """One row for each sample. Only files not seen before go through the backbone."""
    info = encoder.backbone.info
    settings = info.preprocessing.model_dump_json(exclude_defaults=True)
    source = (info.digest, settings, encoder.name, f"quick={quick}")
    keys = [digest("features-1", *source, content) for content in data.digests]
    known = cache_get(keys)
    new = {key: row for row, key in enumerate(keys) if key not in known}
    with progress(f"Looking at the {data.noun}s", len(new)) as advance:
        for batch in batched(new.items(), encoder.batch_size):
            samples = [data.samples[row] for _, row in batch]
            inputs = map_threads(encoder.prepare, [sample.source for sample in samples])
            for sample, (_, row) in zip(samples, batch, strict=True):
                if content_digest(sample) != data.digests[row]:  # or the cache is wrong for good
                    raise DataError(
                        f"{sample}: it changed while being read. Run the command again."
                    )
            features = encoder.encode(inputs, (lambda _: True) if quick else None)
            fresh = {key: row.tobytes() for (key, _), row in zip(batch, features, strict=True)}
            cache_put(fresh)
            known |= fresh
            advance(len(batch))
    return np.stack([np.frombuffer(known[key], np.float32) for key in keys])
