"""`timeline`: a stitched channel, an hour of 720p, and strokes between idle stretches."""

import csv
import random
import sys
from pathlib import Path

import numpy as np
from common import main, python, show, sportlens
from PIL import Image

from sportlens.media.video import open_video

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from rig import ffmpeg
from synthetic_clips import write_clip

PEER_S = 60
# The seconds that the peer takes for PEER_S seconds of video, with its weights already loaded.
PEER = """
import sys, time, av
from transformers import pipeline
from sportlens.core.options import DEFAULT_BACKBONE
classify = pipeline("image-classification", model=DEFAULT_BACKBONE, device="cpu")
begin, video, count = time.perf_counter(), av.open(sys.argv[1]), int(sys.argv[2])
video.streams.video[0].thread_type = "AUTO"
frames = zip(range(25 * count), video.decode(video=0))
classify([frame.to_image() for number, frame in frames if number % 25 == 0], batch_size=8)
print(time.perf_counter() - begin)
"""
RATE = 25


def channel_truth(data: Path) -> list[tuple[float, float, str | None]]:
    with (data / "video/channel.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    return [(float(a), float(b), label.replace("_", " ") or None) for a, b, label in rows]


def right_s(rows: list[dict], start_s: float, end_s: float, label: str | None) -> float:
    own = (row for row in rows if row["label"] == label)
    return sum(max(min(row["end_s"], end_s) - max(row["start_s"], start_s), 0) for row in own)


def channel(data: Path, work: Path) -> None:
    rows, truth = sportlens("timeline", data / "video/channel.mp4").rows, channel_truth(data)
    share = sum(right_s(rows, *each) for each in truth) / truth[-1][1]
    error_s = max(min(abs(row["start_s"] - each[0]) for row in rows) for each in truth)
    figure = f"{share:.1%} right; boundaries within {error_s:.2f} s; {len(rows) - len(truth)} extra"
    show("channel.mp4, no training", figure)


def hour_of_video(data: Path, work: Path) -> tuple[Path, Path]:
    """The channel once and 25 times over, with a key frame every 2 s, as broadcasts have."""
    once, whole = work / "once.mp4", work / "hour.mp4"
    coding = "-vf scale=1280:720 -an -preset superfast -g 50 -sc_threshold 0 -b:v 2500k".split()
    if not whole.exists():
        ffmpeg("-i", data / "video/channel.mp4", *coding, once)
        ffmpeg("-stream_loop", 24, "-i", once, "-c", "copy", whole)
    return once, whole


def hour(data: Path, work: Path) -> None:
    (once, whole), truth = hour_of_video(data, work), channel_truth(data)
    short, long = (sportlens("timeline", path, "--device=cpu") for path in (once, whole))
    length_s = truth[-1][1]
    peer_s = python("-c", PEER, whole, PEER_S).rows[0] * 25 * length_s / PEER_S
    segments = [(a + n * length_s, b + n * length_s, x) for n in range(25) for a, b, x in truth]
    wanted = [each for each in segments if each[1] - each[0] >= 5]
    found = sum(right_s(long.rows, *each) >= (each[1] - each[0]) / 2 for each in wanted)
    figure = f"{long.seconds:.0f} s beside {peer_s:.0f} s: {peer_s / long.seconds:.1f} times"
    show("An hour of 720p", f"{figure}; {found} of {len(wanted)} found")
    show("Peak memory: 143 s, an hour", f"{short.peak_gb:.2f} GB, {long.peak_gb:.2f} GB")


def short_segments(data: Path, work: Path) -> None:
    """Five seconds of one sport lie within another, at every phase of the key frames."""
    truth, once = [each for each in channel_truth(data) if each[2]], hour_of_video(data, work)[0]
    rng, frames, wanted = random.Random(0), [], []
    with open_video(once, 480) as video:
        for number in range(24):
            start_s, end_s, label = truth[number % len(truth)]
            length_s = 5 if number % 2 else rng.uniform(7, 9)
            first_s, before = rng.uniform(start_s, end_s - length_s), len(frames) / 5
            frames += [
                f.image for f in video.frames_at(np.arange(first_s, first_s + length_s - 1e-6, 0.2))
            ]
            wanted += [(before, len(frames) / 5, label)] * (number % 2)
    write_clip(work / "long-keys.mp4", frames, 5)
    ffmpeg("-i", work / "long-keys.mp4", "-g", 10, "-sc_threshold", 0, work / "short.mp4")
    rows = sportlens("timeline", work / "short.mp4").rows
    show(
        "Segments of 5 s found",
        f"{sum(right_s(rows, *each) >= 2.5 for each in wanted)} of {len(wanted)}",
    )


def restarts(data: Path, work: Path) -> None:
    """The same hour as a broadcast recording: whole, and with its clock restarting 100 times."""
    whole, joined = work / "hour.ts", work / "restarts.ts"
    if not joined.exists():
        ffmpeg("-i", hour_of_video(data, work)[1], "-c", "copy", whole)
        split = "-c copy -f segment -segment_time 35.4 -reset_timestamps 1".split()
        ffmpeg("-i", whole, *split, work / "part-%03d.ts")
        with joined.open("wb") as file:
            for part in sorted(work.glob("part-*.ts")):
                file.write(part.read_bytes())
                part.unlink()
    for path in (whole, joined):
        result = sportlens("timeline", path, "--device=cpu")
        found = f"{len(result.rows)} segments in {result.rows[-1]['end_s']:.0f} s"
        show(f"An hour of 720p, as {path.name}", f"{result.seconds:.0f} s; {found}")


def stitch(clips: list[Path], target: Path, rng: random.Random) -> list[list[object]]:
    """The clips hold no idle play. So a stroke's first frames, swaying slowly, stand in for it."""
    frames: list[Image.Image] = []
    rows: list[list[object]] = []
    for path in clips:
        with open_video(path) as video:
            times = np.arange(0, video.duration_s, 1 / RATE).tolist()
            stroke = [frame.image.resize((640, 360)) for frame in video.frames_at(times)]
        places = 1.5 + 1.5 * np.cos(np.arange(rng.randrange(RATE, 3 * RATE)) / 5)[::-1]
        frames += [Image.blend(*stroke[int(p) : int(p) + 2], p % 1) for p in (3 - places).tolist()]
        rows.append([target.name, path.parent.name, len(frames) / RATE])
        frames += stroke
        rows[-1].append(len(frames) / RATE)
    write_clip(target, frames, RATE)
    return rows


def strokes(data: Path, work: Path) -> None:
    """Trained on stitched videos of three of the fixed folds, and scored on one of another."""
    with (data / "clips/table-tennis-folds.csv").open() as file:
        listed = list(csv.DictReader(file))
    rng, folder = random.Random(0), work / "stitched"
    folder.mkdir(exist_ok=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerow(["path", "label", "start_s", "end_s", "split"])
        for fold in "0123":
            clips = [data / "clips/table-tennis" / r["path"] for r in listed if r["fold"] == fold]
            rng.shuffle(clips)
            for row in stitch(clips, folder / f"{fold}.mp4", rng):
                csv.writer(file).writerow([*row, "test" if fold == "0" else "train"])
    sportlens("train", folder / "labels.csv", "-o", folder / "model", "--overwrite")
    [row] = sportlens("evaluate", folder / "model", folder / "labels.csv", "--timeline").rows
    figure = ", ".join(f"{key} {value:.3g}" for key, value in row.items())
    show("Strokes in a stitched video", figure)


if __name__ == "__main__":
    main(__doc__, {f.__name__: f for f in (channel, hour, short_segments, restarts, strokes)})
