"""`sportlens.read_labels`: whatever is passed as DATA, recognised without a flag."""

import gc
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from sportlens.data.readers.checks import missing_media
from sportlens.data.readers.context import LabelFile, Options
from sportlens.data.readers.exports import read_json, read_tagged_xml
from sportlens.data.readers.folders import read_classes, read_folders, split_folders
from sportlens.data.readers.lists import is_list, read_list
from sportlens.data.readers.mediaeval import CLASSIFICATION, DETECTION, read_mediaeval, task_folder
from sportlens.data.readers.tables import is_label_table, read_labelled_table, read_roboflow
from sportlens.data.samples import Sample, class_names, name_key
from sportlens.errors import DataError, UsageError
from sportlens.media.files import entries
from sportlens.messages import counted, log
from sportlens.options import PathLike, SeveralLabels, TimeUnit, check_choice

TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson")
LABEL_SUFFIXES = (*TABLES, ".json", ".xml", ".txt")
# In a folder, these hold the labels, whatever its subfolders are called.
INDEX_FILES = re.compile(r"metadata\.(csv|jsonl)|_classes\.csv|(train|test)list01\.txt")
MOST_LISTED = 50


class Labels(list[Sample]):
    """Samples, with the name of where they came from."""

    name = "samples"
    left_out: Sequence[Sample] = ()
    """Spans that have no usable label, but are not gaps."""


def read_labels(
    data: PathLike,
    *,
    media: PathLike | None = None,
    time_unit: TimeUnit | None = None,
    fps: float | None = None,
    several_labels: SeveralLabels | None = None,
    skip_missing: bool = False,
    check: bool = True,
) -> Labels:
    """Read class folders or a label file. Any call that takes `data` takes the result.

    Without `check`, missing media and items under two labels stay in, as an audit needs.
    """
    if time_unit:
        check_choice("time_unit", time_unit, TimeUnit)
    if several_labels:
        check_choice("several_labels", several_labels, SeveralLabels)
    if fps is not None and not 0 < fps < 100_000:
        raise UsageError("--fps must be above 0")
    if media and not Path(media).exists():
        raise DataError(f"--media {media}: no such file or folder")
    root, options = (
        Path(data),
        Options(Path(media) if media else None, time_unit, fps, several_labels),
    )
    if not root.exists():
        raise DataError(f"{root}: no such file or folder")
    files: list[LabelFile] = []
    if task := task_folder(root, CLASSIFICATION) or task_folder(root, DETECTION):
        samples = read_mediaeval(task)
    elif files := [LabelFile(path, options) for path in _label_files(root)]:
        with _without_collection():
            samples = [sample for file in files for sample in _read_file(file, check)]
        samples = _present(root, samples, files, skip_missing) if check else samples
        for folder, split in split_folders(root) if root.is_dir() else ():
            if all(f.path.parent != root and not f.path.is_relative_to(folder) for f in files):
                samples += read_classes(folder, split)
        if not samples:
            raise DataError(f"{root}: nothing in it is labelled")
    else:
        samples = read_folders(root)
    labels = Labels(samples)
    labels.name = os.fspath(data)
    labels.left_out = [span for file in files for span in file.spans_left_out]
    return labels


@contextmanager
def _without_collection() -> Iterator[None]:
    """The garbage collector would go over a million new samples again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _label_files(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root]
    lists = [path for path in entries(root) if path.name.lower() == "ucftraintestlist"]
    splits = [folder for folder, _ in split_folders(root)]
    nested = [path for folder in splits or [root] for path in entries(folder) if path.is_dir()]
    for folders in ((root, *lists, *splits), nested):
        if found := [p for f in folders for p in entries(f) if INDEX_FILES.fullmatch(p.name)]:
            return found
    files = [path for path in entries(root) if path.suffix.lower() in LABEL_SUFFIXES[:-1]]
    if any(map(Path.is_dir, entries(root))):
        tables = [path for path in files if path.suffix.lower() in TABLES and is_label_table(path)]
        if tables and _disagrees(root, tables[0]):
            raise DataError(
                f"{root}: its subfolders are not the classes that {tables[0].name} has. "
                f"Pass {tables[0]} itself, or move it away to use the folders."
            )
        return []
    # With no class folders: videos, each beside a file of its labels, or one file for them all.
    stems = {path.stem for path in set(entries(root)).difference(files)}
    return [path for path in files if path.stem in stems] or (files if len(files) == 1 else [])


def _disagrees(root: Path, table: Path) -> bool:
    """Whether the table labels files below `root`, and mostly not as their folders do."""
    try:
        rows = islice(read_labelled_table(LabelFile(table, Options(several_labels="first"))), 200)
        own = [s for s in rows if s.path.is_file() and s.path.is_relative_to(root)]
    except DataError:
        return True
    return 2 * sum(name_key(s.label) in map(name_key, s.path.parts) for s in own) < len(own)


def _read_file(file: LabelFile, check: bool) -> list[Sample]:
    samples = list(_reader(file))
    samples = _one_label_each(file, samples) if check else samples
    for places, why in ((file.unlabelled, "no label"), (file.skipped, "several labels")):
        if places:
            count = counted(len(places), "item")
            log.warning("%s: passed over %s with %s, such as %s", file.path, count, why, places[0])
    return samples


def _reader(file: LabelFile) -> Iterator[Sample]:
    suffix = file.path.suffix.lower()
    if file.path.name.lower().endswith("_classes.csv"):
        return read_roboflow(file)
    if suffix == ".json":
        return read_json(file)
    if suffix == ".xml":
        return read_tagged_xml(file)
    if suffix == ".txt" and is_list(file.path):
        return read_list(file)
    if suffix in LABEL_SUFFIXES:
        return read_labelled_table(file)
    raise file.error("", f"not a folder, nor a file of labels ({' '.join(LABEL_SUFFIXES)})")


def _one_label_each(file: LabelFile, samples: Iterable[Sample]) -> list[Sample]:
    """Rows about the same item. Under one label and in one split, they count once."""
    items = defaultdict(list)
    for sample in samples:
        items[str(sample.path), sample.start_s, sample.end_s].append(sample)
    kept = []
    for same in items.values():
        labels = [sample.label for sample in same]
        if len(same) == 1:
            kept += same
        elif len(class_names(labels)) == 1 or file.keeps_first(file.places_of(same[0]), labels):
            kept += {s.split: replace(same[0], split=s.split) for s in same}.values()
        elif same[0].end_s is not None:
            file.spans_left_out.append(same[0])
    return kept


def _present(root: Path, samples: list[Sample], files: list[LabelFile], skip: bool) -> list[Sample]:
    if not (problems := missing_media(samples, {path for f in files for path in f.absent})):
        return samples
    lines = list(dict.fromkeys(problems.values()))
    for line in lines[:MOST_LISTED]:
        log.warning("%s", line)
    more = f" The first {MOST_LISTED} are listed; audit lists all." if lines[MOST_LISTED:] else ""
    count = counted(len(problems), "label")
    if not skip:
        raise DataError(
            f"{root}: the media is missing, or too short, for {count}, such as {lines[0]}.{more} "
            "--media names its folder, and --skip-missing goes on without it."
        )
    log.warning("Going on without %s.%s", count, more)
    return [sample for index, sample in enumerate(samples) if index not in problems]
