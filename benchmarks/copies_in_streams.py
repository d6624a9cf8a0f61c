"""A part of copies.py: short copies within streams of other play, at the default interval.

The monitor's own matching code gets the screenshots, so the streams need not play in real time.
"""

import math
import random
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from common import show
from rig import ffmpeg

from sportlens.copies.references import index_video
from sportlens.core.parallel import map_threads
from sportlens.media.images import to_jpeg
from sportlens.media.video import open_video
from sportlens.monitor.live_copies import CopyFinder
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream
from sportlens.store.records import Store, StoredEvent

BEFORE_S, COPY_S, AFTER_S = 44, 36, 10
INTERVAL_S = Plan().interval
KEY_FRAME_S = 2  # A screenshot waits for up to this long, for a key frame.
PHASES = 5
CODING = "-an -c:v libx264 -preset ultrafast -pix_fmt yuv420p -crf 30 -g 50".split()


@dataclass(frozen=True)
class Stitched:
    path: Path
    edit: str
    reference: Path
    offset_s: float | None
    """A moment's time in the reference minus its time here. It is None if there is no copy."""


def stitched_streams(
    reference: Path, other: Path, edits: dict[str, Callable[[random.Random], str]], count: int
) -> list[Stitched]:
    """Make `count` streams with a copy, and as many with none. Half have only the middle edited."""
    rng, streams, jobs = random.Random(reference.name), [], []
    names = rng.sample(list(edits), len(edits))
    for number in range(2 * count):
        name, has_copy = names[number % count % len(names)], number < count
        edit = edits[name](rng)
        around = edit if number % 2 else "null"
        parts = [
            (source, round(rng.uniform(0, _length_s(source) - seconds), 2), seconds, filters)
            for source, seconds, filters in (
                (other, BEFORE_S, around),
                (reference if has_copy else other, COPY_S, edit),
                (other, AFTER_S, around),
            )
        ]
        path = reference.with_name(f"stream-{reference.stem}-{number}.mp4")
        offset_s = parts[1][1] - BEFORE_S if has_copy else None
        streams.append(Stitched(path, name, reference, offset_s))
        jobs.append((path, parts))
    map_threads(lambda job: job[0].exists() or _join(*job), jobs)
    return streams


def _length_s(path: Path) -> float:
    with open_video(path) as video:
        return video.duration_s


def _join(path: Path, parts: list[tuple[Path, float, int, str]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for index, (source, start_s, seconds, filters) in enumerate(parts):
            graph = f"{filters},scale=640:360,setsar=1,fps=25,tpad=stop=10:stop_mode=clone"
            cut = ("-ss", start_s, "-t", seconds, "-i", source, "-filter_complex", graph)
            ffmpeg(*cut, "-frames:v", 25 * seconds, *CODING, f"{folder}/{index}.mp4")
        listed = Path(folder, "parts.txt")
        listed.write_text("".join(f"file {index}.mp4\n" for index in range(len(parts))))
        ffmpeg("-f", "concat", "-i", listed, "-c", "copy", path)


def screenshots(stream: Stitched) -> list[list[Screenshot]]:
    """Give what the monitor would see of a stream, at each of several phases."""
    phases: list[list[Screenshot]] = [[] for _ in range(PHASES)]
    rng, moments = random.Random(stream.path.name), []
    with open_video(stream.path) as video:
        for phase in range(PHASES):
            first_s, last_s = rng.uniform(0, INTERVAL_S), video.duration_s - KEY_FRAME_S
            due = np.arange(first_s, last_s, INTERVAL_S).tolist()
            moments += [(due_s + rng.uniform(0, KEY_FRAME_S), phase) for due_s in due]
        for time_s, phase in sorted(moments):
            frame, name = video.frame_at(time_s), f"{stream.path.name} {phase}"
            shot = Screenshot(
                name, frame.time_s, frame.time_s, to_jpeg(frame.image), None, "", 0, 0
            )
            phases[phase].append(shot)
    return phases


def matches_in(store: Store, shots: list[Screenshot]) -> list[StoredEvent]:
    plan = Plan(streams=[Stream(url="x", name=shots[0].stream)])
    finder = CopyFinder(store, recorder := Recorder(store, plan), plan)
    for shot in shots:
        finder.record([shot])
        recorder.writer.flush()
    return store.events(stream=shots[0].stream, kind="match")


def is_right(stream: Stitched, event: StoredEvent) -> bool:
    """Tell whether the match has the right reference and offset."""
    offset_s = event["reference_start_s"] - datetime.fromisoformat(event["start"]).timestamp()
    is_near = abs(offset_s - (math.inf if stream.offset_s is None else stream.offset_s)) <= 1
    return is_near and event["reference"] == str(stream.reference)


def wrong_pairs(event: StoredEvent) -> int:
    times = (datetime.fromisoformat(pair["stream"]["time"]).timestamp() for pair in event["pairs"])
    return sum(not BEFORE_S <= time_s < BEFORE_S + COPY_S for time_s in times)


def count_matches(streams: list[Stitched]) -> None:
    found, missed, false, pairs = Counter[int](), Counter[str](), 0, 0
    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
        for reference in {stream.reference for stream in streams}:
            index_video(store, reference)
        for stream in streams:
            for phase, shots in enumerate(screenshots(stream)):
                events = matches_in(store, shots)
                right = [event for event in events if is_right(stream, event)]
                found[phase] += bool(right)
                missed[stream.edit] += stream.offset_s is not None and not right
                false += len(events) - len(right)
                pairs += sum(map(wrong_pairs, right))
    copies = sum(stream.offset_s is not None for stream in streams)
    counts = ", ".join(str(found[phase]) for phase in range(PHASES))
    show(f"{COPY_S} s copies found, at {PHASES} phases", f"{counts} of {copies}")
    show("Not found", str(dict(+missed)))
    show(f"False matches in {PHASES * len(streams)} streams; wrong pairs", f"{false}; {pairs}")
