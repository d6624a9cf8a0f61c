"""Caches things that can be computed again. docs/outputs.md describes the cache.

Nothing here raises because of the cache: a value that is damaged or cannot be read is missing,
and one that cannot be written is dropped.
"""

from sportlens.core.cache.keys import code_digest, digest
from sportlens.core.cache.place import cache_folder, one_process
from sportlens.core.cache.values import cache_get, cache_put

__all__ = ["cache_folder", "cache_get", "cache_put", "code_digest", "digest", "one_process"]
