"""Reads class folders, with or without train, val and test folders above them."""

from pathlib import Path

from sportlens.core.errors import DataError
from sportlens.core.messages import counted, log
from sportlens.core.options import Split
from sportlens.data.samples import Sample, name_key, original_of
from sportlens.media.files import entries, find_media, is_note

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}


def read_folders(root: Path, noun: str = "images or clips") -> list[Sample]:
    if not root.is_dir():
        raise DataError(f"{root}: {'not a folder' if root.exists() else 'no such folder'}")
    samples = [sample for folder, split in _splits(root) for sample in read_classes(folder, split)]
    if not samples:
        raise DataError(
            f"{root}: no labelled {noun}. Put each class in a folder of its own, "
            f"such as {root / 'tennis'}."
        )
    return samples


def split_folders(root: Path) -> list[tuple[Path, Split]]:
    folders = filter(Path.is_dir, entries(root))
    return [(f, SPLIT_NAMES[key]) for f in folders if (key := name_key(f.name)) in SPLIT_NAMES]


def _splits(root: Path) -> list[tuple[Path, Split]]:
    folders = [path for path in entries(root) if path.is_dir()]
    splits = split_folders(root)
    # A split holds class folders. "test" or "training" with only images in it is a class.
    if not any(path.is_dir() for folder, _ in splits for path in entries(folder)):
        if len(splits) == len(folders) > 1:
            raise DataError(f"{splits[0][0]}: no class folders in it")
        return [(root, "train")]
    others = [folder for folder in folders if name_key(folder.name) not in SPLIT_NAMES]
    if others and len(splits) == 1:
        raise DataError(
            f"{root}: cannot tell whether {splits[0][0].name} is a split or a class beside "
            f"{others[0].name}. For a split, pass {splits[0][0]} itself; for a class, rename it."
        )
    for folder in others:
        log.warning("Passed over %s: not a train, val or test folder", folder)
    _report_loose_files(root)
    return splits


def read_classes(root: Path, split: Split) -> list[Sample]:
    _report_loose_files(root)
    samples = []
    for folder in filter(Path.is_dir, entries(root)):
        paths = find_media(folder)
        if not paths:
            log.warning("Passed over %s: nothing in it", folder)
        for path in paths:
            *subfolders, _ = path.relative_to(folder).parts
            group = name_key(subfolders[0]) if subfolders else original_of(path)
            samples.append(Sample(path, folder.name, split, group))
    return samples


def _report_loose_files(root: Path) -> None:
    if loose := [path for path in entries(root) if not (path.is_dir() or is_note(path))]:
        count = counted(len(loose), "file")
        log.warning("Passed over %s outside any class folder, such as %s", count, loose[0])
