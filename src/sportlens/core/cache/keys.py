"""Computes the digests that serve as the cache's keys."""

import hashlib
import os
from functools import cache
from pathlib import Path


def digest(*parts: str | bytes) -> str:
    """Return a SHA-256 digest of some content, or of a list of settings."""
    state = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()


@cache
def code_digest() -> str:
    """Digest this package's source. Two installations from git may differ under one version."""
    paths = sorted(Path(__file__).parents[2].rglob("*.py"), key=Path.as_posix)
    return digest(*(path.read_text("utf-8") for path in paths))
