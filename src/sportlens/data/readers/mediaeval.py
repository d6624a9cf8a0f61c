"""Reads the folders and XML files of MediaEval Sports Video 2021 and 2022."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sportlens.core.errors import DataError
from sportlens.data.readers.folders import read_classes, split_folders
from sportlens.data.readers.xml import read_xml
from sportlens.data.samples import Sample, name_key
from sportlens.media.clips import Span
from sportlens.media.files import entries
from sportlens.media.video import open_video

CLASSIFICATION = "classificationTask"
DETECTION = "detectionTask"
ANY_STROKE = "stroke"  # the label of a detection action that names no move
PLACEHOLDER = "unknown"  # the label of every test stroke
NEGATIVE = "Negative"  # a class in 2022 only
STROKES = [
    f"{kind} {hand} {technique}"
    for kind, techniques in (
        ("Serve", "Backspin Loop Sidespin Topspin"),
        ("Offensive", "Hit Loop Flip"),
        ("Defensive", "Push Block Backspin"),
    )
    for hand in ("Forehand", "Backhand")
    for technique in techniques.split()
]


@dataclass(frozen=True)
class Action:
    """Frames count from 0, and `end` is the first frame after it, as the official scorer has it."""

    begin: int
    end: int
    move: str
    span: Span


def task_folder(root: Path, task: str = CLASSIFICATION) -> Path | None:
    """Find the task's folder.

    `root` may be it, the `data` folder above it, or the one above that.
    """
    candidates = (root / task, root / "data" / task, root.resolve())
    found = next((c for c in candidates if c.name == task and c.is_dir()), None)
    return root if found is candidates[-1] else found


def year_of(task: Path) -> Literal[2021, 2022]:
    """Tell the edition: 2021 labels strokes in XML files, and 2022 has them cut out as clips."""
    return 2021 if any(xml_files(folder) for folder, _ in split_folders(task)) else 2022


def xml_files(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() == ".xml"]


def read_mediaeval(task: Path) -> list[Sample]:
    """Read the labelled strokes. A test set's count only if their labels have been filled in."""
    samples = list(_read_actions(task) if year_of(task) == 2021 else _read_2022(task))
    return [sample for sample in samples if name_key(sample.label) != PLACEHOLDER]


def _read_actions(task: Path) -> Iterator[Sample]:
    """Read the XML files of 2021's classification task, or of either year's detection task."""
    for folder, split in split_folders(task):
        for path in xml_files(folder):
            if all(name_key(e.get("move", "")) == PLACEHOLDER for e in read_xml(path)):
                continue  # unlabelled, so its video need not be here
            for action in read_actions(path):
                if not action.move and task.resolve().name != DETECTION:
                    raise DataError(f"{path}: the action at frame {action.begin} has no move")
                span, label = action.span, action.move or ANY_STROKE
                yield Sample(Path(span.path), label, split, None, span.start_s, span.end_s)


def _read_2022(task: Path) -> Iterator[Sample]:
    for folder, split in split_folders(task):
        if any(map(Path.is_dir, entries(folder))):
            yield from read_classes(folder, split)
        elif split == "test":
            yield from (Sample(path, label, "test") for path, label in listed_clips(task))


def listed_clips(task: Path) -> list[tuple[Path, str]]:
    """Return 2022's test clips in the order of test.xml, each with the class that it states."""
    index, folder = task / "test.xml", task / "test"
    if not index.exists():
        return [(path, PLACEHOLDER) for path in entries(folder) if path.suffix.lower() == ".mp4"]
    clips = []
    for number, element in enumerate(read_xml(index), start=1):
        name = element.get("name", "").strip()
        if not name or Path(name).name != name:
            raise DataError(f"{index}: entry {number} needs the name of a file in {folder}")
        clips.append((folder / name, element.get("class", "").strip() or PLACEHOLDER))
    return clips


def video_of(path: Path) -> Path:
    """Find an XML file's video, which is beside it in 2022 and in the `videos` folder in 2021."""
    above = path.resolve().parents[2:3]
    places = [path.with_suffix(".mp4"), *(f / "videos" / f"{path.stem}.mp4" for f in above)]
    if not (found := next(filter(Path.exists, places), None)):
        raise DataError(f"{path}: its video {places[-1]} is missing")
    return found


def read_actions(path: Path) -> list[Action]:
    elements, video = list(read_xml(path)), video_of(path)
    if not elements:
        return []
    with open_video(video) as opened:
        times = opened.frame_times()
    actions = []
    for number, element in enumerate(elements, start=1):
        texts = [element.get(key, "").strip() for key in ("begin", "end")]
        if not all(text.isdecimal() and len(text) < 12 for text in texts):
            raise DataError(f"{path}: action {number} needs whole frame numbers in begin and end")
        begin, end = map(int, texts)
        if not begin < end < len(times):
            problem = f"frames {begin} to {end} are not a span within the {len(times) - 1}"
            raise DataError(f"{path}: action {number}: {problem} of {video}")
        span = Span(video, max(times[begin], 0), times[end])
        actions.append(Action(begin, end, element.get("move", "").strip(), span))
    return actions
