"""Follows the athletes of many videos, in parts that run at once: here, or on a cluster.

Each part is cached as soon as it is done, so a stopped run goes on where it was. The parts lie on a
fixed grid, so the result is the same on any number of cores.
"""

import math
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

from sportlens.athletes.areas import as_shares, checked_area
from sportlens.athletes.following import Part, follow_part
from sportlens.athletes.linking import Linker
from sportlens.athletes.record import TRACKER, Record, joined_records
from sportlens.athletes.steps import RATE
from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.core.errors import UnreadableError, UsageError
from sportlens.core.messages import note
from sportlens.core.options import AreaSource
from sportlens.core.parallel import check_stopped, in_order, map_threads, usual_ahead
from sportlens.core.progress import Advance, progress
from sportlens.core.ray_connection import connect
from sportlens.jobs.spreading import spread_work
from sportlens.jobs.worker_models import WorkerFiles
from sportlens.media.clips import Source, Span, open_clip, source_path
from sportlens.media.digests import sampled_digest
from sportlens.networks.pose import POSE_FILE, find_pose_weights

PART_STEPS = 20 * RATE
SHORTEST_PART = 4 * RATE  # Less at a video's end goes to the part before it.
MOST_PARTS_AT_ONCE = 8  # Each holds four seconds of frames.
MOST_SLOWED = 64


@dataclass(frozen=True)
class Following:
    """How to follow the athletes."""

    area: AreaSource = None
    slowed: float = 1
    """How many times slower than life the video plays."""
    ray: str | None = None
    weights: Path | None = None
    """The pose network. By default it is found or downloaded when it is first needed."""
    margin_s: float = 0
    """So much real time is followed before and after a `Span` too."""
    whole_parts: bool = False
    """Whether a `Span` grows to whole parts, which the cache shares with the whole video."""
    areas: Mapping[Path, AreaSource] = field(default_factory=dict)
    """Each of these videos has an area of its own."""

    def __post_init__(self) -> None:
        checked_area(self.area)
        if not 1 <= self.slowed <= MOST_SLOWED:
            raise UsageError(f"--slowed must be from 1 to {MOST_SLOWED}")


@dataclass(frozen=True)
class Followed:
    """One video, or a span of it. Its `parts` must be read before the next video's."""

    source: Source
    """The whole video."""
    name: str | None
    """Its file, or None for frames in memory."""
    start_s: float
    end_s: float
    slowed: float
    parts: Iterator[Record]
    """It raises `UnreadableError` if the video fails on the way."""

    def whole(self) -> Record:
        return joined_records(list(self.parts))


@dataclass(frozen=True)
class _PartJob:
    part: Part
    keys: Sequence[str] = ()
    """Its own key in the cache, and that of the whole part which it lies in."""


def follow_one(source: Source, following: Following) -> Record:
    with closing(follow([source], following)) as videos:
        if isinstance(video := next(videos), UnreadableError):
            raise video
        return video.whole()


def tagged_records(
    stretches: Mapping[Path, Sequence[tuple[float, float]]], following: Following, notes: list[str]
) -> Iterator[tuple[Path, Record]]:
    """Give each video's record from its first stretch to its last. The unreadable are noted."""
    spans = [Span(path, own[0][0], own[-1][1] or None) for path, own in stretches.items()]
    videos = follow(spans, replace(following, margin_s=2, whole_parts=True))
    for path, video in zip(stretches, videos, strict=True):
        try:
            if isinstance(video, UnreadableError):
                raise video
            yield path, video.whole()
        except UnreadableError as error:
            note(notes, f"Left out, as it is unreadable: {path}: {error.cause}")


def follow(
    sources: Sequence[Source], following: Following
) -> Generator[Followed | UnreadableError]:
    """Yield a `Followed` or an `UnreadableError` for each source, in order."""
    if following.ray is not None:
        connect(following.ray)  # A wrong address is told before any work.
    plans = map_threads(partial(plan, following=following), sources)
    tasks = [task for each in plans if isinstance(each, tuple) for task in each[1]]
    seconds = math.ceil(sum(len(task.part.steps) for task in tasks) / RATE)
    with progress("Seconds of video", seconds) as advance, ExitStack() as stack:
        make = _on_cluster if following.ray and all(task.keys for task in tasks) else _here
        results = stack.enter_context(closing(make(tasks, following, advance)))
        for each in plans:
            if isinstance(each, UnreadableError):
                yield each
                continue
            own = islice(results, len(each[1]))
            yield replace(each[0], parts=_linked(own))
            for _ in own:  # The caller has left some of this video's parts unread.
                pass


