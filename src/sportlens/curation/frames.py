"""Builds a set of images from labelled videos, to train on before the target data."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from sportlens.core.cache import digest
from sportlens.core.errors import DataError, UnreadableError, UsageError
from sportlens.core.messages import counted, listed, log
from sportlens.core.names import folder_names, safe_name
from sportlens.core.options import PathLike, Precision, Split, several
from sportlens.core.progress import Advance, progress
from sportlens.core.storage import Piece, ResumableOutput, file_state
from sportlens.data.duplicates import Distinct
from sportlens.data.readers.folders import read_folders
from sportlens.data.readers.sports1m import read_sports1m
from sportlens.data.samples import Sample, class_names, name_key
from sportlens.data.sketches import sketch
from sportlens.media.files import find_media
from sportlens.media.images import is_blank, save_frame, shrink_frame
from sportlens.media.video import Frame, open_video
from sportlens.model.classifier import Classifier, zero_shot
from sportlens.model.zero_shot import checked_labels

LEAST_GAP_S = 0.2
TURN = 32  # the most frames that a video gives before the next has its turn
TRIES = 4  # a video is asked for at most this many times the class's quota


@dataclass
class VideoResult:
    """The number of one video's frames that were kept, and that were dropped for each reason."""

    path: Path
    label: str
    split: Split = "train"
    kept: int = 0
    blank: int = 0
    duplicate: int = 0
    not_sport: int = 0
    error: str | None = None


@dataclass
class _Source:
    result: VideoResult
    folder: Path
    group: str | None
    times_s: Iterator[float] | None = None


def frames(
    videos: PathLike,
    output: PathLike,
    *,
    per_class: int = 2500,
    val_share: float = 0.2,
    labels: Sequence[str] | None = None,
    sports1m: PathLike | Sequence[PathLike] = (),
    sports1m_names: PathLike | None = None,
    keep_non_sport: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
) -> list[VideoResult]:
    """Save frames of labelled videos as `output/split/class/video/time.jpg`.

    Blank frames and near-duplicates are dropped. Each class is kept as soon as it is finished, and
    the same call resumes after a failure. The result has each video's counts.

    Args:
        videos: A folder with a subfolder for each class or, with `sports1m`, any folder of videos.
        output: A new or empty folder for the images.
        per_class: The most frames to keep of each class.
        val_share: The share held out for validation, as whole videos, if there are no splits yet.
        labels: The classes to take. The default is all of them.
        sports1m: Sports-1M's lists, which label videos by the YouTube ids in their names.
        sports1m_names: Sports-1M's `labels.txt`, if it is not beside or above the lists.
        keep_non_sport: Keep the frames in which the built-in model sees no sport.
        device: Where that model runs, such as `auto`, `cpu` or `cuda`.
        precision: `fp32` runs that model in full precision, and `auto` may use int8.

    Example:
        sportlens.frames("videos", "bridge", per_class=500)
    """
    if per_class < 1 or not 0 <= val_share < 1:
        raise UsageError("--per-class must be at least 1, and --val-share from 0 to under 1")
    labels = None if labels is None else checked_labels(labels)
    root, target = Path(videos), Path(output)
    lists = [str(Path(path).resolve()) for path in several(sports1m)]
    settings = (root.resolve(), per_class, val_share, labels, lists, keep_non_sport, precision)
    image_set = ResumableOutput(target, digest("frames", repr(settings)))
    image_set.check_folder()
    if sports1m:
        names = Path(sports1m_names) if sports1m_names else None
        samples = read_sports1m(find_media(root), [Path(path) for path in several(sports1m)], names)
    else:
        samples = read_folders(root, "videos")
    classes = _by_class(root, samples, labels)

    folders = folder_names(classes)
    keys = {label: _class_key(root, members) for label, members in classes.items()}
    with image_set, progress("Taking frames", per_class * len(classes)) as advance:
        judge = None if keep_non_sport else zero_shot(device=device, precision=precision)
        image_set.remove(lambda piece: piece.key not in keys.values())
        done = {
            label: [
                VideoResult(s.path, **row) for s, row in zip(classes[label], p.note, strict=True)
            ]
            for label, key in keys.items()
            if (p := image_set.finished(key))
        }
        group_splits: dict[str | Path, Split] = {
            sample.group or sample.path: result.split
            for label, results in done.items()
            for sample, result in zip(classes[label], results, strict=True)
            if result.kept
        }
        if done:
            _report_finished_classes(done, advance, per_class)
        for label in (label for label in classes if label not in done):
            with image_set.writing(piece := Piece(keys[label])) as draft:
                sources = [
                    _Source(
                        VideoResult(s.path, label, s.split), draft / _folder_name(s, root), s.group
                    )
                    for s in classes[label]
                ]
                _take_frames(sources, per_class, judge, advance)
                if all(sample.split == "train" for sample in samples):
                    _hold_out(sources, val_share, group_splits)
                _arrange(sources, draft, folders[label])
                done[label] = [source.result for source in sources]
                piece.note = [_without_path(result) for result in done[label]]
        results = [result for label in classes for result in done[label]]
        if not any(result.kept for result in results):
            raise DataError(f"{root}: no frame was kept. {_reasons(results)}")
        image_set.finish()
    return results


def _class_key(root: Path, members: list[Sample]) -> str:
    """Digest a class's videos, so that a finished class is redone if they have changed."""
    return digest(*(f"{s.label} {s.path.relative_to(root)} {file_state(s.path)}" for s in members))


def _without_path(result: VideoResult) -> dict[str, object]:
    return {name: value for name, value in asdict(result).items() if name != "path"}


