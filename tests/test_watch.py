"""`watch` against a real MediaMTX, fed by FFmpeg."""

import base64
import resource
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from drawn import still, write_video
from origins import Site
from PIL import Image
from rig import PASSWORD, Receiver, Server, Watch, ffmpeg, free_port, until
from synthetic import draw
from typed import has_type

import sportlens
from sportlens.media.live import LiveFrame
from sportlens.monitor.inbox import Inbox
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream
from sportlens.monitor.sources import Sources
from sportlens.store.records import RECENT_SCREENSHOTS, Store

KINDS = ("rtsp", "rtmp", "hls", "srt")


def test_every_protocol_survives_outages_and_keeps_its_secrets(programs, small_model):
    soccer, tennis = still("soccer", (320, 180), "a.mp4"), still("tennis", (480, 270), "b.mp4")
    with Server(".") as server, Receiver() as receiver:
        tables = (f'[[streams]]\nname = "by {k}"\nurl = "{server.url("live", k)}"\n' for k in KINDS)
        settings = f'interval = 0.5\nstall_timeout = 4\nwebhook = "{receiver.url}"\n'
        Path("streams.toml").write_text(settings + "".join(tables))
        receiver.status = 302
        with Watch("streams.toml", server.url("never"), "-m", small_model) as watch:

            def all_of(kind):
                return [watch.expect(kind, stream=f"by {k}") for k in KINDS]

            watch.expect("down", f"rtsp://127.0.0.1:{server.ports['rtsp']} ")
            all_of("down")
            server.publish("live", soccer)
            all_of("up")
            assert {event["label"] for event in all_of("label")} == {"soccer"}

            server.kill()
            all_of("down")
            server.start()
            server.publish("live", tennis)
            all_of("up")
            assert {(e["previous"], e["label"]) for e in all_of("label")} == {("soccer", "tennis")}

            server.process.send_signal(signal.SIGSTOP)
            all_of("down")
            server.process.send_signal(signal.SIGCONT)
            server.publish("live", tennis)
            all_of("up")
            watch.stop(signal.SIGKILL)

        with closing(Store(Path("sportlens-store"))) as store:
            stored = store.events(after=0, limit=1000)
        assert stored[: len(watch.events)] == watch.events
        assert all(has_type(event, sportlens.Event) for event in stored)
        assert (receiver.events, receiver.tries > 0) == ([], True)
        receiver.status = 200
        with closing(sportlens.watch("streams.toml", small_model)) as again:
            next(again)
            until(lambda: receiver.events[: len(stored)] == stored)
    assert base64.b64decode(receiver.headers["Authorization"][6:]).decode() == f"hook:{PASSWORD}"
    files = b"".join(p.read_bytes() for p in Path("sportlens-store").rglob("*") if p.is_file())
    everything = f"{watch.events}{watch.messages}{receiver.events}{files}"
    assert not any(part in everything for part in (PASSWORD, "viewer", "/never", "/live"))


def test_the_resolution_changes_within_a_stream(programs, small_model):
    parts = still("soccer", (320, 180), "a.ts", 4), still("tennis", (640, 360), "b.ts", 4)
    Path("parts.txt").write_text("".join(f"file {part}\n" for part in parts))
    ffmpeg("-f", "concat", "-i", "parts.txt", "-c", "copy", "both.ts")
    widths = {}
    with Server(".") as server:
        server.publish("live", "both.ts")
        with closing(
            sportlens.watch(server.url("live"), small_model, interval=0.5, duration=60)
        ) as events:
            for event in (event for event in events if event["event"] == "label"):
                picture = Image.open(f"sportlens-store/screenshots/0/{event['screenshot']}.jpg")
                widths[event["label"]] = picture.width
                if len(widths) == 2:
                    break
    assert widths == {"soccer": 320, "tennis": 640}


