"""Keeps unfinished work in hidden folders, which the next run removes if a process is killed."""

import json
import os
import shutil
import tempfile
import time
import uuid
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from sportlens.core.storage.files import files_below, move_new, stamp

PREFIX = ".sportlens-"
DRAFT = "new"
JOURNAL = "journal-1.json"


class Scratch:
    """A folder that lasts until `close`, or for as long as this object does.

    It is made in `parent`, or among the system's temporary files. The process holds a lock beside
    it, which the system releases however the process ends. That tells a live folder from a
    leftover. A second live folder with the same `name` raises FileExistsError.
    """

    def __init__(self, parent: Path | None = None, name: str | None = None) -> None:
        place = (parent or Path(tempfile.gettempdir())).absolute()
        self.path = place / f"{PREFIX}{name or uuid.uuid4().hex[:12]}.partial"
        made = [folder for folder in (place, *place.parents) if not folder.exists()]
        place.mkdir(parents=True, exist_ok=True)
        remove_drafts(place)
        lock = _lock(self.path)
        try:
            self.path.mkdir(0o777 if parent else 0o700)
        except OSError:
            _unlock(lock)
            raise
        self.close = weakref.finalize(self, _close, self.path, lock, made, os.getpid())

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()

    def move_out(self, replaced: Sequence[str]) -> None:
        """Move the files in `DRAFT` into this folder's parent, and take `replaced` away.

        Either all of that happens or none of it, since `close` or the next run undoes a move that
        did not finish. Raise FileExistsError if a name is taken.
        """
        folder, draft = self.path.parent, self.path / DRAFT
        names = files_below(draft)
        journal = {name: stamp(draft / name) for name in names}
        (self.path / JOURNAL).write_text(json.dumps(journal), encoding="utf-8")
        try:
            for name in replaced:
                (self.path / "old" / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).rename(self.path / "old" / name)
            for name in names:
                move_new(draft / name, folder / name)
        except BaseException:
            _undo(self.path)
            raise
        (self.path / JOURNAL).unlink()
        for name in replaced:
            remove_empty_parents(folder, name)


def remove_drafts(folder: Path) -> None:
    """Delete what killed runs left in `folder`. The work of a live run stays."""
    with suppress(OSError):
        left = (p for p in folder.glob(f"{PREFIX}*") if p.suffix in (".partial", ".lock"))
        for path in {path.with_suffix(".partial") for path in left}:
            if _is_own(path) and not _is_being_made(path) and (lock := _lock(path)):
                _close(path, lock, [], os.getpid())


def remove_empty_parents(folder: Path, name: str) -> None:
    """Remove the folders between `folder` and its deleted file `name`, if they are empty."""
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _is_being_made(scratch: Path) -> bool:
    """A new lock file is not locked at once. Taking it then would leave its folder unguarded."""
    with suppress(OSError):
        age_s = time.time() - scratch.with_suffix(".lock").stat().st_mtime
        return not os.path.lexists(scratch) and age_s < 60
    return False


def _is_own(path: Path) -> bool:
    """Tell whether a leftover is this user's. Another's journal must not direct what we delete."""
    if not hasattr(os, "getuid") or not os.path.lexists(path):
        return True
    return not path.parent.stat().st_mode & 0o1000 or path.lstat().st_uid == os.getuid()


def _lock(scratch: Path) -> FileLock | None:
    """Return None if another run has the lock, or if this file system has no locks."""
    lock = FileLock(scratch.with_suffix(".lock"), timeout=0, thread_local=False)
    try:
        lock.acquire()
    except (OSError, NotImplementedError):
        return None
    return lock


def _unlock(lock: FileLock | None) -> None:
    if lock:
        with suppress(OSError):
            lock.release()
            Path(lock.lock_file).unlink()


def _undo(scratch: Path) -> None:
    """Take back the files that `move_out` has moved, and put the old ones in their places."""
    try:
        journal = dict(json.loads((scratch / JOURNAL).read_bytes()))
    except (OSError, TypeError, ValueError):  # No move had begun.
        return
    folder = scratch.parent
    for name, written in journal.items():
        moved, draft = folder / name, scratch / DRAFT / name
        if stamp(moved) != written or not moved.resolve().is_relative_to(folder.resolve()):
            continue
        if not draft.exists():
            moved.replace(draft)
        elif draft.samefile(moved):
            moved.unlink()
        remove_empty_parents(folder, name)
    for name in files_below(scratch / "old"):
        with suppress(FileExistsError):
            move_new(scratch / "old" / name, folder / name)
    (scratch / JOURNAL).unlink()


def _close(scratch: Path, lock: FileLock | None, made: list[Path], process: int) -> None:
    if process != os.getpid():  # A forked child does not own its parent's folder.
        return
    with suppress(OSError):
        if scratch.is_dir() and not scratch.is_symlink():
            _undo(scratch)
            shutil.rmtree(scratch)
        else:
            scratch.unlink()
    _unlock(lock)
    with suppress(OSError):
        if not lock:
            scratch.with_suffix(".lock").unlink(missing_ok=True)
        for folder in made:
            folder.rmdir()
