"""Writing files and folders without loss."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sportlens.errors import OutputError

STALE_S = 600


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to make a file or a folder at; it takes the place of `target` once whole."""
    final = target.resolve()
    draft = final.with_name(f".sportlens-{uuid.uuid4().hex[:12]}.partial")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        _flush(draft)
        _swap(draft, final)
    except OSError as error:
        raise OutputError(f"{target}: cannot write it: {error.strerror or error}") from error
    finally:
        if os.path.isdir(draft):  # noqa: PTH112  (never raises, unlike Path.is_dir)
            shutil.rmtree(draft, ignore_errors=True)
        elif os.path.lexists(draft):
            draft.unlink()


def remove_drafts(folder: Path) -> None:
    """Delete the half-written files that a killed process left in a folder of ours."""
    for draft in folder.glob(".sportlens-*.partial"):
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime > STALE_S:  # or another run is writing it now
                draft.unlink()


def _flush(draft: Path) -> None:
    for path in (draft, *draft.rglob("*")):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def _swap(draft: Path, final: Path) -> None:
    if not (draft.is_dir() and final.is_dir()):
        draft.replace(final)
        return
    # A folder cannot be renamed over another, so the old one is set aside until the new one is in.
    old = final.rename(final.with_name(f"{final.name}.replaced-{uuid.uuid4().hex[:8]}"))
    try:
        draft.rename(final)
    except BaseException:
        old.rename(final)
        raise
    shutil.rmtree(old)


def check_writable(target: Path) -> None:
    """Fail before long work, and not after it, when `target` cannot be made."""
    final = target.resolve()
    parent = next((folder for folder in final.parents if folder.exists()), final)
    if not parent.is_dir():
        raise OutputError(f"{target}: cannot write it: {parent} is not a folder")
    if not os.access(parent, os.W_OK | os.X_OK):
        raise OutputError(f"{target}: cannot write it: {parent} is read-only")


def check_new_folder(target: Path) -> None:
    check_writable(target)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise OutputError(f"{target}: it exists and is not empty. Choose another name.")


def check_new_file(target: Path) -> None:
    check_writable(target)
    if target.exists():
        raise OutputError(f"{target}: it exists. Choose another name, or delete it.")
