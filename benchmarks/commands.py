"""Time every command and its Python call, on a small input and on one ten times as large.

Each run is a new process. Its cache holds the prepared network, but no results for its input.
A command's time includes starting Python and importing sportlens; a call's time does not. The last
column leaves fixed costs out, and the table is sorted by it, worst first.
"""

import hashlib
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import httpx2
from common import Measured, main, python

SPORTS = ("basketball", "soccer")
WATCH_S = 3
CALL = """
import glob, sportlens, time
sportlens.{name}
start = time.perf_counter()
{call}
print(time.perf_counter() - start)
"""
HEADER = """
| What | Items | Seconds | Peak GB | ms an item, small | ms an item, large | ms a further item |
|---|---|---|---|---|---|---|"""
ROWS: list[tuple[float, str]] = []


@dataclass(frozen=True)
class Task:
    """A command, and the Python call that does the same. Both run in a folder of their own."""

    items: str
    small: int
    prepare: Callable[[Path, int], object]
    """It takes the data folder and a number of items, and writes the input here."""
    command: str
    call: str
    is_paced: bool = False
    """Whether it runs for a fixed time, so that processor time is measured instead."""


def pictures(data: Path, count: int, folder: str = "in", source: str = "bridge/train") -> None:
    for sport in SPORTS:
        Path(folder, sport).mkdir(parents=True)
        found = sorted((data / "images/five-sports" / source / sport).iterdir())
        for path in found[: count // len(SPORTS)]:
            shutil.copyfile(path, Path(folder, sport, path.name))


def split_pictures(data: Path, count: int) -> None:
    pictures(data, count * 2 // 3, "in/train")
    pictures(data, count // 3, "in/test", "bridge/val")


def clips(data: Path, count: int) -> None:
    Path("in/serve").mkdir(parents=True)
    for path in sorted((data / "clips/tennis/train/serve").iterdir())[:count]:
        shutil.copyfile(path, Path("in/serve", path.name))


def footage(data: Path, seconds: int, source: str = "channel.mp4") -> None:
    cut = ["-i", data / "video" / source, "-t", str(seconds), "-c", "copy", "in.mp4"]
    subprocess.run(["ffmpeg", "-v", "error", *cut], check=True)


def copied_footage(data: Path, seconds: int) -> None:
    footage(data, seconds, "copies/reference.mp4")
    shutil.copyfile(data / "video/copies/reference.mp4", "reference.mp4")


def rallies(data: Path, seconds: int) -> None:
    listed = (f"file '{path}'\n" for path in sorted(data.glob("video/badminton/*.mp4")))
    Path("rallies.txt").write_text("".join(listed))
    joining = f"-v error -f concat -safe 0 -i rallies.txt -t {seconds} -c copy in.mp4"
    subprocess.run(["ffmpeg", *joining.split()], check=True)


def indexed(data: Path, count: int) -> None:
    pictures(data, count)
    python("-m", "sportlens", "index", "in")


def streams(data: Path, count: int) -> None:
    footage(data, 10)
    tables = (f'[[streams]]\nname = "{number}"\nurl = "in.mp4"\n' for number in range(count))
    Path("in.toml").write_text("interval = 2\n" + "".join(tables))


def matches(data: Path, count: int) -> None:
    from sportlens.store.records import OF_MATCH, Store

    jpeg = min((data / "images/five-sports/bridge/train/soccer").iterdir()).read_bytes()
    with closing(Store(Path("sportlens-store"))) as store, store.transaction():
        for _ in range(count):
            number = store.add_screenshot("a", time.time(), jpeg, evidence=OF_MATCH)
            shot = {"screenshot": number, "sha256": hashlib.sha256(jpeg).hexdigest()}
            pairs = 3 * [{"stream": shot, "reference": shot}]
            store.add_event("match", "a", time.time(), False, pairs=pairs)


EACH_FILE = "list(sportlens.predict_files(glob.glob('in/*/*')))"
TASKS = {
    "predict": Task("images", 4, pictures, "predict in", EACH_FILE),
    "predict-clips": Task("clips", 1, clips, "predict in", EACH_FILE),
    "train": Task("images", 4, pictures, "train in -o out", "sportlens.train('in', 'out')"),
    "evaluate": Task(
        "images", 4, pictures, "evaluate ../model in",
        "sportlens.evaluate('../model', 'in', report='out.html')",
    ),
    "compare": Task(
        "images", 6, split_pictures, "compare in --recipe default --seeds 1",
        "sportlens.compare('in', recipe='default', seeds=1)",
    ),
    "audit": Task("images", 4, pictures, "audit in", "sportlens.audit('in', report='out.html')"),
    "frames": Task("clips", 1, clips, "frames in -o out", "sportlens.frames('in', 'out')"),
    "timeline": Task("s of video", 6, footage, "timeline in.mp4", "sportlens.timeline('in.mp4')"),
    "index": Task("s of video", 6, footage, "index in.mp4", "sportlens.index('in.mp4')"),
    "reel": Task(
        "s of video", 6, footage, "timeline in.mp4 --reel out.mp4",
        "sportlens.write_reel(sportlens.timeline('in.mp4'), 'out.mp4')",
    ),
    "search": Task(
        "photos", 4, indexed, "search basketball", "sportlens.search('basketball')"
    ),
    "poses": Task("s of video", 4, rallies, "poses in.mp4 -o out.csv", "sportlens.poses('in.mp4')"),
    "strokes": Task(
        "s of video", 4, rallies, "timeline in.mp4 --strokes",
        "sportlens.timeline('in.mp4', sportlens.strokes())",
    ),
    "report": Task(
        "s of video", 4, rallies, "report in.mp4 -o out.html",
        "sportlens.report('in.mp4', 'out.html')",
    ),
    "export": Task(
        "images checked", 2, pictures, "export ../model -o out.onnx --check in",
        "sportlens.export('../model', 'out.onnx', check='in')",
    ),
    "identify": Task(
        "s of video", 5, copied_footage, "identify in.mp4 --reference reference.mp4",
        "sportlens.identify('in.mp4', 'reference.mp4')",
    ),
    "references": Task(
        "s of video", 14, footage, "references --add in.mp4", "sportlens.references(add='in.mp4')"
    ),
    "evidence": Task(
        "stored matches", 20, matches, "evidence 1 -o out.zip",
        "sportlens.export_evidence(1, 'out.zip')",
    ),
    "watch": Task(
        f"streams for {WATCH_S} s, in processor time", 1, streams,
        f"watch in.toml --duration {WATCH_S}",
        f"list(sportlens.watch('in.toml', duration={WATCH_S}))", is_paced=True,
    ),
}  # fmt: skip


@contextmanager
def own_folder(data: Path, work: Path) -> Iterator[None]:
    """Work in a new folder, with a copy of the cache as a first use of sportlens leaves it."""
    if not (work / "model").exists():
        with chdir(work):
            shutil.rmtree("first", ignore_errors=True)
            pictures(data, 4, "first", "target/train")
            python("-m", "sportlens", "predict", "first")
            python("-m", "sportlens", "train", "first", "-o", "model")
    with tempfile.TemporaryDirectory(dir=work) as folder, chdir(folder):
        os.environ["SPORTLENS_CACHE"] = str(shutil.copytree(work / "cache", Path(folder, "cache")))
        yield


def processor_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(task: Task, is_call: bool) -> Measured:
    before = processor_s()
    if is_call:
        name = task.call.partition("sportlens.")[2].partition("(")[0]
        measured = python("-c", CALL.format(name=name, call=task.call))
        measured = replace(measured, seconds=float(measured.output.split()[-1]))
    else:
        measured = python("-m", "sportlens", *task.command.split())
    return replace(measured, seconds=processor_s() - before) if task.is_paced else measured


def upload(is_call: bool) -> Measured:
    """Time a request for each picture, four at a time, after a first that loads the network."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    call = ["-c", f"import sportlens; sportlens.serve(port={port})"]
    command = call if is_call else ["-m", "sportlens", "serve", "--port", str(port)]
    transport = httpx2.HTTPTransport(retries=8)  # The retries wait for the server to start.
    with (
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", transport=transport, timeout=120) as web,
        subprocess.Popen([sys.executable, *command]) as server,
    ):

        def post(path: Path) -> None:
            web.post("/api/predict", files={"file": path.read_bytes()}).raise_for_status()

        try:
            post(min(Path("../first").glob("*/*")))
            start = time.perf_counter()
            with ThreadPoolExecutor(4) as clients:
                list(clients.map(post, Path("in").glob("*/*")))
            seconds = time.perf_counter() - start
        finally:
            os.kill(server.pid, signal.SIGTERM)
        return Measured(seconds, os.wait4(server.pid, 0)[2].ru_maxrss * 1024 / 1e9, "")


def part(name: str, task: Task) -> Callable[[Path, Path], None]:
    def measure(data: Path, work: Path) -> None:
        counts = (task.small, 10 * task.small)
        for is_call in (False, True):
            results = []
            for count in counts:
                with own_folder(data, work):
                    task.prepare(data, count)
                    results.append(upload(is_call) if name == "serve" else run(task, is_call))
            small, large = results
            further_ms = 1000 * (large.seconds - small.seconds) / (counts[1] - counts[0])
            cells = [
                f"{name}, {'Python' if is_call else 'command'}",
                f"{counts[0]}, {counts[1]} {task.items}",
                f"{small.seconds:.2f}, {large.seconds:.2f}",
                f"{small.peak_gb:.2f}, {large.peak_gb:.2f}",
                *(f"{1000 * r.seconds / n:.1f}" for r, n in zip(results, counts, strict=True)),
                f"{further_ms:.1f}",
            ]
            ROWS.append((further_ms, f"| {' | '.join(cells)} |"))
            print(ROWS[-1][1], file=sys.stderr, flush=True)

    return measure


if __name__ == "__main__":
    tasks = TASKS | {"serve": Task("images over HTTP", 2, pictures, "", "")}
    main(__doc__, {name: part(name, task) for name, task in tasks.items()})
    print(HEADER, *(row for _, row in sorted(ROWS, reverse=True)), sep="\n")
