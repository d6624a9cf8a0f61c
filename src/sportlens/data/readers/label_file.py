"""Gives every reader the options, and helps it to convert times and make samples."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sportlens.core.errors import DataError, UnreadableError, UsageError
from sportlens.core.messages import listed, log
from sportlens.core.options import SeveralLabels, Split, TimeUnit, check_choice
from sportlens.data.readers.columns import LABEL_NAMES, PLAYER_NAMES, column_key
from sportlens.data.readers.finder import FileFinder
from sportlens.data.readers.folders import SPLIT_NAMES, split_folders
from sportlens.data.readers.media_paths import MediaPaths
from sportlens.data.samples import PLAYER, Sample, name_key
from sportlens.media.video import open_video

FORMULA_ERROR = re.compile(
    r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|CALC!|ERROR!?)", re.I
)
NO_HEADER = "no header names a label column, and a path column or a column of times"

Times = tuple[float | None, float | None]
NO_TAGS: Mapping[str, str] = {}


@dataclass(frozen=True)
class Options:
    media: Path | None = None
    time_unit: TimeUnit | None = None
    fps: float | None = None
    several_labels: SeveralLabels | None = None
    label_columns: Sequence[str] = ()
    tags: Sequence[str] = ()
    only_labels: frozenset[str] = frozenset()
    """This and `skip_labels` hold the `name_key` of each name."""
    skip_labels: frozenset[str] = frozenset()
    keep_overlaps: bool = False
    labels_seen: dict[str, str] = field(default_factory=dict)
    """Every label that `picks` was asked about, by its key."""
    tag_values: dict[tuple[str, str], str] = field(default_factory=dict)
    """The first spelling of each tag's value, by the tag's name and the value's key."""
    media_users: set[Path] = field(default_factory=set)
    """The label files that took the file `media` for their own video."""
    finders: dict[Path, FileFinder] = field(default_factory=dict)
    """Label files share these, so that each folder is listed only once."""
    frame_times: dict[Path, list[float]] = field(default_factory=dict)
    """They also share these, which take a pass over the whole video."""

    def __post_init__(self) -> None:
        if self.time_unit:
            check_choice("time_unit", self.time_unit, TimeUnit)
        if self.several_labels:
            check_choice("several_labels", self.several_labels, SeveralLabels)
        if self.fps is not None and not 0 < self.fps < 100_000:
            raise UsageError("--fps must be above 0")
        if self.media and not self.media.exists():
            raise DataError(f"--media {self.media}: no such file or folder")

    def picks(self, label: str) -> bool:
        """Tell whether `--only-labels` and `--skip-labels` let a label in."""
        self.labels_seen.setdefault(key := name_key(label), label)
        return key not in self.skip_labels and (not self.only_labels or key in self.only_labels)


