"""Caches large things, such as graphs and weights, each as a folder of files with checksums.

An entry's name is its path in the cache, and must match `cache.limit.OWN_NAMES`.
"""

import json
import os
import shutil
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from sportlens.core.cache.limit import SLACK, count_written, remove_entry
from sportlens.core.cache.place import (
    cache_folder,
    limit_bytes,
    made_cache_folder,
    warn_once,
    warn_unusable,
)
from sportlens.core.storage import Scratch, remove_drafts
from sportlens.core.storage.files import files_below, named_write_errors

CHECKSUMS = "checksums-1.json"

Files = Mapping[str, bytes]


def find_entry(name: str) -> Path | None:
    """Return the entry's folder if all of its files are as they were written."""
    folder = cache_folder() / name
    remove_drafts(folder.parent)
    with suppress(OSError):
        if limit_bytes() and (folder / CHECKSUMS).exists():
            if _is_sound(folder):
                with suppress(OSError):  # The time of use decides what the size limit removes.
                    os.utime(folder)
                return folder
            warn_once(f"The cache's {folder} is damaged, so it is made again.")
    return None


def store_entry(name: str, files: Files) -> None:
    """Put `files` into the cache in the place of any earlier entry, if that is possible."""
    if (size := sum(map(len, files.values()))) > (1 - SLACK) * limit_bytes():
        if limit_bytes():
            warn_once(f"{name} is too large for the cache. SPORTLENS_CACHE_MB sets its limit.")
        return
    try:
        folder = made_cache_folder() / name
        with Scratch(folder.parent) as scratch:
            _write(scratch / "new", files)
            with suppress(FileNotFoundError):
                folder.rename(scratch / "old")
            (scratch / "new").rename(folder)
    except OSError as error:
        if not find_entry(name):  # Otherwise another process was storing it at the same time.
            warn_unusable(error)
    count_written(size)


def private_entry(name: str, make: Callable[[], Files]) -> Path:
    """Return a folder with the entry's files, calling `make` for them if the cache lacks them.

    The folder lasts as long as this process, even if the cache is deleted or trimmed meanwhile.
    Its files are hard links where that is possible, and otherwise copies.
    """
    own = _own_scratch(cache_folder()).path / name
    if _is_sound(own):
        return own
    remove_entry(own)
    if not _copy_entry(name, own):
        store_entry(name, files := make())
        if not _copy_entry(name, own):
            with named_write_errors(own):
                _write(own, files)
    return own


@cache
def _own_scratch(for_cache: Path) -> Scratch:
    return Scratch()


def _copy_entry(name: str, target: Path) -> bool:
    if folder := find_entry(name):
        with suppress(OSError):
            shutil.copytree(folder, target, copy_function=_link_or_copy)
        if _is_sound(target):
            return True
        remove_entry(target)
    return False


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _write(folder: Path, files: Files) -> None:
    checksums = json.dumps({name: zlib.crc32(content) for name, content in files.items()})
    for name, content in {**files, CHECKSUMS: checksums.encode()}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _is_sound(folder: Path) -> bool:
    try:
        names = (name for name in files_below(folder) if name != CHECKSUMS and name[0] != ".")
        found = {name: _checksum(folder / name) for name in names}
        return bool(json.loads((folder / CHECKSUMS).read_bytes()) == found)
    except (OSError, ValueError):
        return False


def _checksum(path: Path) -> int:
    """Return a file's CRC-32, which catches accidental damage and takes 30 ms for 100 MB."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
