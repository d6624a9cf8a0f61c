"""Reads class folders and label files, and recognises their format from their content."""

import gc
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import MappingProxyType

from sportlens.core.errors import DataError
from sportlens.core.messages import counted, listed, log
from sportlens.core.options import AreaSource, PathLike, SeveralLabels, TimeUnit, several
from sportlens.data.moments import holds_moments
from sportlens.data.readers.exports import read_json, read_tagged_xml
from sportlens.data.readers.folders import read_classes, read_folders, split_folders
from sportlens.data.readers.label_file import LabelFile, Options
from sportlens.data.readers.lists import is_list, read_list
from sportlens.data.readers.mediaeval import CLASSIFICATION, DETECTION, read_mediaeval, task_folder
from sportlens.data.readers.missing_media import Lengths, missing_media, trimmed, video_lengths
from sportlens.data.readers.overlaps import one_label_each
from sportlens.data.readers.roboflow import read_roboflow
from sportlens.data.readers.tables import is_label_table, read_labelled_table
from sportlens.data.samples import Sample, by_path, class_names, name_key
from sportlens.media.files import entries, is_sidecar_name

TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson")
LABEL_SUFFIXES = (*TABLES, ".json", ".xml", ".eaf", ".txt")
# In a folder, these hold the labels, whatever its subfolders are called.
INDEX_FILES = re.compile(
    r"metadata\.(csv|jsonl)|_classes\.csv|(train|test)list01\.txt|Labels-v2\.json"
)
MOST_LISTED = 50


class Labels(list[Sample]):
    """A list of samples that also knows where they came from."""

    name = "samples"
    left_out: Sequence[Sample] = ()
    """Spans and moments that have no usable label, but are not gaps."""
    stretches: Mapping[Path, Sequence[tuple[float, float]]] = MappingProxyType({})
    """Where a video's tagger is known to have been through it. Otherwise its tags tell that.
    A video that has stretches and no samples teaches only "no action"."""
    areas: Mapping[Path, AreaSource] = MappingProxyType({})
    """The playing area of each video for which the tagger has marked one."""
    disputed: Sequence[Sequence[Sample]] = ()
    """These sets of overlapping spans have different labels. They are kept if `check` is off."""


def read_labels(
    data: PathLike,
    *,
    media: PathLike | None = None,
    time_unit: TimeUnit | None = None,
    fps: float | None = None,
    several_labels: SeveralLabels | None = None,
    label_column: str | Sequence[str] = (),
    tags: str | Sequence[str] = (),
    only_labels: str | Sequence[str] = (),
    skip_labels: str | Sequence[str] = (),
    keep_overlaps: bool = False,
    skip_missing: bool = False,
    check: bool = True,
) -> Labels:
    """Read class folders or a label file. Any call that takes `data` takes the result.

    Args:
        data: A folder, a table of labels, or a tagging tool's export.
        media: The folder that holds a label file's media, or its one video.
        time_unit: The unit of a table's times, where the names of its columns state none.
        fps: The rate that frames were counted at. The default is each video's own.
        several_labels: Keep the `first` label of an item that has several, or `skip` the item.
        label_column: The column, tier or attribute that holds the labels, or several of them.
        tags: More columns or label groups, whose values go into each sample's `tags`.
        only_labels: Read only the rows that have one of these labels.
        skip_labels: Leave out the rows that have one of these labels.
        keep_overlaps: Keep overlapping spans as they are, and neither merge nor refuse them.
        skip_missing: Go on without the labels whose media is missing.
        check: Without it, missing media and items under two labels stay in, as an audit needs.

    Example:
        labels = sportlens.read_labels("final.xml", only_labels=["serve", "smash"])
        sportlens.train(labels, "model")
    """
    only, skip = (frozenset(map(name_key, several(names))) for names in (only_labels, skip_labels))
    root = Path(data)
    options = Options(
        media=Path(media) if media else None,
        time_unit=time_unit,
        fps=fps,
        several_labels=several_labels,
        label_columns=several(label_column),
        tags=several(tags),
        only_labels=only,
        skip_labels=skip,
        keep_overlaps=keep_overlaps,
    )
    if not root.exists():
        raise DataError(f"{root}: no such file or folder")
    files: list[LabelFile] = []
    if task := task_folder(root, CLASSIFICATION) or task_folder(root, DETECTION):
        samples = read_mediaeval(task)
    elif files := [LabelFile(path, options) for path in _label_files(root)]:
        with _paused_garbage_collector():
            samples = [sample for file in files for sample in _read_file(file, check)]
            absent = {path for file in files for path in file.media.absent}
            lengths = video_lengths(samples, absent)
            samples = trimmed(root, samples, lengths)
            samples = _present(root, samples, absent, lengths, skip_missing) if check else samples
        for folder, split in split_folders(root) if root.is_dir() else ():
            if all(f.path.parent != root and not f.path.is_relative_to(folder) for f in files):
                samples += read_classes(folder, split)
    else:
        samples = read_folders(root)
    if only or skip:
        samples = [sample for sample in samples if options.picks(sample.label)]
        if unknown := sorted((only | skip) - options.labels_seen.keys()):
            there = listed(sorted(options.labels_seen.values()), 40)
            raise DataError(f"{root}: it has no label {unknown[0]!r}. Its labels are: {there}")
    if not samples and (files or only or skip):
        raise DataError(f"{root}: nothing in it is labelled")
    if options.tags and not (files and all(file.has_tags for file in files)):
        raise DataError(f"{root}: --tag {options.tags[0]}: this format has no columns of tags")
    _refuse_mixture(root, samples)
    left_out = [sample for file in files for sample in file.left_out]
    labels = Labels(_with_unlabelled(samples, left_out) if left_out else samples)
    labels.disputed = [same for file in files for same in file.disputed]
    labels.name, labels.left_out = os.fspath(data), left_out
    return labels