def _report_finished_classes(
    done: dict[str, list[VideoResult]], advance: Advance, quota: int
) -> None:
    log.info("%s: done before, and not again", counted(len(done), "class"))
    advance(-quota * len(done))
    for result in (result for results in done.values() for result in results if result.error):
        log.warning("Unreadable: %s: %s", result.path, result.error)


def _arrange(sources: list[_Source], draft: Path, class_folder: str) -> None:
    """Move each video's frames to its split, now that the split is known."""
    for source in (source for source in sources if source.result.kept):
        group = safe_name(source.group) if source.group else ""
        place = draft / source.result.split / class_folder / group
        place.mkdir(parents=True, exist_ok=True)
        source.folder.rename(place / source.folder.name)


def _by_class(
    root: Path, samples: list[Sample], labels: Sequence[str] | None
) -> dict[str, list[Sample]]:
    if labels is not None:
        present = {name_key(sample.label) for sample in samples}
        if absent := [label for label in labels if name_key(label) not in present]:
            known = listed(class_names(sample.label for sample in samples))
            raise DataError(f"{root}: no video of {listed(absent)}. It has {known or 'none'}.")
        wanted = set(map(name_key, labels))
        samples = [sample for sample in samples if name_key(sample.label) in wanted]
    counts = Counter(sample.path for sample in samples)
    if mixed := [path for path, count in counts.items() if count > 1]:
        log.warning(
            "Passed over %s with several labels, such as %s. --labels narrows the classes.",
            *(counted(len(mixed), "video"), mixed[0]),
        )
    members = defaultdict(list)
    for sample in samples:
        if counts[sample.path] == 1:
            members[name_key(sample.label)].append(sample)
    if not members:
        raise DataError(f"{root}: no labelled videos")
    return {group[0].label: group for _, group in sorted(members.items())}


def _folder_name(sample: Sample, root: Path) -> str:
    """Name a video's folder uniquely, since subfolders of one name would count as one group."""
    unique = digest(sample.path.relative_to(root).as_posix())[:8]
    return safe_name(f"{sample.path.stem[:40]}-{unique}")


def spread_times(duration_s: float) -> Iterator[float]:
    """Yield the middle, then the quarters, and so on, so that any first few are evenly spread."""
    places = [0.5]
    while True:
        yield from (place * duration_s for place in places)
        step = 1 / (4 * len(places))
        if step * duration_s < LEAST_GAP_S:
            return
        places = [place + side * step for side in (-1, 1) for place in places]


def _take_frames(
    sources: list[_Source], quota: int, judge: Classifier | None, advance: Advance
) -> None:
    """Take frames from the videos in turn, so that a short one leaves its share to the others."""
    distinct, active, wanted = Distinct(), list(sources), quota
    while active and wanted:
        count = min(max(wanted // len(active), 1), TURN)
        for source in list(active):
            if not wanted:
                break
            candidates = _next_frames(source, count, TRIES * quota)
            if candidates is None:
                active.remove(source)
                continue
            kept = _save_usable(source, candidates, distinct, judge)
            wanted -= kept
            advance(kept)
    advance(-wanted)
    if wanted:
        results = [source.result for source in sources]
        short = f"{quota - wanted} of {counted(quota, 'frame')}"
        log.warning("%s: its videos gave %s. %s", results[0].label, short, _reasons(results))


def _next_frames(source: _Source, count: int, most: int) -> list[Frame] | None:
    """Return the video's next frames, or None when it has no more."""
    try:
        with open_video(source.result.path) as video:
            source.times_s = source.times_s or islice(
                spread_times(video.duration_s), max(most, TURN)
            )
            if not (times_s := list(islice(source.times_s, count))):
                return None
            return [Frame(f.time_s, shrink_frame(f.image)) for f in video.frames_at(times_s)]
    except UnreadableError as error:
        log.warning("Unreadable: %s", error)
        source.result.error = error.cause
        return None


def _save_usable(
    source: _Source,
    candidates: list[Frame],
    distinct: Distinct,
    judge: Classifier | None,
) -> int:
    result, fresh = source.result, []
    for frame in candidates:
        if is_blank(frame.image):
            result.blank += 1
        elif not distinct.add(sketch(frame.image)):
            result.duplicate += 1
        else:
            fresh.append(frame)
    if judge:
        answers = judge.predict([frame.image for frame in fresh])
        sport = [frame for frame, answer in zip(fresh, answers, strict=True) if answer.label]
        result.not_sport += len(fresh) - len(sport)
        fresh = sport
    for frame in fresh:
        source.folder.mkdir(parents=True, exist_ok=True)
        save_frame(frame.image, source.folder / frame.file_name)
    result.kept += len(fresh)
    return len(fresh)


def _hold_out(sources: list[_Source], share: float, splits: dict[str | Path, Split]) -> None:
    """Move whole videos or groups to validation: one if there are two, and then up to `share`.

    `splits` remembers the choices, since a group may have videos in several classes.
    """
    kept: Counter[str | Path] = Counter()
    for source in sources:
        kept[source.group or source.result.path] += source.result.kept
    names = list(+kept)
    for index in np.random.default_rng(0).permutation(len(names)):
        train, val = (sum(kept[n] for n in names if splits.get(n) == s) for s in ("train", "val"))
        nearer = kept[names[index]] < 2 * (share * kept.total() - val)
        splits.setdefault(
            names[index], "val" if share and train and (nearer or not val) else "train"
        )
    for source in sources:
        source.result.split = splits.get(source.group or source.result.path, "train")


def _reasons(results: list[VideoResult]) -> str:
    blank, duplicate, other = np.sum([(r.blank, r.duplicate, r.not_sport) for r in results], axis=0)
    hint = " (--keep-non-sport keeps those)" if other else ""
    return f"Dropped: {blank} blank, {duplicate} near-duplicate, {other} not sport{hint}."
