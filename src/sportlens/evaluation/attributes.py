"""Scores a model by attributes that its classes share, such as forehand or backhand."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sportlens.core.errors import UsageError
from sportlens.core.options import PathLike
from sportlens.core.text_files import read_toml
from sportlens.data.samples import class_names, name_key

Attributes = Mapping[str, Mapping[str, Sequence[str]]]
"""This maps each attribute, and each of its values, to the classes that have that value."""
AttributeSource = PathLike | Attributes | None


@dataclass(frozen=True)
class AttributeResult:
    """How often one attribute of the classes, such as forehand or backhand, was right."""

    name: str
    values: list[str]
    accuracy: float
    confusion: list[list[int]]
    """Rows are true values, and columns the values of the best classes."""


def from_words(classes: Sequence[str]) -> Attributes:
    """Find an attribute at each position in the class names where a few words recur.

    A name with an unusual number of words gets no value.
    """
    words = {name: re.split(r"[\s_/-]+", name.strip()) for name in classes}
    [(length, count)] = Counter(map(len, words.values())).most_common(1)
    if length < 2 or 3 * count < 2 * len(classes):
        return {}
    regular = [name for name in classes if len(words[name]) == length]
    attributes = {}
    for place in range(length):
        values = class_names(words[name][place] for name in regular)
        if 2 <= len(values) <= count / 2:
            title = " / ".join(values) if len(values) <= 4 else f"word {place + 1}"
            attributes[title] = {
                value: [n for n in regular if name_key(words[n][place]) == name_key(value)]
                for value in values
            }
    return attributes


def read_attributes(source: AttributeSource, classes: Sequence[str]) -> Attributes:
    """Read attributes from a TOML file or a mapping or, given None, from the class names."""
    if source is None:
        return from_words(classes)
    name = "the attributes" if isinstance(source, Mapping) else os.fspath(source)
    if not isinstance(source, Mapping):
        source = read_toml(Path(source))
    if not source:
        raise UsageError(f"{name}: it names no attribute")
    known = set(map(name_key, classes))
    for attribute, values in source.items():
        lists = list(values.values()) if isinstance(values, Mapping) else [None]
        if not all(
            isinstance(m, list | tuple) and all(isinstance(c, str) for c in m) for m in lists
        ):
            raise UsageError(f'{name}: under [{attribute}], expected value = ["class", "class"]')
        members = Counter(name_key(member) for each in lists for member in each or ())
        for member, count in members.items():
            if member not in known or count > 1:
                problem = "twice" if count > 1 else "but the model has no such class"
                raise UsageError(f"{name}: [{attribute}] lists {member!r} {problem}")
    return source


def by_attribute(
    attributes: Attributes, classes: Sequence[str], confusion: list[list[int]]
) -> list[AttributeResult]:
    """Score each attribute as MediaEval does: by the best class's value, not by summed scores."""
    results = []
    for name, members in attributes.items() if np.sum(confusion) else ():
        value_of = {name_key(member): value for value in members for member in members[value]}
        own = [value_of.get(name_key(each), each) for each in classes]
        values = [value for value in dict.fromkeys([*members, *own]) if value in own]
        belongs = np.array([[value == each for each in own] for value in values], int)
        counts = belongs @ np.array(confusion) @ belongs.T
        results.append(
            AttributeResult(name, values, counts.trace() / counts.sum(), counts.tolist())
        )
    return results
