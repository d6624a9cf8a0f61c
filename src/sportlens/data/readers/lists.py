"""Reads UCF101's and MMAction2's lists, which have a path and a class number on each line."""

import re
from collections.abc import Iterator
from pathlib import Path

from sportlens.core.messages import log
from sportlens.core.text_files import read_text
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.samples import Sample, original_of
from sportlens.media.files import entries

LINE = re.compile(r"(\S.*?\.\w{2,4})((?:\s+\d{1,9})*)")
NAME_FILES = re.compile(r"(classind|label_?map.*|class(es|_?names)|labels)\.txt", re.IGNORECASE)


def _lines(path: Path) -> list[tuple[str, str]]:
    numbered = enumerate(map(str.strip, read_text(path).splitlines()), 1)
    return [(f"line {number}", line) for number, line in numbered if line and line[0] != "#"]


def is_list(path: Path) -> bool:
    first = next((line for _, line in _lines(path)), "")
    if re.search(r"\.(ms|msec|eaf|\d+)$", first):  # as a line of ELAN's text may end
        return False
    return bool(LINE.fullmatch(first) or re.fullmatch(r"\S+( \d+){2,}", first))


def read_list(file: LabelFile) -> Iterator[Sample]:
    names_file, names = _class_names(file.path)
    is_ucf = names_file is not None and names_file.name.lower() == "classind.txt"
    is_ucf = is_ucf or bool(re.match(r"(train|test)list\d", file.path.name, re.IGNORECASE))
    if not names_file and not file.path.name.lower().startswith("testlist"):
        log.warning(
            "%s: with no classInd.txt or label_map.txt beside it, its classes are numbers",
            file.path,
        )
    for place, line in _lines(file.path):
        if len(line) > 4096 or not (found := LINE.fullmatch(line)):
            problem = "expected a media file and its class number (folders of frames are not read)"
            raise file.error(place, problem)
        path, numbers = file.media.find(place, found[1]), list(map(int, found[2].split()))
        if is_ucf and not numbers:
            labels = found[1].replace("\\", "/").split("/")[-2:-1]
        elif names and (odd := [number for number in numbers if number not in names]):
            raise file.error(place, f"{names_file} has no class {odd[0]}")
        else:
            labels = [names.get(number, str(number)) for number in numbers]
        yield from file.samples(place, path, labels, group=original_of(path))


def _class_names(path: Path) -> tuple[Path | None, dict[int, str]]:
    """Return the file of class names beside a list, and its names by number.

    UCF101 numbers its names from 1. MMAction2 has a name on each line, counted from 0.
    """
    found = [p for p in entries(path.parent) if NAME_FILES.fullmatch(p.name) and p != path]
    found = [p for p in found if not is_list(p)]
    if not found:
        return None, {}
    lines = [line for _, line in _lines(found[0])]
    numbered = [match for line in lines if (match := re.fullmatch(r"(\d{1,9})\s+(.+)", line))]
    if len(numbered) < len(lines):
        return found[0], dict(enumerate(lines))
    # MMAction2's lists for UCF101 count from 0, beside a classInd.txt that counts from 1.
    is_shifted = found[0].name.lower() == "classind.txt" and "_split_" in path.name
    return found[0], {int(match[1]) - is_shifted: match[2] for match in numbered}
