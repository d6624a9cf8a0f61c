"""The one sample type, and how class names are compared."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from sportlens.core.arrays import Ints
from sportlens.core.options import Split
from sportlens.core.urls import shown_path
from sportlens.media.clips import Span

_ORIGINAL = re.compile(r"(.+)\.rf\.[0-9a-f]{32}\.|(v_\w+_g\d+)_c\d+\.")


@dataclass(frozen=True, slots=True)
class Sample:
    """One labelled image or clip. Samples that share a `group` are never split apart."""

    path: Path
    label: str
    split: Split = "train"
    group: str | None = None
    start_s: float | None = None
    """With `end_s`: the span of a longer video that the label is about."""
    end_s: float | None = None

    @property
    def source(self) -> Path | Span:
        if self.start_s is None and self.end_s is None:
            return self.path
        return Span(self.path, self.start_s or 0, self.end_s)

    def __str__(self) -> str:
        return shown_path(str(self.source))


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """`Ice_Hockey` and `ice hockey` are one class, as are macOS's and Linux's spellings of `é`."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()


def original_of(path: Path) -> str | None:
    """A group by the file's name: Roboflow's edits of one image, or UCF101's cuts of one video."""
    name = path.name
    found = _ORIGINAL.match(name) if ".rf." in name or name[:2] == "v_" else None
    return found[1] or found[2] if found else None


def class_names(labels: Iterable[str]) -> list[str]:
    """The distinct classes, sorted, each as it was first written."""
    spellings: dict[str, str] = {}
    for label in labels:
        spellings.setdefault(name_key(label), label)
    return [spellings[key] for key in sorted(spellings)]


def class_indices(samples: Iterable[Sample], classes: Sequence[str]) -> Ints:
    """Each sample's place in `classes`, found by name; -1 where its class is not there."""
    places = {name_key(name): index for index, name in enumerate(classes)}
    return np.array([places.get(name_key(s.label), -1) for s in samples], dtype=np.int64)
