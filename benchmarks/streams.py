"""`watch` on continuous streams through MediaMTX: how many it holds, and an hour with outages.

The server and the publishers share the cores with it.
"""

import shutil
import signal
import sys
import time
from contextlib import closing
from datetime import datetime
from itertools import cycle
from pathlib import Path
from statistics import mean, median

import numpy as np
from common import main, show
from PIL import Image

from sportlens.media.images import to_jpeg
from sportlens.media.video import open_video
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream
from sportlens.store.records import RECENT_SCREENSHOTS, Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rig import Receiver, Server, Watch, ffmpeg, stream_file

LOOP_S, BITS, CELL = 120, 9, 16
SOAK_S, OUTAGES, OUTAGE_S = 3600, 20, 40
KINDS = ("rtsp", "rtmp", "hls", "srt")


def clocked(data: Path, work: Path) -> Path:
    """720p at 2.5 Mbit/s, with the quarter-second written in a corner as black and white cells."""
    if not (path := work / "clocked.mp4").exists():
        cells = [
            f"drawbox={CELL * bit}:0:{CELL}:{CELL}:white:fill:enable='mod(floor(t*4/{2**bit}),2)'"
            for bit in range(BITS)
        ]
        filters = ",".join(
            ["scale=1280:720", f"drawbox=0:0:{CELL * BITS}:{CELL}:black:fill", *cells]
        )
        coding = "-an -c:v libx264 -preset superfast -bf 0 -g 50 -sc_threshold 0 -b:v 2500k"
        ffmpeg("-i", data / "channel.mp4", "-t", LOOP_S, "-vf", filters, *coding.split(), path)
    return path


def shown_s(picture: Path) -> float:
    cells = np.asarray(Image.open(picture).convert("L"))[CELL // 2, CELL // 2 :: CELL][:BITS]
    return float((cells > 128) @ 2 ** np.arange(BITS)) / 4


def hold(data: Path, work: Path, count: int, *options: object) -> bool:
    """Lag runs from a frame's publication to the writing of its classified screenshot."""
    video, folder, seconds = clocked(data, work), work / "held", 45
    shutil.rmtree(folder, ignore_errors=True)
    with Server(work) as server:
        started = []
        for index in range(5):  # five sources, whose key frames come at different times
            server.publish(f"s{index}", video)
            started.append(time.time())
            time.sleep(0.4)
        urls = {index: server.url(f"s{index % 5}") for index in range(count)}
        with Watch(stream_file(urls, work / "held.toml"), "--store", folder, *options) as watch:
            watch.expect("label")
            begin = time.time() + 15
            time.sleep(15)
            used_s = watch.processor_s()
            time.sleep(seconds)
            cores = (watch.processor_s() - used_s) / seconds
            memory = watch.memory_mb()
            watch.stop()
    with closing(Store(folder)) as store:
        lags = []
        for row in store.rows("SELECT * FROM screenshots"):
            path, source = store.screenshot_path(row["id"]), int(row["stream"]) % 5
            if begin <= (written := path.stat().st_mtime) < begin + seconds:
                lags.append((written - started[source] - shown_s(path)) % LOOP_S)
        dropped = sum(row["dropped"] for row in store.streams())
    share = len(lags) / (count * seconds / 5)
    figure = (
        f"{share:.0%} of the screenshots, {dropped} dropped; {cores:.2f} cores, {memory:.0f} MB"
    )
    show(f"{count} streams", f"{figure}; behind by {median(lags):.1f} s, at most {max(lags):.1f} s")
    return share >= 0.95 and max(lags) <= 10


def default(data: Path, work: Path) -> None:
    hold(data, work, 50)


def recording(data: Path, work: Path) -> None:
    """What stays with the one process that writes the store, when a cluster does the rest."""
    with open_video(clocked(data, work)) as video:
        jpegs = [to_jpeg(frame.image) for frame in video.frames_at(range(0, LOOP_S, 6))]
    shutil.rmtree(work / "recorded", ignore_errors=True)
    names = [str(number) for number in range(100)]
    with closing(Store(work / "recorded")) as store:
        recorder = Recorder(store, Plan(streams=[Stream(url="x", name=name) for name in names]))
        for turns in (RECENT_SCREENSHOTS, 20):  # the second is timed, with a full store
            start = time.perf_counter()
            for name, jpeg in zip(names * turns, cycle(jpegs)):
                recorder.record([Screenshot(name, time.time(), 0, jpeg, "a", "a", 1, 0)])
            each_ms = 1000 * (time.perf_counter() - start) / (turns * len(names))
    show("Storing a screenshot", f"{each_ms:.1f} ms, {mean(map(len, jpegs)) / 1000:.0f} kB")


def soak(data: Path, work: Path) -> None:
    """A stream of each protocol. In turn, the source stops, the server dies and it stalls."""
    video, folder = work / "soak.mp4", work / "soak"
    ffmpeg(
        "-i",
        data / "channel.mp4",
        *["-an", "-preset", "ultrafast", "-g", "25", "-b:v", "600k"],
        video,
    )
    shutil.rmtree(folder, ignore_errors=True)
    backs: dict[str, list[float]] = {kind: [] for kind in KINDS}
    memory = []
    with Server(work) as server, Receiver() as receiver:
        server.publish("live", video)
        urls = [server.url("live", kind) for kind in KINDS]
        with Watch(*urls, "--store", folder, "--webhook", receiver.url) as watch:
            watch.expect("label")
            begin = time.time()
            for outage in range(OUTAGES):
                time.sleep(max(begin + (outage + 0.4) * SOAK_S / OUTAGES - time.time(), 0))
                memory.append(watch.memory_mb())
                receiver.status = 503 if outage % 2 else 200
                if outage % 3 == 0:
                    server.unpublish("live")
                elif outage % 3 == 1:
                    server.kill()
                else:
                    server.process.send_signal(signal.SIGSTOP)
                time.sleep(OUTAGE_S)
                seen, receiver.status = len(watch.events), 200
                if outage % 3 == 1:
                    server.start()
                server.process.send_signal(signal.SIGCONT)
                server.publish("live", video)
                back = time.time()
                time.sleep(45)
                for kind in KINDS:
                    ups = [
                        datetime.fromisoformat(event["time"]).timestamp() - back
                        for event in watch.events[seen:]
                        if event["event"] == "up" and f":{server.ports[kind]}" in event["stream"]
                    ]
                    backs[kind].append(max(ups, default=float("inf")))
                print(outage, {k: round(v[-1], 1) for k, v in backs.items()}, file=sys.stderr)
            time.sleep(max(begin + SOAK_S - time.time(), 0))
            watch.stop(signal.SIGKILL)
    for kind, seconds in backs.items():
        show(f"{kind}: back after", f"{median(seconds):.1f} s, at most {max(seconds):.1f} s")
    show("Memory before each outage", " ".join(f"{mb:.0f}" for mb in memory) + " MB")
    with closing(Store(folder)) as store:
        stored, unsent = store.events(limit=10**6), store.unsent_events(0)
    lost = sum(e not in stored or e not in receiver.events + unsent for e in watch.events)
    show(f"Of {len(watch.events)} events, lost", f"{lost}, with {len(unsent)} yet to send")


if __name__ == "__main__":
    main(__doc__, {f.__name__: f for f in (default, recording, soak)}, "video")
