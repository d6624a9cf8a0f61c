"""`watch` on a hundred HLS streams, beside dead links, outages and a list that changes.

The origin shares the two cores with it. Each stream starts at its own place in some minutes of real
play, and ends before it would come round again.
"""

import asyncio
import random
import re
import shutil
import sys
import threading
import time
from collections import defaultdict
from contextlib import closing
from datetime import datetime
from pathlib import Path

from common import main, show

import sportlens
from sportlens.store.records import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rig import Receiver, Watch, ffmpeg, free_port

STREAMS, SEGMENT_S, PART_S = 100, 2, 40
PARTS = {
    "badminton": "video/badminton/*.mp4",
    "ice hockey": "clips/hockey-lt/train/play/*",
    "tennis": "clips/tennis/train/*/*",
    "cricket": "clips/cricket/*/*",
}
SEGMENTS = len(PARTS) * PART_S // SEGMENT_S


def segments(data: Path, work: Path) -> list[bytes]:
    """Make 720p at 2.5 Mbit/s, with a change of sport after each `PART_S`."""
    if not (folder := work / "segments").exists():
        folder.mkdir()
        for number, pattern in enumerate(PARTS.values()):
            paths = sorted(data.glob(pattern))[: 8 if number == 0 else 50]
            scaled = "".join(
                f"[{n}:v]scale=1280:720,setsar=1,fps=25[v{n}];" for n in range(len(paths))
            )
            joined = "".join(f"[v{n}]" for n in range(len(paths))) + f"concat=n={len(paths)}"
            coding = f"-t {PART_S} -preset superfast -g 50 -sc_threshold 0 -b:v 2500k -f segment"
            inputs = (part for path in paths for part in ("-threads", 1, "-i", path))
            names = folder / f"{number}-%03d.ts"
            ffmpeg(
                *inputs,
                "-filter_complex",
                scaled + joined,
                *coding.split(),
                "-c:v",
                "libx264",
                names,
            )
    found = [path.read_bytes() for path in sorted(folder.iterdir())]
    assert len(found) == SEGMENTS
    return found


class Origin:
    """Stream N shows segment N first. Any other path, and a stream in `down`, answers 404."""

    def __init__(self, content: list[bytes]) -> None:
        self.content, self.port, self.start = content, free_port(), time.time()
        self.down: set[int] = set()
        self.sent = 0
        threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True).start()

    def newest(self, stream: int, when: float) -> int:
        return stream + int((when - self.start) / SEGMENT_S)

    async def _serve(self) -> None:
        server = await asyncio.start_server(self._client, "127.0.0.1", self.port, backlog=4096)
        await server.serve_forever()

    async def _client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            try:
                while True:
                    status, body = self._answer((await reader.readuntil(b"\r\n\r\n")).decode())
                    head = f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n\r\n"
                    writer.write(head.encode() + body)
                    self.sent += len(body)
            except (asyncio.IncompleteReadError, OSError):
                pass

    def _answer(self, request: str) -> tuple[int, bytes]:
        if found := re.match(r"GET /(\d+)\.ts.*bytes=(\d+)-(\d+)", request, re.DOTALL):
            return 206, self.content[int(found[1]) % SEGMENTS][int(found[2]) : int(found[3]) + 1]
        if not (found := re.match(r"GET /live(\d+)", request)) or int(found[1]) in self.down:
            return 404, b""
        last = self.newest(int(found[1]), time.time()) + SEGMENTS
        entries = "".join(f"#EXTINF:{SEGMENT_S},\n{n}.ts\n" for n in range(last - 4, last + 1))
        return 200, f"#EXTM3U\n#EXT-X-MEDIA-SEQUENCE:{last - 4}\n{entries}".encode()


def write_list(work: Path, origin: Origin, names: list[str]) -> Path:
    lines = (f"#EXTINF:-1,{name}\nhttp://127.0.0.1:{origin.port}/{name}\n" for name in names)
    (work / "list.m3u").write_text("#EXTM3U\n" + "".join(lines))
    return work / "list.m3u"


def started(work: Path, origin: Origin, names: list[str], *options: str) -> Watch:
    shutil.rmtree(work / "store", ignore_errors=True)
    return Watch(write_list(work, origin, names), "--store", work / "store", *options)


def cores(watch: Watch, seconds: float) -> float:
    before = watch.processor_s()
    time.sleep(seconds)
    return (watch.processor_s() - before) / seconds


