"""Finds the images and videos that a label file names."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from sportlens.core.errors import DataError
from sportlens.core.messages import log
from sportlens.core.names import folded
from sportlens.core.storage import path_from
from sportlens.data.readers.finder import FileFinder
from sportlens.media.files import IMAGE_NAME, entries, is_video_name

LISTED_AFTER = 16  # once so many files of a folder are asked for, listing it is quicker


class MediaPaths:
    """Turns the names in the label file at `path` into paths. `media` is the user's `--media`."""

    def __init__(
        self,
        path: Path,
        media: Path | None,
        error: Callable[[str, str], DataError],
        finders: dict[Path, FileFinder],
        media_users: set[Path],
    ) -> None:
        """The label files that are read together share `finders` and `media_users`."""
        self._path, self._media, self._error = path, media, error
        self._finders, self._media_users = finders, media_users
        self.absent: set[Path] = set()
        """The files that `find` did not find."""
        self._finds_in: Counter[str] = Counter()
        self._claims: dict[Path, str] = {}
        self._found: dict[str, Path] = {}

    def find(self, place: str, *names: str) -> Path:
        """Return the file of the first name that is found, or else where it should have been."""
        if known := self._found.get(key := "\0".join(names)):
            return known
        if "\0" in names[0] or len(names[0]) > 4096:
            raise self._error(place, "that is not a file's name")
        if quick := self._in_first_root(key):
            return self._found.setdefault(key, quick)
        names = tuple(name.strip().replace("\\", "/") for name in names)
        exact = (os.path.join(root, name) for name in names for root in self._roots)  # noqa: PTH118
        found: str | Path | None = next(filter(os.path.isfile, exact), None)
        found = found or next(filter(None, (self._search(place, name) for name in names)), None)
        self._found[key] = Path(found) if found else Path(self._roots[0], names[0])
        if not found:
            self.absent.add(self._found[key])
        return self._found[key]

    def missing_beside_namesakes(self, found: Mapping[str, Path]) -> dict[str, Path]:
        """Name the videos that `find` gave from another folder, but that may be other footage.

        Cameras use the same names again and again. So a video that is not in its stated folder
        is missing, if its name starts with `./` or the videos there may be the renamed ones. The
        result has the place where each such name should have been.
        """
        if self._media:
            return {}
        elsewhere: dict[Path, dict[str, Path]] = {}
        for name, path in found.items():
            stated = Path(self._roots[0], name.replace("\\", "/"))
            if folded(str(stated.parent)) != folded(str(path.parent)) and stated.parent.is_dir():
                elsewhere.setdefault(stated.parent, {})[name] = stated
        missing, named = dict[str, Path](), set(found.values())
        for folder, names in elsewhere.items():
            others = sum(is_video_name(p.name) and p not in named for p in entries(folder))
            missing |= {n: p for n, p in names.items() if others >= len(names) or n[:2] == "./"}
        for name in missing:
            advice = "If it is the same video, name its folder with --media"
            log.warning("%s: %s is not taken for %s. %s.", self._path, found[name], name, advice)
        self.absent.update(missing.values())
        return missing

    def name_for(self, video: Path) -> str:
        """Return what to write for a video, so that `find` gives it."""
        return path_from(Path(self._roots[0]).resolve(), video.resolve()).as_posix()

    def _in_first_root(self, name: str) -> Path | None:
        """Find a plain relative path. It is the usual case, and kept quick for a million rows."""
        if name[:1] == "/" or not os.path.isfile(plain := f"{self._roots[0]}/{name}"):  # noqa: PTH113
            return None
        path, prefix = Path(plain), name[: name.rfind("/") + 1]
        self._finds_in[prefix] += 1
        if self._finds_in[prefix] == LISTED_AFTER and os.access(path.parent, os.R_OK):
            others = {entry.name for entry in os.scandir(path.parent) if not entry.is_file()}
            listed_paths = ((each.name, each) for each in path.parent.iterdir())
            self._found.update((prefix + n, each) for n, each in listed_paths if n not in others)
        return path

    def is_media(self, name: str) -> bool:
        """Tell whether a text names an existing file, with or without its extension."""
        name = name.replace("\\", "/")
        exact = (f"{root}/{name}" for root in self._roots)
        return any(map(os.path.isfile, exact)) or bool(self._finder.find(name))

    def is_video(self, name: str) -> bool:
        """Tell whether a text names an existing video, with or without its extension."""
        return any(is_video_name(path.name) for path in self._finder.find(name.replace("\\", "/")))

    def own_video(self, place: str) -> Path:
        """Find the video of labels that name none: `--media`, or one with this file's name."""
        if self._media and self._media.is_file():
            self._media_users.add(self._path)
            if len(self._media_users) > 1:
                problem = "--media names one video, and there are several label files"
                raise self._error("", f"{problem}. Give each file the name of its video.")
            return self._media
        videos = [p for p in self._finder.find(self._path.stem) if not IMAGE_NAME.search(p.name)]
        videos = [path for path in videos if path.parent == self._path.parent] or videos
        if len(videos) == 1:
            return videos[0]
        found = self.find(place, f"{self._path.stem}.mp4", self._path.stem)
        if not found.is_file() or IMAGE_NAME.search(found.name):
            raise self._error("", "it names no video, and none has its name. Pass --media FILE.")
        return found

    @cached_property
    def _roots(self) -> list[str]:
        if media := self._media:
            return [str(media if media.is_dir() else media.parent)]
        here = self._path.parent
        return [str(here), str(here.parent if here.name not in ("", "..") else here / "..")]

    @cached_property
    def _finder(self) -> FileFinder:
        root = Path(self._roots[0])
        # Lists are often kept in a folder of their own, beside that of the media.
        if re.search("annot|list|label|split", root.absolute().name, re.IGNORECASE):
            root = Path(self._roots[-1])
        if root not in self._finders:
            self._finders[root] = FileFinder(root)
        return self._finders[root]

    def _search(self, place: str, name: str) -> Path | None:
        fits = self._finder.find(name)
        if fits[1:]:
            problem = f"{name} may be {fits[0]} or {fits[1]}"
            raise self._error(place, f"{problem}. Name the right folder with --media.")
        # D:/match1/cam.mp4 and D:/match2/cam.mp4 cannot both be the one cam.mp4 that is here.
        if fits and "/" in name:
            other = self._claims.setdefault(fits[0], name)
            if other.casefold() != name.casefold():
                raise self._error(
                    place, f"both {other} and {name} lead to {fits[0]}: one is missing"
                )
        return next(iter(fits), None)
