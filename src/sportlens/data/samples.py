"""Defines a labelled sample, and how class names are compared."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from sportlens.core.arrays import Ints
from sportlens.core.options import Split
from sportlens.core.urls import shown_path
from sportlens.media.clips import Span

PLAYER = "player"  # the tag that says who acted
SIDES = ("far", "near", "left", "right")  # where an athlete may stand, as two pairs of opposites
AROUND_MOMENT_S = 0.5  # a moment's source reaches this far on each side
_ORIGINAL = re.compile(r"(.+)\.rf\.[0-9a-f]{32}\.|(v_\w+_g\d+)_c\d+\.")


@dataclass(frozen=True, slots=True)
class Sample:
    """One labelled image, clip or moment.

    Attributes:
        path: The image or video file.
        label: The name of its class.
        split: `train`, `val` or `test`.
        group: Samples that share this name, such as one match's, are never split apart.
        start_s: The start in seconds, if the label is about a span of a longer video.
        end_s: The end of that span in seconds.
        time_s: The time in seconds, if the label is about one moment. It then has no span.
        tags: More facts to learn beside the label, by name. The tag `player` says who acted.
        unlabelled: The actions in the same video that have no label, as `read_labels` found them.
            Their times are learnt neither as an action nor as "no action".

    Example:
        serve = sportlens.Sample(Path("match.mp4"), "serve", start_s=12.0, end_s=13.5)
        hit = sportlens.Sample(Path("match.mp4"), "smash", time_s=20.4, tags={"player": "far"})
    """

    path: Path
    label: str
    split: Split = "train"
    group: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    time_s: float | None = None
    tags: Mapping[str, str] = field(default_factory=dict, hash=False)
    unlabelled: Sequence["Sample"] = field(default=(), compare=False, repr=False)

    @property
    def is_timed(self) -> bool:
        """True for a moment or a span, and False for a label of a whole file."""
        return self.time_s is not None or self.end_s is not None

    @property
    def source(self) -> Path | Span:
        """The file or the span that is labelled. For a moment, it is the second around it."""
        if self.time_s is not None:
            start_s = max(self.time_s - AROUND_MOMENT_S, 0)
            return Span(self.path, start_s, self.time_s + AROUND_MOMENT_S)
        if self.start_s is None and self.end_s is None:
            return self.path
        return Span(self.path, self.start_s or 0, self.end_s)

    def __str__(self) -> str:
        if self.time_s is not None:
            return shown_path(f"{self.path} (at {self.time_s:g} s)")
        return shown_path(str(self.source))


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Normalise a class name, so that `Ice_Hockey` and `ice hockey` are equal.

    So are macOS's and Linux's spellings of `é`.
    """
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()


def by_path(samples: Iterable[Sample]) -> dict[Path, list[Sample]]:
    groups: dict[Path, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.path, []).append(sample)
    return groups


def are_other_players(first: Sample, second: Sample) -> bool:
    """Tell whether both samples name a player, and not the same one."""
    one, other = first.tags.get(PLAYER), second.tags.get(PLAYER)
    return bool(one and other and name_key(one) != name_key(other))


def original_of(path: Path) -> str | None:
    """Return the group in a file's name: a Roboflow original, or a UCF101 video."""
    name = path.name
    found = _ORIGINAL.match(name) if ".rf." in name or name[:2] == "v_" else None
    return found[1] or found[2] if found else None


def class_names(labels: Iterable[str]) -> list[str]:
    """Return the distinct classes, sorted, each as it was first written."""
    spellings: dict[str, str] = {}
    for label in labels:
        spellings.setdefault(name_key(label), label)
    return [spellings[key] for key in sorted(spellings)]


def class_indices(samples: Iterable[Sample], classes: Sequence[str]) -> Ints:
    """Return each sample's index in `classes`, or -1 where its class is not there."""
    places = {name_key(name): index for index, name in enumerate(classes)}
    return np.array([places.get(name_key(s.label), -1) for s in samples], dtype=np.int64)