def hundred(data: Path, work: Path) -> None:
    origin, seconds = Origin(segments(data, work)), 60
    with started(work, origin, [f"live{n}" for n in range(STREAMS)]) as watch:
        watch.expect("label")
        time.sleep(10)
        begin, sent = time.time(), origin.sent
        used, sent = cores(watch, seconds), origin.sent - sent
        show("100 streams: watch uses", f"{used:.2f} cores, {watch.memory_mb():.0f} MB")
        watch.stop()
    played = STREAMS * seconds / SEGMENT_S * sum(map(len, origin.content)) / SEGMENTS
    show("Bytes fetched, beside playing them", f"{sent / played:.0%}")
    with closing(Store(work / "store")) as store:
        shots = store.rows(
            "SELECT * FROM screenshots WHERE time BETWEEN ? AND ?", begin, begin + seconds
        )
        sample = shots[::3]
        answers = sportlens.zero_shot().predict([store.screenshot_path(s["id"]) for s in sample])
        carried = store.value("SELECT 1.0 * SUM(carried) / SUM(screenshots) FROM streams")
    agreeing = sum(a.label == shot["label"] for a, shot in zip(answers, sample, strict=True))
    show(
        "Screenshots taken; answers carried",
        f"{len(shots) / (STREAMS * seconds / 5):.1%}; {carried:.0%}",
    )
    show("Labelled as predict labels the stored screenshot", f"{agreeing / len(sample):.1%}")

    told, delays, length = defaultdict(list), [], PART_S // SEGMENT_S
    for event in (event for event in watch.events if event["event"] == "label"):
        told[event["stream"], event["label"]].append(
            datetime.fromisoformat(event["time"]).timestamp()
        )
    for stream in range(STREAMS):
        for number in range(
            origin.newest(stream, begin), origin.newest(stream, begin + seconds - 20)
        ):
            if number % length == 0:  # This is the first segment of a sport.
                sport, since = (
                    [*PARTS][number // length % len(PARTS)],
                    origin.start + (number - stream) * SEGMENT_S,
                )
                delays.append(
                    min((t - since for t in told[f"live{stream}", sport] if t > since), default=99)
                )
    delays.sort()
    within = sum(delay <= 15 for delay in delays)
    show(
        "Changes of sport reported within 15 s",
        f"{within} of {len(delays)}; median {delays[len(delays) // 2]:.1f} s",
    )


def dead(data: Path, work: Path) -> None:
    """Two live streams run beside them, so that the model is in memory in both measurements."""
    origin, live = Origin(segments(data, work)), ["live0", "live1"]
    with started(work, origin, live) as watch:
        watch.expect("label")
        before, before_mb = cores(watch, 8), watch.memory_mb()
        write_list(work, origin, [*live, *(f"dead{n}" for n in range(5000))])
        start = time.time()
        while sum(event["event"] == "down" for event in watch.events) < 5000:
            time.sleep(1)
        first_s, after = time.time() - start, cores(watch, 20)
        threads = len(list(Path(f"/proc/{watch.process.pid}/task").iterdir()))
        more = f"{after - before:.2f} cores and {watch.memory_mb() - before_mb:.0f} MB more"
        show("5,000 dead links", f"all reported in {first_s:.0f} s; then {more}; {threads} threads")


def churn(data: Path, work: Path, seconds: float = 200) -> None:
    """A thousand outages of 10 s, and a hundred changes of the list, in a few minutes."""
    origin, rng, memory = Origin(segments(data, work)), random.Random(0), []
    live, ends = [f"live{n}" for n in range(STREAMS)], dict[int, float]()
    with Receiver() as receiver, started(work, origin, live, "--webhook", receiver.url) as watch:
        watch.expect("label")
        time.sleep(10)
        for number in range(1000):
            if number % 10 == 0:  # Each change adds four links, and removes four.
                extras = (
                    f"{kind}{STREAMS + number + n}" for kind in ("live", "dead") for n in (0, 1)
                )
                write_list(work, origin, [*live, *extras])
            ends[rng.choice([n for n in range(STREAMS) if n not in ends])] = time.time() + 10
            ends = {n: end for n, end in ends.items() if end > time.time()}
            origin.down = set(ends)
            memory += [watch.memory_mb()] * (number % 200 == 199)
            time.sleep(seconds / 1000)
        origin.down = set()
        time.sleep(12)
        with closing(Store(work / "store")) as store:
            up = sum(row["state"] == "up" and row["name"] in live for row in store.streams())
            watch.stop()
            stored, unsent = store.events(after=0, limit=10**6), store.unsent_events(0, 10**6)
            outages = store.value("SELECT SUM(outages) FROM streams")
    delivered = {event["id"] for event in receiver.events + unsent}
    lost = sum(event["id"] not in delivered for event in stored) + (stored != watch.events)
    changes = "".join(watch.messages).count("The list has changed")
    show(
        f"{outages} outages and {changes} lists taken up",
        f"{up} of {STREAMS} up; {lost} of {len(stored)} events lost",
    )
    show("Memory in each fifth", ", ".join(f"{mb:.0f}" for mb in memory) + " MB")


if __name__ == "__main__":
    main(__doc__, {f.__name__: f for f in (hundred, dead, churn)})
