"""The folders of an index, and which of them lie below one that a user names."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from sportlens.catalogue.entries import Entry


def folder_of(path: str) -> str:
    return path.rpartition(os.sep)[0]


def one_spelling(path: str) -> str:
    """Compose the letters of a path, and replace bytes that are no text, as a browser does."""
    return unicodedata.normalize("NFC", re.sub("[\ud800-\udfff]", "\ufffd", path))


class Folders:
    def __init__(self, entries: Iterable[Entry]) -> None:
        paths = (file.path for entry in entries for file in entry.files if not file.is_gone)
        self._counts = Counter(map(folder_of, paths))

    def choices(self) -> list[str]:
        """List the folders that hold some but not all of the files, each before those within it."""
        counts: Counter[Path] = Counter()
        for name, count in self._counts.items():
            folder = Path(one_spelling(name + os.sep))
            counts.update(dict.fromkeys([folder, *folder.parents], count))
        total = self._counts.total()
        return list(map(str, sorted(folder for folder, n in counts.items() if n < total)))

    def below(self, top: str) -> set[str]:
        """Give the folders in or below `top`, in whichever spelling and through whichever links.

        The index keeps each path as it was walked, so both sides may have links in them.
        """
        spellings = {top, *(unicodedata.normalize(form, top) for form in ("NFC", "NFD"))}
        real_tops = (Path(os.path.realpath(spelling)) for spelling in spellings)
        tops = {Path(one_spelling(str(path))) for path in (Path(top).absolute(), *real_tops)}

        @cache
        def real(folder: Path) -> Path:
            path = folder if folder == folder.parent else real(folder.parent) / folder.name
            return Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114  (It never raises.)

        @cache
        def is_inside(folder: Path) -> bool:
            names = (Path(one_spelling(str(path))) for path in (folder, real(folder)))
            if any(name.is_relative_to(each) for name in names for each in tops):
                return True
            return folder != folder.parent and is_inside(folder.parent)

        return {name for name in self._counts if is_inside(Path(name + os.sep))}
