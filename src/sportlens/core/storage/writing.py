"""Writes outputs that appear whole or not at all, and never replace someone else's file."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from sportlens.core.storage.files import (
    file_state,
    files_below,
    flush,
    free_name,
    move_new,
    named_write_errors,
    taken_error,
)
from sportlens.core.storage.scratch import DRAFT, Scratch


@contextmanager
def atomic(target: Path, replaces: Callable[[Path], bool] | None = None) -> Iterator[Path]:
    """Yield a path at which to write a file. The file moves to `target` when the block ends.

    A file that is at `target` by then stays, unless `replaces` returns True for it. The new file
    is then kept under another name, which an OutputError gives.

        with atomic(Path("list.csv")) as draft:
            draft.write_text("path,label")
    """
    final = target.resolve()
    with named_write_errors(target), Scratch(final.parent) as scratch:
        yield (draft := scratch / f"draft{final.suffix}")
        flush(draft)
        if replaces and final.is_file() and replaces(final):
            with suppress(OSError):  # Some file systems have no modes.
                shutil.copymode(final, draft)
            draft.replace(final)
            return
        try:
            move_new(draft, final)
        except FileExistsError:
            move_new(draft, kept := free_name(final))
            raise taken_error(target, kept) from None


@contextmanager
def atomic_folder(target: Path, replaces: Mapping[str, str | None] | None = None) -> Iterator[Path]:
    """Yield an empty folder to fill. Its files move into `target` when the block ends.

    `target` itself is never replaced, so it keeps its mode and may be a mount point. `replaces`
    names the files in it that give way, each with its `file_state` from before the work began. If
    any other file is in the way, the new folder is kept under another name, as in `atomic`.
    """
    final, old = target.resolve(), replaces or {}
    with named_write_errors(target), (scratch := Scratch(final)) as place:
        (draft := place / DRAFT).mkdir()
        yield draft
        for name in files_below(draft):
            flush(draft / name)
        present = {name: state for name in old if (state := file_state(final / name))}
        with suppress(FileExistsError):
            if present.items() <= old.items():
                scratch.move_out(list(present))
                return
        shutil.move(draft, kept := free_name(final))
        raise taken_error(target, kept)
