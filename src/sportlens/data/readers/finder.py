"""Finds a file by the end of its path, since it may have been labelled on another machine."""

import re
from collections import defaultdict
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from sportlens.core.urls import scheme_of
from sportlens.media.files import MEDIA_NAME, is_sidecar_name, walk

MOST_FILES = 2_000_000
DEPTH = 4  # folders above a file that can tell it from its namesakes


class FileFinder:
    """An index of the files below a folder.

    Names match in any letter case, and need no extension.
    """

    def __init__(self, root: Path) -> None:
        self._by_end: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._folders: set[str] = set()
        self._by_upload_name: dict[str, list[Path]] = defaultdict(list)
        for path in islice(walk(root), MOST_FILES):
            if not is_sidecar_name(path):
                folders = _parts(path.absolute().as_posix())[-DEPTH - 1 : -1]
                self._folders.update(folders[-1:])
                if (uploaded := _upload_name(path.name)) != path.name.casefold():
                    self._by_upload_name[uploaded].append(path)
                for name in {*_parts(path.name), *_parts(path.stem)}:
                    for depth in range(len(folders) + 1):
                        self._by_end[*folders[depth:], name].append(path)

    def find(self, name: str) -> list[Path]:
        """Return the files that share the longest ending with `name`."""
        parts = _parts(name)[-DEPTH - 1 :]
        is_foreign = name.startswith("/") or name[1:3] == ":/" or scheme_of(name)
        # tennis/1.jpg is not some other folder's 1.jpg.
        for start in range(len(parts) if is_foreign else 1):
            if start == len(parts) - 1 > 0 and parts[-2] in self._folders:
                break
            if fits := self._by_end.get(parts[start:]):
                # Of match.mov and a tool's match.project, only the first is media.
                return [path for path in fits if MEDIA_NAME.search(path.name)] or fits
        return self._by_upload_name.get(name.casefold(), [])


def _upload_name(name: str) -> str:
    """Rename a file as a web tool does an upload: `Match day (1).mp4` is `match_day_1.mp4`."""
    return re.sub(r"[^-\w.]", "", normalize("NFC", name).strip().replace(" ", "_")).casefold()


def _parts(name: str) -> tuple[str, ...]:
    return tuple(
        part for part in normalize("NFC", name).casefold().split("/") if part not in ("", ".")
    )
