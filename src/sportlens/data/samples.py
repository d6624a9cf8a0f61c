"""The one sample type, and how class names are compared."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sportlens.arrays import Ints
from sportlens.options import Split


@dataclass(frozen=True, slots=True)
class Sample:
    """One labelled picture. Samples that share a `group` are never split apart."""

    path: Path
    label: str
    split: Split = "train"
    group: str | None = None


def name_key(name: str) -> str:
    """`Ice_Hockey` and `ice hockey` are one class, as are macOS's and Linux's spellings of `é`."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()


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
