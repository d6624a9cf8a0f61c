"""Finding a file by the end of its path, as when it was labelled on another machine."""

from collections import defaultdict
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from sportlens.media.files import NOTE_SUFFIXES, walk
from sportlens.urls import scheme_of

MOST_FILES = 2_000_000
DEPTH = 4  # folders above a file that can tell it from its namesakes


class Finder:
    """Letter case and the extension may be left out."""

    def __init__(self, root: Path) -> None:
        self._by_end: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._folders: set[str] = set()
        for path in islice(walk(root), MOST_FILES):
            if path.suffix.lower() not in NOTE_SUFFIXES:
                folders = _parts(path.absolute().as_posix())[-DEPTH - 1 : -1]
                self._folders.update(folders[-1:])
                for name in {*_parts(path.name), *_parts(path.stem)}:
                    for depth in range(len(folders) + 1):
                        self._by_end[*folders[depth:], name].append(path)

    def find(self, name: str) -> list[Path]:
        """The files that fit best."""
        parts = _parts(name)[-DEPTH - 1 :]
        is_foreign = name.startswith("/") or name[1:3] == ":/" or scheme_of(name)
        # tennis/1.jpg is not some other folder's 1.jpg.
        for start in range(len(parts) if is_foreign else 1):
            if start == len(parts) - 1 > 0 and parts[-2] in self._folders:
                break
            if fits := self._by_end.get(parts[start:]):
                return fits
        return []


def _parts(name: str) -> tuple[str, ...]:
    return tuple(
        part for part in normalize("NFC", name).casefold().split("/") if part not in ("", ".")
    )