@dataclass
class LabelFile:
    """One label file, with the problems that its reader has met so far."""

    path: Path
    options: Options
    unlabelled: list[str] = field(default_factory=list)
    """The places of items with no label."""
    skipped: list[str] = field(default_factory=list)
    """The places of items left out for having several."""
    left_out: list[Sample] = field(default_factory=list)
    """Spans and moments with no usable label. Something happens there, so they are not gaps."""
    has_tags: bool = False
    """Whether the reader has looked for the tags. Some formats have none."""
    disputed: list[list[Sample]] = field(default_factory=list)
    """Sets of overlapping spans under different labels, which an audit reports."""
    bad_labels: list[tuple[str, str]] = field(default_factory=list)
    """The places and texts of labels that are a formula's error."""
    _places: dict[int, str] = field(default_factory=dict)
    _shared_tags: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = field(default_factory=dict)
    _warned: bool = False

    @cached_property
    def media(self) -> MediaPaths:
        given = self.options
        return MediaPaths(self.path, given.media, self.error, given.finders, given.media_users)

    def error(self, place: str, problem: str) -> DataError:
        return DataError(f"{self.path}{', ' if place else ''}{place}: {problem}")

    def warn_once(self, problem: str) -> None:
        if not self._warned:
            log.warning("%s: %s", self.path, problem)
        self._warned = True

    @contextmanager
    def shaped_as(self, place: str, tool: str) -> Iterator[None]:
        """Turn the errors that JSON of another shape causes into one that names the file."""
        try:
            yield
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else "its shape is wrong"
            raise self.error(place, f"not as {tool} has it: {problem}") from None

    def label_fields(self, names: Sequence[str], *, trust_names: bool = True) -> list[str]:
        """Choose the columns, tiers or attributes that hold the labels.

        They are those of `--label-column`, or the only one, or else, with `trust_names`, the one
        whose name says so.
        """
        if wanted := self.options.label_columns:
            by_key = {column_key(name): name for name in reversed(names)}
            if odd := [name for name in wanted if column_key(name) not in by_key]:
                raise self.error("", f"--label-column {odd[0]}: it has only {listed([*names], 30)}")
            return [by_key[column_key(name)] for name in wanted]
        known = sorted(
            (name for name in names if column_key(name) in LABEL_NAMES),
            key=lambda name: LABEL_NAMES.index(column_key(name)),
        )
        if known and column_key(known[0]).startswith(("label", "class")) and trust_names:
            known = known[:1]
        if len(choices := (known if trust_names else []) or list(names)) > 1:
            problem = f"the label may be {' or '.join(choices[:30])}"
            raise self.error("", f"{problem}. Name the right one with --label-column.")
        if len(names) > 1:
            log.info("%s: the labels are read from %r", self.path, choices[0])
        return choices

    def tag_fields(self, names: Sequence[str]) -> dict[str, int]:
        """Map each tag of `--tag`, and the player if there is one, to its index in `names`."""
        self.has_tags = True
        indices = {column_key(name): index for index, name in reversed(list(enumerate(names)))}
        players = [indices[key] for key in PLAYER_NAMES if key in indices]
        found = {PLAYER: players[0]} if players else {}
        for tag in self.options.tags:
            key = column_key(tag)
            # In JSON, tags may be nested in an object named tags.
            if (index := indices.get(f"tags{key}", indices.get(key))) is not None and key:
                found[PLAYER if key == PLAYER else tag] = index
            elif not (key == PLAYER and players):
                there = listed(list(filter(None, names)), 40) or "none"
                raise self.error(
                    "", f"--tag {tag}: it has no such column. Its columns are: {there}"
                )
        return found

    def tags(self, cells: Iterable[tuple[str, str]]) -> Mapping[str, str]:
        """Make tags from names and cells. Equal rows share one mapping, which saves memory."""
        if (key := tuple(cells)) not in self._shared_tags:
            self._shared_tags[key] = {
                name: self.options.tag_values.setdefault((name, name_key(value)), value)
                for name, cell in key
                if (value := " ".join(cell.split())) and not FORMULA_ERROR.fullmatch(value)
            }
        return self._shared_tags[key]

    def split(self, place: str, word: str) -> Split:
        """Return the split that `word` names or, if it is empty, the split of the whole file."""
        if not word:
            return self._own_split
        if not (split := SPLIT_NAMES.get(name_key(word))):
            raise self.error(place, f"the split {word!r} is not train, val or test")
        return split

    @cached_property
    def _own_split(self) -> Split:
        """Infer the split from a path such as val.csv, testlist01.txt or test/metadata.csv."""
        folder, stem = self.path.absolute().parent, self.path.stem.lower()
        words = re.findall(
            r"[a-z]+?(?=list|set|data|split|labels|[^a-z]|$)", "" if " " in stem else stem
        )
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
        span: Times = (None, None),
        time_s: float | None = None,
        tags: Mapping[str, str] = NO_TAGS,
    ) -> list[Sample]:
        """Return a list with the item's sample, or an empty one if the item is left out.

        With `time_s`, the item is a moment, and `span` is not used.
        """
        names = [name for label in labels if (name := label.strip())]
        start_s, end_s = span if time_s is None else (None, None)
        if end_s is not None and not abs(start_s or 0) + abs(end_s) < math.inf:
            raise self.error(place, f"{start_s} to {end_s} is not a span")
        start_s = start_s and max(start_s, 0)  # a tool's lead time may reach before the video
        if not names:
            self.unlabelled.append(place)
        elif self.options.only_labels or self.options.skip_labels:
            is_broken = FORMULA_ERROR.fullmatch(names[0])  # something happens in such a span
            names = list(filter(self.options.picks, names))
            if not names and not is_broken:
                return []
        if not names or (names[1:] and not self.keeps_first(place, names)):
            if end_s is not None or time_s is not None:
                self.left_out.append(Sample(path, "", "train", None, start_s, end_s, time_s, tags))
            return []
        if names[0][0] == "#" and FORMULA_ERROR.fullmatch(names[0]):
            self.bad_labels.append((place, names[0]))
        own_split = self.split(place, split)
        sample = Sample(path, names[0], own_split, group, start_s, end_s, time_s, tags)
        self._places[id(sample)] = place
        return [sample]

    def instants_as_moments(self, samples: list[Sample]) -> list[Sample]:
        """Turn the spans into moments if every one of them ends where it starts."""
        if not samples or any(s.end_s is None or s.end_s != s.start_s for s in samples):
            return samples

        def moment(span: Sample) -> Sample:
            return replace(span, start_s=None, end_s=None, time_s=span.end_s)

        moments = list(map(moment, samples))
        self._places = {id(m): self._places[id(s)] for m, s in zip(moments, samples, strict=True)}
        self.left_out = [moment(s) if s.start_s == s.end_s else s for s in self.left_out]
        return moments

    def places_of(self, samples: Sequence[Sample]) -> str:
        """Say where in the file these samples are. They must have come from `samples`."""
        places = dict.fromkeys(self._places[id(sample)] for sample in samples[:8])
        time_s = samples[0].time_s or samples[0].start_s or 0
        at = f", at {time_s:g} s" if samples[0].is_timed and len(places) == 1 else ""
        return " and ".join(places) + at

    def keeps_first(self, place: str, labels: Sequence[str], advice: str = "") -> bool:
        """Tell whether an item keeps its first label.

        If labels differ, `--several-labels` decides.
        """
        if len(labels) == 1 or len(set(map(name_key, labels))) == 1:
            return True
        if self.options.several_labels is None:
            problem = f"it has several labels ({', '.join(dict.fromkeys(labels))})"
            raise self.error(
                place,
                f"{problem}. {advice}If one is not a class, leave it out with --skip-labels. If "
                "they are rival answers, pass --several-labels skip, or first to trust the earlier "
                "one.",
            )
        if self.options.several_labels == "skip":
            self.skipped.append(place)
        return self.options.several_labels == "first"

    def frame_time(self, place: str, video: Path, number: float, fps: float | None = None) -> float:
        """Return when a frame, counted from 0, starts.

        The rate is `--fps`, or else `fps`. Without either, the video's own times are used.
        """
        if fps := self.options.fps or fps:
            return number / fps
        if not float(number).is_integer():
            raise self.error(place, f"{number:g} is not a frame number")
        times = self.frame_times(video)
        beyond = max(int(number) - len(times) + 1, 0)
        return max(times[int(number) - beyond], 0) + beyond * times[-1] / (len(times) - 1)

    def frame_times(self, video: Path) -> list[float]:
        """Return when each of a video's frames starts, and when the last ends."""
        if video not in self.options.frame_times:
            try:
                with open_video(video) as opened:
                    self.options.frame_times[video] = opened.frame_times()
            except UnreadableError:  # it is listed later, with all the other missing media
                return self.options.frame_times.setdefault(video, [0, 1])
        return self.options.frame_times[video]
