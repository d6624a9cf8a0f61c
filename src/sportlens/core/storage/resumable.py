"""Writes an output piece by piece, so that the same command can resume after a failure."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from sportlens.core.errors import OutputError
from sportlens.core.storage.checks import check_new_file, check_new_folder, check_writable, is_empty
from sportlens.core.storage.files import (
    files_below,
    flush,
    free_name,
    move_new,
    named_write_errors,
    stamp,
    taken_error,
)
from sportlens.core.storage.scratch import PREFIX, Scratch, remove_empty_parents

RECORD = ".unfinished-1.jsonl"


@dataclass
class Piece:
    """Files that are finished together, such as one clip or one class's frames."""

    key: str
    note: Any = None
    """What the writer wants to know about the piece when it goes on, as JSON values."""
    files: dict[str, str | None] = field(default_factory=dict)
    """The `stamp` of each file, by its path in the output folder."""


class ResumableOutput:
    """The files that one job writes into `folder`. `job` is a digest of the command's settings.

    Until `finish` is called, a hidden record in the folder lists what the job has written. Only
    that record lets the job into a folder that is not empty, or lets it replace a file.
    """

    def __init__(self, folder: Path, job: str) -> None:
        self.folder, self._job = folder, job[:16]
        self._record = folder / f"{PREFIX}{self._job}{RECORD}"
        self._pieces = _read_record(self._record)
        self._has_whole_folder = self._is_complete = False

    def check_folder(self) -> None:
        """Refuse a folder that is not empty, unless this job was writing it."""
        (check_writable if self._record.exists() else check_new_folder)(self.folder)
        self._has_whole_folder = True

    def check_file(self, name: str) -> None:
        """Refuse a file that exists, unless this job wrote it and nobody has changed it."""
        path, piece = self.folder / name, self._pieces.get(name)
        is_ours = piece and piece.files == {name: stamp(path)}
        (check_writable if is_ours else check_new_file)(path)

    def __enter__(self) -> Self:
        with named_write_errors(self.folder):
            try:
                self._scratch = Scratch(self.folder.resolve(), self._job)
            except FileExistsError:
                raise OutputError(
                    f"{self.folder}: another run of this command is writing there. "
                    f"If none is, delete {PREFIX}{self._job}.partial in it."
                ) from None
            if self._has_whole_folder:  # Files may appear in it before our first piece does.
                self._record.touch()
        return self

    def __exit__(self, *_: object) -> None:
        has_files = any(piece.files for piece in self._pieces.values())
        with suppress(OSError):
            needs_record = has_files or (self._has_whole_folder and not is_empty(self.folder))
            if self._is_complete or not needs_record:
                self._record.unlink()
        self._scratch.close()
        if self._is_complete:
            self.folder.mkdir(parents=True, exist_ok=True)
            _remove_spent_records(self.folder)

    def finished(self, key: str) -> Piece | None:
        """Return the piece with this key, if all of its files are in the folder."""
        piece = self._pieces.get(key)
        return piece if piece and all((self.folder / n).exists() for n in piece.files) else None

    @contextmanager
    def writing(self, piece: Piece) -> Iterator[Path]:
        """Yield an empty folder for a piece's files, which move out when the block ends.

        They take the place of an earlier piece with that key. A file whose name is taken gets
        another, and `piece.files` has the names that were used.
        """
        with named_write_errors(self.folder), Scratch(self._scratch.path) as draft:
            yield draft
            for name in (names := files_below(draft)):
                flush(draft / name)
            self._remove(piece.key)
            places = [free_name(self.folder / name) for name in names]
            for name, place in zip(names, places, strict=True):
                piece.files[place.relative_to(self.folder).as_posix()] = stamp(draft / name)
            # The record comes first, so that no file of ours is ever there without it.
            with self._record.open("a", encoding="utf-8") as record:
                record.write("\n" + json.dumps(asdict(piece)))
                record.flush()
                os.fsync(record.fileno())
            self._pieces[piece.key] = piece
            for name, place in zip(names, places, strict=True):
                move_new(draft / name, place)

    @contextmanager
    def writing_file(self, name: str) -> Iterator[Path]:
        """Yield a path for a file that must have this very name, as `atomic` does."""
        with self.writing(piece := Piece(name)) as draft, named_write_errors(self.folder / name):
            yield draft / name
        if name not in piece.files:
            raise taken_error(self.folder / name, self.folder / next(iter(piece.files)))

    def remove(self, is_outdated: Callable[[Piece], bool]) -> None:
        """Delete the pieces of an earlier run that no longer belong, less any changed file."""
        with named_write_errors(self.folder):
            for piece in list(filter(is_outdated, self._pieces.values())):
                self._remove(piece.key)

    def finish(self) -> None:
        """Mark the output as complete. From then on it is the user's, and is never replaced."""
        self._is_complete = True

    def _remove(self, key: str) -> None:
        for name, written in self._pieces.pop(key, Piece(key)).files.items():
            path = self.folder / name
            if stamp(path) == written and path.resolve().is_relative_to(self.folder.resolve()):
                path.unlink()
                remove_empty_parents(self.folder, name)


def _read_record(path: Path) -> dict[str, Piece]:
    pieces = {}
    with suppress(OSError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # A full disk may have cut the line off.
                piece = Piece(**json.loads(line))
                pieces[piece.key] = piece
    return pieces


def _remove_spent_records(folder: Path) -> None:
    """Delete the records of jobs that are not running, and none of whose files are left."""
    with suppress(OSError):
        for path in folder.glob(f"{PREFIX}*{RECORD}"):
            files = (file for piece in _read_record(path).values() for file in piece.files.items())
            is_running = path.with_name(path.name.replace(RECORD, ".partial")).exists()
            if not is_running and all(stamp(folder / name) != written for name, written in files):
                path.unlink()
