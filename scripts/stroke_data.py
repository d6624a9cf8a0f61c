"""The examples that the built-in model of strokes learns from, out of the benchmarks' data.

docs/benchmarks.md credits the sources. Golf and the channels are never among them, and neither is
the test split of the tennis clips.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sportlens.athletes.record import Record
from sportlens.data.samples import PLAYER, Sample
from sportlens.jobs.athletes import Following, follow
from sportlens.spotting.built_in import BACKHAND, FOREHAND, HIT, SERVE

TIMED = {  # Each set's sport, and how often its videos are trained on.
    "badminton": ("badminton", 1.0),
    "strokes/table-tennis-side": ("table tennis", 1.0),
    "strokes/table-tennis-end": ("table tennis", 1.0),
    "strokes/tennis": ("tennis", 2.0),
    "strokes/drills": ("table tennis", 1.0),
    "strokes/court-level": ("tennis", 2.0),
    "strokes/doubles": ("badminton", 1.5),
}
CLIP_WEIGHT, IDLE_WEIGHT, OTHER_WEIGHT = 0.7, 1.5, 0.5


@dataclass(frozen=True)
class Example:
    path: Path
    kind: str
    """The name of its set's folder."""
    sport: str
    group: str
    """Its match, where that is known."""
    weight: float
    hits: tuple[Sample, ...] = ()
    untimed: str | None = None
    """A clip has one stroke of this class, at a time that is not known."""
    side: str | None = None
    """The side of the picture on which that stroke is played, if it is known."""
    is_left_handed: bool | None = None


def examples(data: Path) -> dict[Example, Record]:
    """Follow the athletes in every example. `data` holds the folders video/ and clips/."""
    every = [*_timed(data / "video"), *_clips(data / "clips"), *_without_strokes(data)]
    videos = follow([each.path for each in every], Following())
    return {each: video.whole() for each, video in zip(every, videos, strict=True)}


def _timed(folder: Path) -> Iterator[Example]:
    for name, (sport, weight) in TIMED.items():
        with (folder / name / "hits.csv").open(newline="") as file:
            rows = list(csv.DictReader(file))
        for video in dict.fromkeys(row["path"] for row in rows):
            own, path = [row for row in rows if row["path"] == video], folder / name / video
            hits = tuple(
                Sample(
                    path,
                    _class(f"{row.get('stroke', '')} {row['label']}"),
                    time_s=float(row["time"]),
                    tags={PLAYER: row[PLAYER]} if PLAYER in row else {},
                )
                for row in own
            )
            yield Example(path, Path(name).name, sport, own[0].get("group", video), weight, hits)


def _clips(folder: Path) -> Iterator[Example]:
    for path in sorted(folder.glob("tennis/train/*/*.mp4")):
        yield Example(path, "clips", "tennis", "", CLIP_WEIGHT, untimed=_class(path.parent.name))
    for path in sorted(folder.glob("table-tennis/*/*.mp4")):
        side, hand, name = path.parent.name.split()
        yield Example(
            path, "clips", "table tennis", "", CLIP_WEIGHT, (), name, side, hand == "lefty"
        )


def _without_strokes(data: Path) -> Iterator[Example]:
    for path in sorted(data.glob("video/strokes/idle/*.mp4")):
        source = path.stem.split("-close")[0].split("-before")[0]
        sport = next(s for s in ("badminton", "table-tennis", "tennis") if source.startswith(s))
        yield Example(path, "idle", sport.replace("-", " "), source, IDLE_WEIGHT)
    for path in sorted(data.glob("clips/hockey-lt/train/*/*")):
        yield Example(path, "other", "", "", OTHER_WEIGHT)


def _class(words: str) -> str:
    named = (name for name in (SERVE, BACKHAND, FOREHAND) if name in words)
    return next(named, FOREHAND if "smash" in words else HIT)
