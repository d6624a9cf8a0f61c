"""`identify`: the given copies, a larger set of edited ones, a live copy, and a large index.

The thresholds were set on the parts `tuning` and `streams-tuning`, whose footage no other uses.
"""

import csv
import random
import shutil
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import mean, median

import numpy as np
from common import main, python, show, sportlens
from scipy.fft import dctn

from sportlens.core.parallel import map_threads
from sportlens.media.video import open_video

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from copies_in_streams import Stitched, count_matches, stitched_streams
from rig import Server, Watch, ffmpeg, stream_file

QUERY_S = 8
LOGO = "drawbox=20:20:150:50:red:fill,drawbox=0:320:640:40:blue@0.8:fill"
EDITS = {
    "re-encoded": lambda c: "null",
    "scaled": lambda c: f"scale={c.choice([160, 256, 320])}:-2",
    "cropped": lambda c: "crop=iw*{}:ih*{}:(iw-ow)*{}:(ih-oh)*{}".format(
        *(c.uniform(0.72, 0.95) for _ in "xy"), c.random(), c.random()
    ),
    "mirrored": lambda c: "hflip",
    "border": lambda c: f"scale=480:270,pad=640:360:{c.randrange(160)}:{c.randrange(90)}:gray",
    "inset": lambda c: (
        f"scale=352:198[a];testsrc2=640x360:25[b];[b][a]overlay={c.randrange(280)}:40:shortest=1"
    ),
    "logo": lambda c: LOGO,
    "colour": lambda c: (
        f"eq={c.uniform(0.7, 1.3)}:{c.uniform(-0.15, 0.15)}:1.6,hue={c.randrange(40)}"
    ),
    "frame rate": lambda c: f"fps={c.choice([10, 12, 15, 30])}",
    "rotated": lambda c: f"rotate={c.uniform(-0.07, 0.07)}",
    "several": lambda c: f"hflip,crop=iw*0.85:ih*0.85,scale=640:360,{LOGO},eq=0.85:0.08,fps=15",
}
PADDINGS = {
    "portrait": lambda c: "scale=360:-2,pad=360:640:0:(oh-ih)/2",
    "portrait, off centre": lambda c: f"scale=360:-2,pad=360:780:0:{c.randrange(500)}:white",
    "portrait, blurred": lambda c: (
        "split[a][b];[a]scale=36:64,boxblur=3,scale=360:640[c];[b]scale=360:-2[d];"
        "[c][d]overlay=0:(H-h)/2,setsar=1"
    ),
    "square": lambda c: "scale=360:-2,pad=360:360:0:(oh-ih)/2",
    "pillar-boxed": lambda c: f"scale=480:-2,pad={c.choice([640, 960, 1440])}:270:(ow-iw)/2:0",
    "padded twice": lambda c: "scale=202:-2,pad=640:360:(ow-iw)/2:(oh-ih)/2",
}
CODING = "-an -c:v libx264 -preset ultrafast -pix_fmt yuv420p".split()


def given(data: Path, work: Path) -> None:
    folder = data / "video/copies"
    queries = sorted(folder.glob("q*.mp4"))
    rows = sportlens("identify", *queries, "--reference", folder / "reference.mp4").rows
    with (folder / "truth.csv").open() as file:
        truth = {row["query"]: row["offset_s"] for row in csv.DictReader(file)}
    errors = [abs(r["offset_s"] - float(truth[Path(r["path"]).name] or "inf")) for r in rows]
    found = len({row["path"] for row in rows})
    show("video/copies", f"{found} of 12 matched; offsets within {max(errors):.2f} s")


def stitch(clips: list[Path], target: Path) -> float:
    if not target.exists():
        parts = [target.with_suffix(f".{index}.ts") for index in range(len(clips))]
        options = ("-vf", "scale=640:360,setsar=1,fps=25", *CODING, "-crf", 18)
        map_threads(lambda p: ffmpeg("-i", p[0], *options, p[1]), zip(clips, parts, strict=True))
        (listed := target.with_suffix(".txt")).write_text(
            "".join(f"file {p.name}\n" for p in parts)
        )
        ffmpeg("-f", "concat", "-i", listed, *CODING, "-crf", 18, "-g", 25, target)
    with open_video(target) as video:
        return video.duration_s


