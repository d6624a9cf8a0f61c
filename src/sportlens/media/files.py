"""Finding the media in a folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sportlens.errors import DataError, UnreadableError
from sportlens.media.images import looks_like_image
from sportlens.messages import counted, log

SYSTEM_NAMES = frozenset(
    {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin"}
    | {"system volume information", "lost+found"}
)
# Notes and sidecars that people keep beside photos. Any other file has to decode, or is reported.
NOTE_SUFFIXES = frozenset(
    {".aae", ".csv", ".ini", ".json", ".jsonl", ".md", ".tsv", ".txt", ".xml", ".xmp", ".yaml"}
    | {".html", ".vtt", ".xlsx"}
)


def entries(folder: Path) -> list[Path]:
    """What a folder holds, sorted, less hidden and system files."""
    try:
        return sorted(
            path
            for path in folder.iterdir()
            if not path.name.startswith(".") and path.name.lower() not in SYSTEM_NAMES
        )
    except OSError as error:
        raise UnreadableError(str(folder), f"cannot be listed: {error.strerror}") from error


def is_note(path: Path) -> bool:
    return path.suffix.lower() in NOTE_SUFFIXES and not looks_like_image(path)


def find_media(folder: Path) -> list[Path]:
    """Every file below `folder` that should be media. Content decides, not the extension."""
    media: list[Path] = []
    notes: list[Path] = []
    for path in walk(folder):
        (notes if is_note(path) else media).append(path)
    if notes:
        log.info("Passed over %s, such as %s", counted(len(notes), "text file"), notes[0])
    return media


def walk(folder: Path, visited: set[Path] | None = None) -> Iterator[Path]:
    visited = visited or set()
    visited.add(folder.resolve())  # links are followed, and may lead in a circle
    for path in entries(folder):
        # A folder that cannot be listed is passed on, to be named with the unreadable files.
        if not (path.is_dir() and os.access(path, os.R_OK | os.X_OK)):
            yield path
        elif path.resolve() not in visited:
            yield from walk(path, visited)


def expand(inputs: Iterable[Path]) -> tuple[list[Path], list[UnreadableError]]:
    """The files among `inputs` and in those that are folders, and the inputs that gave none."""
    paths, errors = [], []
    for path in inputs:
        try:
            if not os.path.lexists(path):
                raise UnreadableError(str(path), "no such file or folder")
            if not (found := find_media(path) if path.is_dir() else [path]):
                raise UnreadableError(str(path), "no images or videos in this folder")
            paths += found
        except UnreadableError as error:
            errors.append(error)
    return paths, errors


def files_in(inputs: Iterable[Path]) -> list[Path]:
    """As `expand`, where an input that gives none is an error."""
    paths, errors = expand(inputs)
    if errors:
        raise DataError(str(errors[0]))
    return paths
