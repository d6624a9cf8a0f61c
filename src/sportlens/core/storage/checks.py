"""Refuses an unusable output before long work begins."""

import os
from pathlib import Path

from sportlens.core.errors import OutputError
from sportlens.core.names import SYSTEM_NAME
from sportlens.core.storage.files import named_write_errors
from sportlens.core.storage.scratch import remove_drafts
from sportlens.core.urls import holds_url, shown_path


def check_writable(target: Path) -> None:
    """Raise OutputError if `target` cannot be made. Also clear away what killed runs left there."""
    if holds_url(str(target)):
        raise OutputError(f"{shown_path(str(target))}: an output is a file or a folder, not a URL")
    with named_write_errors(target):
        final = target.resolve()
        place = final if final.is_dir() else next(f for f in final.parents if f.exists())
    if not place.is_dir():
        raise OutputError(f"{target}: cannot write it: {place} is not a folder")
    if not os.access(place, os.W_OK | os.X_OK):
        raise OutputError(f"{target}: cannot write it: {place} is read-only")
    for folder in {place, final.parent}:
        remove_drafts(folder)


def is_empty(folder: Path) -> bool:
    """Tell whether a folder holds only hidden and system files, as a newly formatted disk does."""
    return all(SYSTEM_NAME.fullmatch(path.name) for path in folder.iterdir())


def check_new_folder(target: Path) -> None:
    check_writable(target)
    if target.exists() and not (target.is_dir() and is_empty(target)):
        raise OutputError(f"{target}: it exists and is not empty. Choose another name.")


def check_new_file(target: Path) -> None:
    check_writable(target)
    if target.exists():
        raise OutputError(f"{target}: it exists. Choose another name, or delete it.")