def edited(
    work: Path, sports: dict[str, list[Path]], copies: int, others: int, edits: dict = EDITS
) -> None:
    """Half of each sport's clips are stitched into a reference, and half into other play."""
    work.mkdir(exist_ok=True)
    rng, jobs, truth = random.Random(0), [], {}
    for sport, clips in sports.items():
        rng.shuffle(clips)
        for kind, own, count in (("reference", clips[::2], copies), ("other", clips[1::2], others)):
            length_s = stitch(own, source := work / f"{sport}-{kind}.mp4")
            for index in range(count // len(sports)):
                edit, start_s = (
                    list(edits)[index % len(edits)],
                    rng.uniform(0, length_s - QUERY_S),
                )
                path = work / f"q-{sport}-{kind}-{index}.mp4"
                crf = 40 if edit == "re-encoded" else rng.randrange(26, 35)
                filters = edits[edit](rng) + ",crop=trunc(iw/2)*2:trunc(ih/2)*2"
                options = ("-filter_complex", filters, *CODING, "-crf", crf, path)
                jobs.append(("-ss", start_s, "-t", QUERY_S, "-i", source, *options))
                truth[str(path)] = (str(source), start_s, edit) if kind == "reference" else None
    map_threads(lambda job: job[-1].exists() or ffmpeg(*job), jobs)
    references, paths = sorted(work.glob("*-reference.mp4")), list(truth)
    halves = map_threads(
        lambda part: sportlens("identify", *part, "--reference", *references).rows,
        (paths[::2], paths[1::2]),
    )
    own = [(r["path"], r["reference"], r["offset_s"]) for rows in halves for r in rows]
    for name, matches in (("identify", own), ("pHash", hash_matches(paths, references))):
        right = {
            m for m in matches if (t := truth[m[0]]) and t[0] == m[1] and abs(t[1] - m[2]) <= 1
        }
        found, wanted = {m[0] for m in right}, {p: t for p, t in truth.items() if t}
        false = {m[0] for m in matches if not truth[m[0]]}
        not_found = Counter(t[2] for p, t in wanted.items() if p not in found)
        figure = f"{len(found)} of {len(wanted)} found; {len(false)} of {len(truth) - len(wanted)}"
        wrong = sum(bool(truth[m[0]]) and m not in right for m in matches)
        show(name, f"{figure} false; {wrong} wrong offsets; not found: {dict(not_found)}")
        print(name, sorted(false)[:9], sorted(wanted.keys() - found)[:9], file=sys.stderr)


def hashes(path: Path | str, rate: int) -> np.ndarray:
    with open_video(Path(path), 128) as video:
        frames = video.frames_at(np.arange(0, video.duration_s, 1 / rate).tolist())
        small = np.array([f.image.convert("L").resize((32, 32)) for f in frames], float)
    low = dctn(small, axes=(1, 2))[:, :8, :8].reshape(-1, 64)
    return low > np.median(low, axis=1, keepdims=True)


def hash_matches(paths: list[str], references: list[Path]) -> list[tuple[str, str, float]]:
    """The baseline: 64-bit DCT hashes, within 10 bits for 5 seconds in 8 at one offset."""
    indexed, matches = {str(path): hashes(path, 4) for path in references}, []
    for path, own in zip(paths, map_threads(lambda p: hashes(p, 1), paths), strict=True):
        votes = Counter(
            (name, tick - 4 * second)
            for name, theirs in indexed.items()
            for second, tick in np.argwhere((own[:, None] != theirs).sum(axis=2) <= 10)
        )
        matches += [(path, n, tick / 4) for (n, tick), count in votes.most_common(1) if count >= 5]
    return matches


def distinct_clips(folder: Path) -> list[Path]:
    """Less the files that the set itself holds twice, which would be true copies."""
    report = ("--report", folder.name + ".audit.report.html")
    rows = sportlens("audit", folder, "--no-suspects", *report).rows
    Path(report[1]).unlink()
    twice = {path for row in rows if row["kind"] != "imbalance" for path in row["paths"][1:]}
    return [path for path in sorted(folder.rglob("*.mp4")) if str(path) not in twice]


def tuning(data: Path, work: Path) -> None:
    edited(work / "tuning", {"cricket": distinct_clips(data / "clips/cricket")}, 44, 22)


def larger(data: Path, work: Path) -> None:
    sports = {name: distinct_clips(data / "clips" / name) for name in ("hockey-lt", "table-tennis")}
    edited(work / "larger", sports, 200, 300)


def padded(data: Path, work: Path) -> None:
    sports = {name: distinct_clips(data / "clips" / name) for name in ("hockey-lt", "table-tennis")}
    edited(work / "padded", sports, 36, 36, PADDINGS)


def streams_of(work: Path, sports: dict[str, list[Path]], count: int) -> list[Stitched]:
    work.mkdir(exist_ok=True)
    rng, streams = random.Random(0), []
    for sport, clips in sports.items():
        rng.shuffle(clips)
        stitch(clips[::2], reference := work / f"{sport}-reference.mp4")
        stitch(clips[1::2], other := work / f"{sport}-other.mp4")
        streams += stitched_streams(reference, other, EDITS, count // len(sports))
    return streams


def streams_tuning(data: Path, work: Path) -> None:
    sports = {name: distinct_clips(data / "clips" / name) for name in ("cricket", "tennis")}
    sports["badminton"] = sorted((data / "video/badminton").rglob("*.mp4"))
    count_matches(streams_of(work / "streams-tuning", sports, 33))


def streams(data: Path, work: Path) -> None:
    sports = {name: distinct_clips(data / "clips" / name) for name in ("hockey-lt", "table-tennis")}
    count_matches(streams_of(work / "streams", sports, 20))


def live(data: Path, work: Path) -> None:
    source, feed, copy = data / "video/copies/reference.mp4", work / "feed.mp4", work / "copy.mp4"
    ffmpeg("-i", source, *CODING, "-g", 50, feed)
    ffmpeg("-i", source, "-vf", f"hflip,{LOGO}", *CODING, "-g", 50, "-crf", 32, copy)
    shutil.rmtree(work / "live", ignore_errors=True)
    with Server(work) as server:
        urls = {name: server.url(name) for name in ("copy", "feed")}
        with Watch(
            stream_file(urls, work / "live.toml", ["feed"]), "--store", work / "live"
        ) as watch:
            watch.expect("down", "feed")
            server.publish("feed", feed)
            time.sleep(30)
            server.publish("copy", copy)
            begin = time.time()
            event = watch.expect("match", seconds=120)
            seconds = time.time() - begin
    show("A live copy, 30 s late", f"after {seconds:.0f} s, as {event['delay_s']:.1f} s late")


SEARCH = """
import sys; sys.path.insert(0, sys.argv[1])
import copies; copies.search_in(*map(copies.Path, sys.argv[2:]))
"""


def search(data: Path, work: Path) -> None:
    """One real reference among 100 hours of generated grids, which drift and cut as video does."""
    from sportlens.store.database import Database

    folder, rng = work / "hundred", np.random.default_rng(0)
    shutil.rmtree(folder, ignore_errors=True)
    sportlens("references", "--add", data / "video/copies/reference.mp4", "--store", folder)
    strength = 1 / np.hypot(*np.indices((14, 24))).clip(min=1) ** 1.2
    with closing(Database(folder)) as database:
        for hour in range(100):
            shots = rng.normal(size=(720, 1, 14, 24))
            drift = rng.normal(scale=0.2, size=(720, 20, 14, 24)).cumsum(axis=1)
            grids = 128 + 150 * dctn((shots + drift) * strength, 3, axes=(2, 3), norm="ortho")
            row = (f"hour {hour}", str(hour), 3600, grids.clip(0, 255).astype(np.uint8).tobytes())
            database.run("INSERT INTO reference_videos VALUES (NULL, ?, ?, ?, ?)", *row)
    run = python("-c", SEARCH, Path(__file__).parent, data / "video", folder)
    print(run.output, end="")
    show("Peak memory", f"{run.peak_gb:.2f} GB")


def search_in(videos: Path, folder: Path) -> None:
    from sportlens.copies.agreement import QueryFrame
    from sportlens.copies.index import Index
    from sportlens.copies.matcher import Matcher
    from sportlens.copies.references import stored_references
    from sportlens.copies.signatures import grey
    from sportlens.store.database import Database

    begin = time.perf_counter()
    index, seconds, found = Index(stored_references(Database(folder))), [], set()
    show("Loading 100 hours", f"{time.perf_counter() - begin:.0f} s")
    for path in sorted(videos.glob("copies/q*.mp4")):
        matcher = Matcher()
        with open_video(path) as video:
            for number, frame in enumerate(video.frames_at(range(12))):
                begin = time.perf_counter()
                matcher.add(QueryFrame(frame.time_s, grey(frame.image)))
                if matcher.update([index]):
                    found.add(path)
                seconds += [time.perf_counter() - begin] * (number >= 3)
    figure = f"mean {1000 * mean(seconds):.0f} ms, median {1000 * median(seconds):.0f} ms"
    show("A screenshot, with verification", f"{figure}; {len(found)} of 8 copies found")


if __name__ == "__main__":
    parts = (given, tuning, larger, padded, streams_tuning, streams, live, search)
    main(__doc__, {part.__name__.replace("_", "-"): part for part in parts})
