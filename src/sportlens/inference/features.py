"""Features of a data set, cached by file content."""

import numpy as np

from sportlens.arrays import Floats
from sportlens.data.dataset import Dataset
from sportlens.errors import DataError
from sportlens.inference.encoders import Encoder
from sportlens.media.files import file_digest
from sportlens.parallel import batched, map_threads
from sportlens.progress import progress
from sportlens.storage import cache_get, cache_put, digest


def cached_features(encoder: Encoder, data: Dataset, *, quick: bool = False) -> Floats:
    """One row for each sample. Only files not seen before go through the backbone."""
    info = encoder.backbone.info
    source = (info.digest, info.preprocessing.model_dump_json(), encoder.name, f"quick={quick}")
    keys = [digest("features-1", *source, content) for content in data.digests]
    known = cache_get(keys)
    new = {key: row for row, key in enumerate(keys) if key not in known}
    with progress("Looking at the images", len(new)) as advance:
        for batch in batched(new.items()):
            paths = [data.samples[row].path for _, row in batch]
            pixels = np.stack(map_threads(info.preprocessing.pixels, paths))
            for path, (_, row) in zip(paths, batch, strict=True):
                if file_digest(path) != data.digests[row]:  # or the cache would be wrong for good
                    raise DataError(f"{path}: it changed while being read. Run the command again.")
            features = encoder.encode(pixels, (lambda _: True) if quick else None)
            fresh = {key: row.tobytes() for (key, _), row in zip(batch, features, strict=True)}
            cache_put(fresh)
            known |= fresh
            advance(len(batch))
    return np.stack([np.frombuffer(known[key], np.float32) for key in keys])
