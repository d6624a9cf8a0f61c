"""Finding the media in a folder."""

import hashlib
import os
import re
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from sportlens.cache import cache_get, cache_put, digest
from sportlens.errors import DataError, UnreadableError
from sportlens.media.images import looks_like_image, open_file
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
LARGE_BYTES = 16 * 2**20

_one_large_file = threading.Lock()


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


def safe_name(label: str) -> str:
    """A label as a folder's name, on any system."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.', "_", label.strip())[:100].rstrip(". ") or "_"


def file_digest(path: Path) -> str:
    with open_file(path) as file:
        status = os.fstat(file.fileno())
        if status.st_size < LARGE_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()
        # A long video is asked about once for each of its spans.
        key = digest("file", str(path.resolve()), f"{status.st_size}:{status.st_ctime_ns}")
        with _one_large_file:
            if not (known := cache_get([key])):
                cache_put(known := {key: hashlib.file_digest(file, "sha256").digest()})
        return known[key].hex()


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
