"""Moves and examines single files in the same way on Linux, macOS and Windows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from sportlens.core.errors import OutputError


def file_state(path: Path | str) -> str | None:
    """Return text that changes whenever the file does, or None if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116  (It is called for each of millions of files.)
    except (OSError, ValueError):
        return None
    # On Windows ctime is the time of creation, so the file's number has to show a replacement.
    number = status.st_ino if os.name == "nt" else 0
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{number}"


def stamp(path: Path) -> str | None:
    """Return text by which to recognise a file that we wrote, also after it has been moved."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}"


def path_from(folder: Path, path: Path) -> Path:
    """Return the way from `folder` to `path`. It is absolute if they are on different drives."""
    try:
        return Path(os.path.relpath(path, folder))
    except ValueError:
        return path.absolute()


def files_below(folder: Path) -> list[str]:
    """List the files at any depth in `folder` by their relative paths, the deepest first."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return [path.as_posix() for path in sorted(paths, key=lambda path: (-len(path.parts), path))]


def flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def move_new(source: Path, target: Path) -> None:
    """Move a file within a file system. Raise FileExistsError if `target` is taken."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:  # FAT and many network shares have no hard links, so claim the name first.
        target.touch(exist_ok=False)
        try:
            source.replace(target)
        except OSError:
            target.unlink()
            raise
    else:
        source.unlink()


def free_name(path: Path) -> Path:
    """Return `path` if nothing has that name, and otherwise a numbered one such as `list-2.csv`."""
    others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(p for p in others if not os.path.lexists(p)) if os.path.lexists(path) else path


def taken_error(target: Path, kept: Path) -> OutputError:
    return OutputError(
        f"{target}: something else was saved there during this run, and is left as it is. "
        f"The result is in {kept}."
    )


@contextmanager
def named_write_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{target}: cannot write it: {error.strerror or error}") from error
