"""Chooses where Learn saves its model, so that it replaces only one that it wrote itself."""

from collections.abc import Collection
from itertools import chain, count
from pathlib import Path

from sportlens.core.cache import digest
from sportlens.core.errors import OutputError, UnreadableError
from sportlens.media.digests import file_digest
from sportlens.model.folder import check_output


def model_digest(folder: Path) -> str:
    """The description holds the digests of the other weights, so these two files tell the model."""
    files = (folder / name for name in ("model.json", "head.safetensors"))
    return digest(*(file_digest(path) for path in files if path.exists()))


def may_replace(folder: Path, written: Collection[str]) -> bool:
    """Tell whether a folder is free, or holds one of the `written` models and nothing else."""
    try:
        return not check_output(folder, overwrite=True) or model_digest(folder) in written
    except (OutputError, UnreadableError):
        return not folder.exists()


def folder_for_model(wanted: Path, written: Collection[str], given: Path | None) -> Path:
    """Give `wanted`, or else the first such name with a number. `given` is the user's own model."""
    folders = chain([wanted], (wanted.with_name(f"{wanted.name}-{n}") for n in count(2)))
    return next(f for f in folders if f.resolve() != given and may_replace(f, written))