def _with_unlabelled(samples: list[Sample], left_out: list[Sample]) -> list[Sample]:
    """Give each sample its video's unlabelled actions, which then survive slicing and filtering."""
    videos = by_path(left_out)
    return [replace(s, unlabelled=videos[s.path]) if s.path in videos else s for s in samples]


def _refuse_mixture(name: Path, samples: list[Sample]) -> None:
    """Refuse moments beside spans or whole files, since one model learns only one kind."""
    if holds_moments(samples) and (others := [s for s in samples if s.time_s is None]):
        moments = class_names(s.label for s in samples if s.time_s is not None)
        kind = "spans" if others[0].is_timed else "whole files"
        raise DataError(
            f"{name}: it has both moments ({listed(moments)}) and {kind} "
            f"({listed(class_names(s.label for s in others))}), such as {others[0]}. A model "
            "learns one kind. Choose it with --only-labels, or time every row alike."
        )


@contextmanager
def _paused_garbage_collector() -> Iterator[None]:
    """Pause the garbage collector, which would go over a million new samples again and again."""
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
    folders_here = [path.name for path in entries(root) if path.is_dir()]
    if folders_here == ["images"] and (root / "annotations.xml").is_file():  # CVAT's export
        return [root / "annotations.xml"]
    if folders_here:
        tables = [path for path in files if path.suffix.lower() in TABLES and is_label_table(path)]
        if tables and _disagrees(root, tables[0]):
            raise DataError(
                f"{root}: its subfolders are not the classes that {tables[0].name} has. "
                f"Pass {tables[0]} itself, or move it away to use the folders."
            )
        return []
    # With no class folders, each video has a label file beside it, or one file covers them all.
    stems = {path.stem for path in entries(root) if not is_sidecar_name(path)}
    texts = [path for path in entries(root) if path.suffix.lower() == ".txt"]
    beside = ([path for path in each if path.stem in stems] for each in (files, texts))
    return next(beside) or (files if len(files) == 1 else next(beside))


def _disagrees(root: Path, table: Path) -> bool:
    """Tell whether the table labels files below `root`, and mostly not as their folders do."""
    try:
        rows = islice(read_labelled_table(LabelFile(table, Options(several_labels="first"))), 200)
        own = [s for s in rows if s.path.is_file() and s.path.is_relative_to(root)]
    except DataError:
        return True
    return 2 * sum(name_key(s.label) in map(name_key, s.path.parts) for s in own) < len(own)


def _read_file(file: LabelFile, check: bool) -> list[Sample]:
    samples = one_label_each(file, file.instants_as_moments(list(_reader(file))), check=check)
    for place, label in file.bad_labels:
        problem = f"its label is a formula's error, {label}"
        raise file.error(place, f"{problem}. Correct it, or leave it out with --skip-labels.")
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


def _present(
    root: Path, samples: list[Sample], absent: set[Path], lengths: Lengths, skip: bool
) -> list[Sample]:
    """Refuse the samples whose media is missing or too short or, with `skip`, leave them out."""
    if not (problems := missing_media(samples, absent, lengths)):
        return samples
    lines = list(dict.fromkeys(problems.values()))
    for line in lines[:MOST_LISTED]:
        log.warning("%s", line)
    more = f" The first {MOST_LISTED} are listed; audit lists all." if lines[MOST_LISTED:] else ""
    count = counted(len(problems), "label")
    if not skip:
        advice = "--media names its folder, and --skip-missing goes on without it."
        if not any(samples[index].path in absent for index in problems):
            advice = "Check that the times are in the stated unit, and are about this video."
            if 2 * len(problems) <= len(samples):
                advice += " If they are, --skip-missing goes on without these."
        raise DataError(
            f"{root}: the media is missing, or too short, for {count}, such as {lines[0]}.{more} "
            + advice
        )
    log.warning("Going on without %s.%s", count, more)
    return [sample for index, sample in enumerate(samples) if index not in problems]
