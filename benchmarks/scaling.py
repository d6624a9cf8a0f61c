"""How the commands use more cores, and a GPU if there is one. Run nothing beside it.

The serial share is the main thread's processor time, which no number of cores makes shorter.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import PEER_SCRIPTS, Measured, main, python, show
from timelines import ffmpeg, hour_of_video

from sportlens.networks.torch_extra import resolved_device

# This runs the command, and then prints the processor time of its main thread and of its process.
COMMAND = """
import atexit, runpy, time
atexit.register(lambda: print([time.thread_time(), time.process_time()]))
runpy.run_module("sportlens", run_name="__main__")
"""
# This takes a GPU's path through the pipeline, with a network that costs nothing.
NO_NETWORK = """
import numpy as np
from sportlens.model import encoders

class Free(encoders.TorchEncoder):
    def encode(self, inputs, is_clear=None):
        return np.stack(inputs).reshape(len(inputs), 768, -1)[..., 0] + np.float32(1)

encoders._choose = lambda backbone, *_: Free(backbone, "cuda")
"""
CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    os.sched_setaffinity(0, CORES[:count])
    yield
    os.sched_setaffinity(0, CORES)


def command(*arguments: object, before: str = "") -> Measured:
    return python("-c", before + COMMAND, *arguments)


def processor_s(run: Measured) -> list[float]:
    return json.loads(run.output.splitlines()[-1])


def photos(data: Path, work: Path, count: int) -> Path:
    """Make a folder of that many test photos, which repeat if there are too few."""
    if not (folder := work / f"photos-{count}").exists():
        (folder / "all").mkdir(parents=True)
        paths = sorted(data.glob("images/sports22-lt/test/*/*"))
        for number in range(count):
            path = paths[number * max(len(paths) // count, 1) % len(paths)]
            shutil.copyfile(path, folder / "all" / f"{number}{path.suffix}")
    return folder


def afresh(work: Path) -> None:
    """Forget every stored result, but keep the graphs."""
    shutil.rmtree(work / "scaling-store", ignore_errors=True)
    for path in (work / "cache").glob("*.sqlite"):
        path.unlink()


def against_one_core(work: Path, name: str, *arguments: object) -> None:
    runs = []
    for count in (1, len(CORES)):
        afresh(work)
        with on_cores(count):
            runs.append(command(*arguments, "--device=cpu"))
    one, every = runs
    figure = f"{one.seconds:.1f} s; {every.seconds:.1f} s: {one.seconds / every.seconds:.2f} times"
    show(f"{name}: one core; {len(CORES)}", figure)


def cores(data: Path, work: Path) -> None:
    video, rallies = work / "seven-minutes.mp4", work / "twelve-rallies.mp4"
    if not rallies.exists():
        ffmpeg("-stream_loop", 2, "-i", hour_of_video(data, work)[0], "-c", "copy", video)
        listed = (f"file '{path}'\n" for path in sorted(data.glob("video/badminton/*.mp4"))[:12])
        (work / "rallies.txt").write_text("".join(listed))
        ffmpeg("-f", "concat", "-safe", 0, "-i", work / "rallies.txt", "-c", "copy", rallies)
    command("predict", photos(data, work, 1), "--device=cpu")  # This builds the graphs.
    against_one_core(work, "predict, 220 photos", "predict", photos(data, work, 220))
    against_one_core(work, "timeline, 7 minutes", "timeline", video)
    against_one_core(work, "index, 7 minutes", "index", video, "--store", work / "scaling-store")
    against_one_core(work, "--strokes, 12 rallies", "timeline", rallies, "--strokes")


def predict(data: Path, work: Path) -> None:
    """On a GPU, the time for one photo is taken off, as the start-up would hide the rate."""
    on_gpu = resolved_device("auto") != "cpu"
    count, peer = (40_000, "transformers_gpu.py") if on_gpu else (660, "transformers_tower.py")
    command("predict", photos(data, work, 1))
    runs = []
    for folder in (photos(data, work, 1), photos(data, work, count)):
        afresh(work)
        runs.append((command("predict", folder), python(PEER_SCRIPTS / peer, folder)))
    (start, peer_start), (own, other) = runs
    own_s, peer_s = (
        own.seconds - on_gpu * start.seconds,
        other.seconds - on_gpu * peer_start.seconds,
    )
    figure = f"{count / own_s:.1f} beside {count / peer_s:.1f}: {peer_s / own_s:.2f} times"
    show("predict: images a second, beside transformers", f"{figure}; {own.peak_gb:.2f} GB")
    serial_s = processor_s(own)[0] - processor_s(start)[0]
    show("Its serial share", f"{1000 * serial_s / count:.3f} ms an image")


def host(data: Path, work: Path, count: int = 10_000) -> None:
    """Measure what the processor can feed to a GPU. All but decoding is in the main process."""
    for form in ("table", "jsonl"):
        runs = []
        for folder in (photos(data, work, 128), photos(data, work, 128 + count)):
            afresh(work)
            runs.append(command("predict", folder, "--format", form, before=NO_NETWORK))
        few, many = runs
        thread, process = (
            1000 * (b - a) / count for a, b in zip(processor_s(few), processor_s(many), strict=True)
        )
        figure = f"{count / (many.seconds - few.seconds):.0f}; {thread:.3f} ms; {process:.3f} ms"
        show(f"With no network, as {form}: images a second; main thread; main process", figure)


def hour(data: Path, work: Path) -> None:
    command("predict", photos(data, work, 1))
    afresh(work)
    run = command("timeline", hour_of_video(data, work)[1])
    thread_s, process_s = processor_s(run)
    figure = f"{run.seconds:.0f} s; {process_s:.0f} s; {thread_s:.2f} s; {run.peak_gb:.2f} GB"
    show(f"An hour's timeline on {len(CORES)} cores: time; processor time; serial share", figure)


if __name__ == "__main__":
    main(__doc__, {f.__name__: f for f in (cores, predict, host, hour)})