def test_unread_output_and_few_descriptors_stop_nothing(small_model):
    """The dead links' events fill the pipe, which nobody reads."""
    write_video("a.mp4", [draw("tennis", "train 0")] * 5)
    dead = [f"http://127.0.0.1:{free_port()}/" + "x" * 2000 + str(n) for n in range(100)]
    Path("links.txt").write_text("\n".join(["a.mp4", *dead]))
    command = [sys.executable, "-m", "sportlens", "watch", "links.txt", "-m", small_model]
    with (
        closing(Store(Path("sportlens-store"))) as store,
        subprocess.Popen(
            [*command, "--interval=0.2", "--with-url"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
        ) as process,
    ):
        try:
            until(lambda: len(store.events(limit=1000)) == 101)
            count = store.streams()[0]["screenshots"]
            until(lambda: store.streams()[0]["screenshots"] > count + 5)
            assert {s["problem"] for s in store.streams()} == {None, "the connection is refused"}
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_under_overload_the_newest_frames_are_kept():
    inbox = Inbox()
    for frame in range(3):
        for stream in "ab":
            inbox.offer(stream, LiveFrame(frame, None))
    taken = [(s.stream, s.frame.clock_s, s.dropped) for s in inbox.take(0)[1]]
    assert taken == [("a", 2, 2), ("b", 2, 2)]
    inbox.offer("a", LiveFrame(3, None))
    assert [(s.stream, s.dropped) for s in inbox.take(0)[1]] == [("a", 0)]


def test_labels_do_not_flicker_and_the_folder_stays_within_its_limit():
    def kept():
        files = sorted(int(path.stem) for path in Path("s").rglob("*.jpg"))
        assert files == [row["id"] for row in store.rows("SELECT id FROM screenshots ORDER BY id")]
        return files

    with closing(Store(Path("s"))) as store:
        recorder = Recorder(store, Plan(streams=[Stream(url="x", name="a")]))
        labels = ["x", "y", "x", None, "y", "y", *["y"] * 100]
        shots = [Screenshot("a", time.time(), 0, b"." * 1000, each, "x", 1, 1) for each in labels]
        recorder.record(shots[:3])
        store.correct(2, "z")
        recorder.record(shots[3:])
        events = store.events(after=0)
        assert [(e["label"], e["screenshot"]) for e in events] == [("x", 1), ("y", 6)]
        assert (len(kept()), store.streams()[0]["dropped"]) == (RECENT_SCREENSHOTS + 3, 106)
        store.set_retention(keep_mb=0.004)
        store.apply_retention()
        assert kept() == [1, 2, 6, 105, 106]
        store.set_retention(keep_days=1e-12, keep_mb=100)
        store.apply_retention()
        assert kept() == [2, 106]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('streams = ["ftp://u:{}@127.0.0.1/a"]', "not a file, a camera"),
        ('[[streams]]\nulr = "rtsp://u:{}@127.0.0.1/a"', "s.toml: streams.0.ulr: no such key"),
        ("# {}", "s.toml: it lists no streams"),
        ("streams = [rtsp://u:{}@127.0.0.1/a]", "s.toml: not valid TOML"),
        ('interval = 0\nwebhook = "http://127.0.0.1/?{}"', "s.toml: interval"),
    ],
)
def test_a_wrong_file_is_refused_without_its_secrets(run, small_model, text, message):
    Path("s.toml").write_text(text.format(PASSWORD))
    result = run("watch", "s.toml", "-m", small_model)
    assert (result.status, message in result.err, PASSWORD in result.err) == (2, True, False)


def test_a_playlist_that_stops_growing_stays_down(small_model):
    write_video("0.ts", [draw("tennis", "train 0")] * 5)
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n0.ts\n"
    with (
        Site({"/a.m3u8": playlist, "/0.ts": Path("0.ts").read_bytes()}) as site,
        closing(sportlens.watch(f"{site.url}/a.m3u8", small_model, stall_timeout=1)) as events,
        closing(Store(Path("sportlens-store"))) as store,
    ):
        next(event for event in events if event["event"] == "down")
        site.wait_for_more("/a.m3u8", 3)
        site.pages["/a.m3u8"] = 403  # Once this is recorded, so is all that came before.
        until(lambda: "403" in (store.streams()[0]["problem"] or ""))
        kinds = [event["event"] for event in store.events()]
    assert (kinds.count("down"), kinds.count("up")) == (1, 0)


def test_options_override_the_file_and_a_stream_overrides_both(run):
    url = f"rtsp://u:{PASSWORD}@127.0.0.1:{free_port()}/a"
    Path("s.toml").write_text(f'interval = 9\nstreams = ["{url}", {{url = "{url}", interval = 1}}]')
    assert [
        stream.interval for stream in Sources(["s.toml"], [], {"interval": 3}).plan.streams
    ] == [
        3,
        1,
    ]
    assert PASSWORD not in run("predict", url).err
