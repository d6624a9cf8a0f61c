"""Measures how well hits are found in the badminton rallies, and how fast."""

import csv
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from common import Measured, evaluate, main, show, sportlens

from sportlens.media.video import open_video

FOLDS = (["hall-8"], ["hall-2", "hall-4"], ["hall-5", "hall-7"])
FEW_HITS = 36
OTHER_TELEVISION_S = 20  # of each video


def hits(data: Path) -> list[dict[str, str]]:
    with (data / "badminton/hits.csv").open(newline="") as file:
        return [
            {**row, "path": str(data / "badminton" / row["path"])} for row in csv.DictReader(file)
        ]


def sheet(path: Path, rows: list[dict[str, str]]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def train(model: Path, rows: list[dict[str, str]]) -> Measured:
    labels = sheet(model.with_suffix(".csv"), rows)
    return sportlens("train", labels, "--tag", "stroke", "-o", model, "--overwrite")


def whole_model(data: Path, work: Path) -> Path:
    if not (work / "strokes").exists():
        train(work / "strokes", hits(data))
    return work / "strokes"


def over_folds(data: Path, work: Path, most_hits: int | None) -> str:
    """Train without each fold of halls, and pool what is found in them."""
    scores: list[dict[str, Any]] = []
    for halls in FOLDS:
        rows = [row for row in hits(data) if row["group"] not in halls]
        if most_hits:  # The rally in which the count is reached is tagged to its end.
            rallies = {row["path"] for row in rows[:most_hits]}
            rows = [row for row in rows if row["path"] in rallies]
        train(work / "fold", rows)
        held_out = sheet(work / "held-out.csv", [r for r in hits(data) if r["group"] in halls])
        row = evaluate(work / "fold", held_out)
        scores.append({**row, "hand": row["accuracy"]["value"], "hits": len(rows)})
    found, slips = sum(s["found"] for s in scores), sum(s["missed"] + s["false"] for s in scores)
    hand = sum(s["hand"] * s["found"] for s in scores) / found
    stroke = sum(s["tags"]["stroke"] * s["found"] for s in scores) / found
    each = ", ".join(f"{s['f1']:.2f} from {s['hits']} hits" for s in scores)
    return (
        f"F1 {2 * found / (2 * found + slips):.3f} ({each}); hand {hand:.1%}; stroke {stroke:.1%}"
    )


def accuracy(data: Path, work: Path) -> None:
    show("Halls held out", over_folds(data, work, None))


def few(data: Path, work: Path) -> None:
    show(f"The same from about {FEW_HITS} hits", over_folds(data, work, FEW_HITS))


def again(data: Path, work: Path) -> None:
    """The ten new tags are those of one rally, whose tracks a timeline has already cached."""
    rows = hits(data)
    new = next(row["path"] for row in rows if sum(r["path"] == row["path"] for r in rows) == 10)
    train(work / "again", [row for row in rows if row["path"] != new])
    sportlens("timeline", new, "-m", work / "again")
    show("Learning again after ten more tags", f"{train(work / 'again', rows).seconds:.1f} s")


def length_s(path: Path) -> float:
    with open_video(path) as video:
        return video.duration_s


def joined(path: Path, parts: Iterable[Path]) -> Path:
    """Join videos that have the same codec settings, without encoding them again."""
    listed = path.with_suffix(".txt")
    listed.write_text("".join(f"file '{part}'\n" for part in parts))
    ffmpeg("-f", "concat", "-safe", 0, "-i", listed, "-an", "-c", "copy", path)
    return path


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def cold_timeline(video: Path, model: Path, work: Path) -> Measured:
    """Nothing at all is cached, so the networks' graphs are built too."""
    with TemporaryDirectory() as empty:
        os.environ["SPORTLENS_CACHE"] = empty
        measured = sportlens("timeline", video, "-m", model)
    os.environ["SPORTLENS_CACHE"] = str(work / "cache")
    return measured


def speed(data: Path, work: Path) -> None:
    video = joined(work / "rallies.mp4", sorted(data.glob("badminton/*.mp4")))
    measured = cold_timeline(video, whole_model(data, work), work)
    figure = f"{length_s(video) / measured.seconds:.1f} times real time; {measured.peak_gb:.2f} GB"
    show(f"Spotting in {length_s(video):.0f} s of 720p, cold cache", figure)


def television(data: Path, work: Path) -> None:
    """Rallies take turns with the videos of other television, in one file."""
    others, rallies = sorted(data.glob("channels/no sport/*")), sorted(data.glob("badminton/*.mp4"))
    sources = [each for pair in zip(others, rallies, strict=False) for each in pair]
    parts = [work / f"part-{number}.mp4" for number in range(len(sources))]
    fit = "scale=1280:720:force_original_aspect_ratio=decrease,pad=1280:720:-1:-1,setsar=1,fps=30"
    for source, part in zip(sources, parts, strict=True):
        if not part.exists():
            form = ["-vf", fit, "-pix_fmt", "yuv420p", "-an", "-preset", "ultrafast"]
            ffmpeg("-i", source, "-t", OTHER_TELEVISION_S, *form, part)
    rows = sportlens(
        "timeline", joined(work / "mixed.mp4", parts), "-m", whole_model(data, work)
    ).rows
    start_s, other_s, false = 0.0, 0.0, 0
    for source, part in zip(sources, parts, strict=True):
        end_s = start_s + length_s(part)
        if source in others:
            other_s += end_s - start_s
            false += sum(start_s <= row["time_s"] < end_s for row in rows)
        start_s = end_s
    show(
        "False hits in other television",
        f"{false} in {other_s:.0f} s; {len(rows) - false} hits in the rallies",
    )


def hour(data: Path, work: Path) -> None:
    rallies = sorted(data.glob("badminton/*.mp4"))
    video = joined(work / "hour.mp4", rallies * round(3600 / sum(map(length_s, rallies))))
    measured = cold_timeline(video, whole_model(data, work), work)
    show(
        f"{length_s(video):.0f} s of rallies",
        f"{measured.seconds:.0f} s; {measured.peak_gb:.2f} GB",
    )


if __name__ == "__main__":
    parts = (accuracy, few, again, speed, television, hour)
    main(__doc__, {part.__name__: part for part in parts}, "video")