def _linked(results: Iterable[Record | UnreadableError]) -> Iterator[Record]:
    linker = Linker()
    for result in results:
        if isinstance(result, UnreadableError):
            raise result
        yield linker.numbered(result)


def plan(source: Source, following: Following) -> tuple[Followed, list[_PartJob]] | UnreadableError:
    """Cut a video or a span into its parts."""
    name, rate = source_path(source), RATE / following.slowed
    try:
        with open_clip(source, 2**16, warn=True, may_overrun=True) as clip:
            size = clip.frame_at(clip.start_s).image.size
            duration_s = clip.video.duration_s if clip.video else clip.end_s
        content = sampled_digest(Path(name)) if name else None
    except UnreadableError as error:
        return error.bare()
    corners = checked_area(following.areas.get(Path(name or ""), following.area))
    area = corners and as_shares(corners, size, name or "the frames")
    count, margin = max(round(duration_s * rate), 1), following.margin_s * RATE
    first, end = math.floor(clip.start_s * rate - margin), math.ceil(clip.end_s * rate + margin)
    first = min(first, count - 1)
    video, tasks = (Path(name) if name else source), []
    for start, stop in pairwise([0, *range(PART_STEPS, count - SHORTEST_PART, PART_STEPS), count]):
        whole = range(start, stop)
        if steps := range(max(first, start), min(end, stop)):
            steps = whole if following.whole_parts else steps
            keys = [
                digest(TRACKER, content, repr((s, rate, area))) for s in (steps, whole) if content
            ]
            tasks.append(_PartJob(Part(video, steps, size, rate, area), keys))
    return Followed(video, name, clip.start_s, clip.end_s, following.slowed, iter(())), tasks


def _cached(task: _PartJob) -> Record | None:
    known, steps = cache_get(task.keys), task.part.steps
    content = next((known[key] for key in reversed(task.keys) if key in known), None)
    return Record.unpacked(content).between(steps.start, steps.stop) if content else None


def _here(
    tasks: list[_PartJob], following: Following, advance: Advance
) -> Generator[Record | UnreadableError]:
    lock, steps_done = threading.Lock(), 0

    def count(steps: int = 1) -> None:
        nonlocal steps_done
        check_stopped()
        with lock:
            before, steps_done = steps_done, steps_done + steps
            advance(steps_done // RATE - before // RATE)

    def work(task: _PartJob) -> Record | UnreadableError:
        if record := _cached(task):
            count(len(task.part.steps))
            return record
        with lock:  # The first use may download it.
            weights = following.weights or find_pose_weights()
        try:
            record = follow_part(weights, task.part, count)
        except UnreadableError as error:
            return error.bare()
        cache_put(dict.fromkeys(task.keys[:1], record.packed()))
        return record

    return in_order(work, tasks, min(usual_ahead(), MOST_PARTS_AT_ONCE))


def _on_cluster(
    tasks: list[_PartJob], following: Following, advance: Advance
) -> Generator[Record | UnreadableError]:
    assert following.ray
    new = [(n, replace(t.part, video=_absolute(t))) for n, t in enumerate(tasks) if not _cached(t)]
    waiting, ready = {number for number, _ in new}, dict[int, bytes | UnreadableError]()
    content = (following.weights or find_pose_weights()).read_bytes()
    weights = WorkerFiles.of({POSE_FILE: content}, connect(following.ray))
    batches = ([each] for each in new)
    done = spread_work(
        following.ray, weights, _on_worker, batches, lambda each: _absolute(tasks[each[0]])
    )
    with closing(done):
        for number, task in enumerate(tasks):
            while number in waiting and number not in ready:
                finished, result = next(done)
                ready[finished] = result
                if isinstance(result, bytes):
                    cache_put({tasks[finished].keys[0]: result})
            advance(len(task.part.steps) // RATE)
            if isinstance(own := ready.pop(number, None), UnreadableError):
                yield UnreadableError(str(source_path(task.part.video)), own.cause)
            else:
                yield (
                    Record.unpacked(own) if own else next(_here([task], following, lambda _: None))
                )


def _absolute(task: _PartJob) -> Path:
    return Path(source_path(task.part.video) or "").absolute()


def _on_worker(folder: Path, batch: list[tuple[int, Part]]) -> tuple[int, bytes | UnreadableError]:
    [(number, part)] = batch
    try:
        return number, follow_part(folder / POSE_FILE, part).packed()
    except UnreadableError as error:
        return number, error.bare()
