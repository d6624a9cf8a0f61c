"""What the benchmarks of moments share: tables of tags, and videos made from the data."""

import csv
import subprocess
from collections.abc import Iterable
from pathlib import Path

from sportlens.media.video import open_video

HALLS = (["hall-8"], ["hall-2", "hall-4"], ["hall-5", "hall-7"])


def rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(newline="") as file:
        return [{**row, "path": str(table.parent / row["path"])} for row in csv.DictReader(file)]


def sheet(path: Path, rows: list[dict[str, str]]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def pooled_f1(scores: list) -> float:
    found = sum(each.found for each in scores)
    return 2 * found / (2 * found + sum(each.missed + each.false for each in scores))


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def length_s(path: Path) -> float:
    with open_video(path) as video:
        return video.duration_s


def joined(path: Path, parts: Iterable[Path]) -> Path:
    """Join videos that have the same codec settings, without encoding them again."""
    listed = path.with_suffix(".txt")
    listed.write_text("".join(f"file '{part}'\n" for part in parts))
    ffmpeg("-f", "concat", "-safe", 0, "-i", listed, "-an", "-c", "copy", path)
    return path


def filtered(video: Path | str, name: str, picture: str, work: Path) -> Path:
    """Give a copy with no sound, through an FFmpeg filter."""
    if not (copy := work / f"{name}-{Path(video).name}").exists():
        ffmpeg("-i", video, "-vf", picture, "-an", "-preset", "ultrafast", "-crf", 18, copy)
    return copy
