"""What every reader needs: the file's text, the options, its times and its media."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sportlens.data.readers.finder import Finder
from sportlens.data.readers.folders import SPLIT_NAMES, split_folders
from sportlens.data.samples import Sample, name_key
from sportlens.errors import DataError, UnreadableError
from sportlens.media.video import open_video
from sportlens.messages import log
from sportlens.options import SeveralLabels, Split, TimeUnit

FORMULA_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!")
_NUMBER = r"\d{1,12}(?:[.,]\d*)?|[.,]\d+"
_CLOCK = re.compile(rf"(?:(\d{{1,4}}):)?(\d{{1,6}}):({_NUMBER})")
_SECONDS = re.compile(
    rf"(-?(?:{_NUMBER})|\d[.,]?\d*e[+-]?\d\d?)\s*(s|secs?|seconds?)?", re.IGNORECASE
)


@dataclass(frozen=True)
class Options:
    media: Path | None = None
    time_unit: TimeUnit | None = None
    fps: float | None = None
    several_labels: SeveralLabels | None = None
    finders: dict[Path, Finder] = field(default_factory=dict)
    """Shared, so that a folder is listed once however many label files it has."""


def parse_seconds(text: str) -> float | None:
    """`83.5`, `83,5`, `1:23.5` or `00:01:23,500`."""
    if plain := _SECONDS.fullmatch(text):
        return float(plain[1].replace(",", "."))
    if (clock := _CLOCK.fullmatch(text)) and (seconds := float(clock[3].replace(",", "."))) < 60:
        return round(3600 * int(clock[1] or 0) + 60 * int(clock[2]) + seconds, 9)
    return None


@dataclass
class LabelFile:
    path: Path
    options: Options
    unlabelled: list[str] = field(default_factory=list)
    """The places of items with no label."""
    skipped: list[str] = field(default_factory=list)
    """The places of items left out for having several."""
    spans_left_out: list[Sample] = field(default_factory=list)
    """Spans with no usable label. Something happens in them, so they are not gaps."""
    absent: set[Path] = field(default_factory=set)
    """The files that `find` did not find."""
    _places: list[tuple[str, Sample]] = field(default_factory=list)
    _claims: dict[Path, str] = field(default_factory=dict)
    _found: dict[str, Path] = field(default_factory=dict)
    _frame_times: dict[Path, list[float]] = field(default_factory=dict)

    def error(self, place: str, problem: str) -> DataError:
        return DataError(f"{self.path}{', ' if place else ''}{place}: {problem}")

    def split(self, place: str, word: str) -> Split:
        """Unstated, it is that of the file's name or its folder's."""
        if word and name_key(word) not in SPLIT_NAMES:
            raise self.error(place, f"the split {word!r} is not train, val or test")
        return SPLIT_NAMES[name_key(word)] if word else self._own_split

    @cached_property
    def _own_split(self) -> Split:
        """As in val.csv, testlist01.txt, k400_val_list.txt or test/metadata.csv."""
        folder, stem = self.path.absolute().parent, self.path.stem.lower()
        words = re.findall(r"[a-z]+?(?=list|[^a-z]|$)", "" if " " in stem else stem)
        named = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
        for each in () if named else (folder, folder.parent):
            if name_key(each.name) in SPLIT_NAMES and split_folders(each.parent)[1:]:
                named = named or {SPLIT_NAMES[name_key(each.name)]}
        split = named.pop() if len(named) == 1 else "train"
        if split != "train":
            log.info("%s: by its name or its folder's, it is the %s split", self.path, split)
        return split

    def samples(
        self,
        place: str,
        path: Path,
        labels: Iterable[str],
        split: str = "",
        group: str | None = None,
        span: tuple[float | None, float | None] = (None, None),
    ) -> list[Sample]:
        """The item's one sample, or none."""
        names = [name for label in labels if (name := label.strip())]
        start_s, end_s = span
        if not all(abs(time or 0) < math.inf for time in span):
            raise self.error(place, f"{start_s} to {end_s} is not a span")
        start_s = start_s and max(start_s, 0)  # a tool's lead time may reach before the video
        if odd := [name for name in names if name in FORMULA_ERRORS]:
            raise self.error(place, f"its label is a spreadsheet's error, {odd[0]}")
        if not names:
            self.unlabelled.append(place)
        if not names or not self.keeps_first(place, names):
            if end_s is not None:
                self.spans_left_out.append(Sample(path, "", "train", None, start_s, end_s))
            return []
        sample = Sample(path, names[0], self.split(place, split), group, start_s, end_s)
        self._places.append((place, sample))
        return [sample]

    def places_of(self, sample: Sample) -> str:
        """Of every row about the same item."""
        if not self.options.several_labels:  # an error follows, so this search runs once
            return " and ".join(place for place, s in self._places if s.source == sample.source)
        return str(sample)

    def keeps_first(self, place: str, labels: Sequence[str]) -> bool:
        if len(labels) == 1 or len(set(map(name_key, labels))) == 1:
            return True
        if self.options.several_labels is None:
            problem = f"it has several labels ({', '.join(dict.fromkeys(labels))})"
            raise self.error(place, f"{problem}. Pass --several-labels first, or skip.")
        if self.options.several_labels == "skip":
            self.skipped.append(place)
        return self.options.several_labels == "first"

    def frame_time(self, place: str, video: Path, number: float) -> float:
        """When a frame starts, counting from 0: at `--fps`, or else by the video's own times."""
        if self.options.fps:
            return number / self.options.fps
        if video not in self._frame_times:
            try:
                with open_video(video) as opened:
                    self._frame_times[video] = opened.frame_times()
            except UnreadableError:  # it is listed later, with all the other missing media
                self._frame_times[video] = [0, 1]
        if not float(number).is_integer():
            raise self.error(place, f"{number:g} is not a frame number")
        times = self._frame_times[video]
        beyond = max(int(number) - len(times) + 1, 0)
        return max(times[int(number) - beyond], 0) + beyond * times[-1] / (len(times) - 1)

    def find(self, place: str, *names: str) -> Path:
        """The file that the first of `names` to fit means. If none fits, where it should be."""
        if known := self._found.get(key := "\0".join(names)):
            return known
        if "\0" in names[0] or len(names[0]) > 4096:
            raise self.error(place, "that is not a file's name")
        plain = f"{self._roots[0]}/{key}"  # the usual case, kept quick for a million rows
        if key[:1] != "/" and os.path.isfile(plain):  # noqa: PTH113
            return self._found.setdefault(key, Path(plain))
        names = tuple(name.strip().replace("\\", "/") for name in names)
        exact = (os.path.join(root, name) for name in names for root in self._roots)  # noqa: PTH118
        found: str | Path | None = next(filter(os.path.isfile, exact), None)
        found = found or next(filter(None, (self._search(place, name) for name in names)), None)
        self._found[key] = Path(found) if found else Path(self._roots[0], names[0])
        if not found:
            self.absent.add(self._found[key])
        return self._found[key]

    def own_video(self, place: str) -> Path:
        """For labels that name no video: `--media`, or the video with this file's name."""
        if self.options.media and self.options.media.is_file():
            return self.options.media
        found = self.find(place, f"{self.path.stem}.mp4", self.path.stem)
        if not found.is_file():
            raise self.error("", f"it names no media, and no {found} is there. Pass --media FILE.")
        return found

    @cached_property
    def _roots(self) -> list[str]:
        if media := self.options.media:
            return [str(media if media.is_dir() else media.parent)]
        here = self.path.parent
        return [str(here), str(here.parent if here.name not in ("", "..") else here / "..")]

    def _search(self, place: str, name: str) -> Path | None:
        root = Path(self._roots[0])
        # Lists are often kept in a folder of their own, beside that of the media.
        if re.search("annot|list|label|split", root.absolute().name, re.IGNORECASE):
            root = Path(self._roots[-1])
        if root not in self.options.finders:
            self.options.finders[root] = Finder(root)
        fits = self.options.finders[root].find(name)
        if fits[1:]:
            problem = f"{name} may be {fits[0]} or {fits[1]}"
            raise self.error(place, f"{problem}. Name the right folder with --media.")
        # D:/match1/cam.mp4 and D:/match2/cam.mp4 cannot both be the one cam.mp4 that is here.
        if fits and "/" in name:
            other = self._claims.setdefault(fits[0], name)
            if other.casefold() != name.casefold():
                raise self.error(
                    place, f"both {other} and {name} lead to {fits[0]}: one is missing"
                )
        return next(iter(fits), None)
