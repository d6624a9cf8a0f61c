"""The store: its migrations, its retention, and its one watcher."""

import io
import json
import math
import shutil
import signal
import sqlite3
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from drawn import write_video
from released import run_released
from rig import Receiver, Watch, until
from test_identify import RATE, play

import sportlens
from sportlens.copies.evidence import write_corrections
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan
from sportlens.store import migrations
from sportlens.store.records import OF_LABEL, OF_MATCH, RECENT_SCREENSHOTS, UNDO_S, Store

DAY_S = 86_400
# Nothing listens on this port. The first two had one name and a mark in version 1.
URLS = [
    "rtmp://127.0.0.1:1/hunter2/one",
    "rtmp://127.0.0.1:1/hunter2/two",
    "rtsp://admin:pw@127.0.0.1:1/live/hunter2",
    "rtsp://127.0.0.1:1/live/hunter3",
]
WRITE_STORE = """
import hashlib, json, sys, time
from pathlib import Path
from sportlens.monitor.follower import Health
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream, named
from sportlens.monitor.store import Store

folder, video, *urls = sys.argv[1:]
sportlens.references(add=video, store=folder)
store, then = Store(Path(folder)), time.time() - 400 * 86_400
streams = [Stream(url=url) for url in urls] + [Stream(url=urls[2], name="rink")]
streams = named(streams, store.value("SELECT * FROM store"))
recorder = Recorder(store, Plan(streams=streams, keep_days=3650, webhook="http://127.0.0.1:1"))
for stream in streams:
    shots = [Screenshot(stream.name, then + n, 0, b"shot", "golf", "golf", 1, 0) for n in range(70)]
    recorder.record([*shots, Health(stream.name, then + 70, "it ended")])
store.correct(1, "tennis")
copy, feed = streams[2].name, streams[3].name
pair = {
    side: {
        "screenshot": store.add_screenshot(name, then, b"proof", evidence=2),
        "sha256": hashlib.sha256(b"proof").hexdigest(),
    }
    for side, name in (("stream", copy), ("reference", feed))
}
store.add_event("match", copy, then, True, reference=feed, reference_sha256=None, pairs=[pair])
recorder.close()
shots = store.rows("SELECT * FROM screenshots ORDER BY id")
print(json.dumps({"events": store.events(after=0), "screenshots": shots}))
store.close()
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version-1")
    write_video(folder / "final.mp4", play("final", 0, 8), RATE)
    return folder, json.loads(
        run_released(WRITE_STORE, folder / "store", folder / "final.mp4", *URLS)
    )


@pytest.fixture
def old(written):
    """Copy a store that the released version wrote to `s`, and give what it holds."""
    shutil.copytree(written[0] / "store", "s")
    assert b"hunter2" in Path("s/store.sqlite").read_bytes()
    return written[1]


def renaming(before, after):
    """Check that the rows differ only in their streams' names, and give the new name of each."""
    names = {}
    for earlier, later in zip(before, after, strict=True):
        for key in {"stream", "reference"} & earlier.keys():
            assert names.setdefault(earlier[key], later[key]) == later[key]
        assert later == {key: names.get(str(value), value) for key, value in earlier.items()}
    assert len(set(names.values())) == len(names)
    return names


def kept():
    return sorted(int(path.stem) for path in Path("s").rglob("*.jpg"))


def watch_once(**limits):
    with closing(Store(Path("s"))) as store:
        Recorder(store, Plan(**limits)).close()
    return kept()


def test_a_released_store_opens_whole_and_without_its_urls_paths(old, written):
    with closing(Store(Path("s"))) as store:
        columns = ", ".join(old["screenshots"][0])
        now = store.events(after=0) + store.rows(f"SELECT {columns} FROM screenshots ORDER BY id")
        names = renaming(old["events"] + old["screenshots"], now)
        assert {stream["name"] for stream in store.streams()} == set(names.values())
        assert (names["rink"], len(store.unsent_events(0))) == ("rink", len(old["events"]))
        assert not any(b"hunter" in path.read_bytes() for path in Path("s").glob("store.*"))
    sportlens.export_evidence(old["events"][-1]["id"], "e.zip", store="s")
    assert zipfile.ZipFile("e.zip").read("1-reference.jpg") == b"proof"
    assert len(sportlens.identify(written[0] / "final.mp4", store="s")) == 1


def test_streams_go_on_with_their_history_and_waiting_events_are_sent_safely(old, small_model):
    with (
        Receiver() as receiver,
        closing(sportlens.watch(URLS, small_model, store="s", webhook=receiver.url)) as events,
    ):
        live = {next(events)["stream"] for _ in URLS}
        until(lambda: len(receiver.events) >= len(old["events"]))
    names = renaming(old["events"], receiver.events[: len(old["events"])])
    assert set(names.values()) == live | {"rink"}
    assert "hunter" not in str(receiver.events)
    assert kept() == [row["id"] for row in old["screenshots"]]


def test_a_released_stores_screenshots_wait_for_a_stated_limit(old):
    before = kept()
    with closing(Store(Path("s"))) as store:
        store.add_screenshot("new", time.time() - 31 * DAY_S, b"shot", evidence=OF_LABEL)
    assert watch_once() == watch_once(keep_mb=100) == before
    assert len(watch_once(keep_days=30)) == 1 + 2 + 5  # corrected, of the match, and the latest


def test_a_failed_migration_leaves_the_store_as_it_was(old, monkeypatch):
    def dump():
        with closing(sqlite3.connect("s/store.sqlite")) as database:
            return [*database.iterdump(), *database.execute("PRAGMA user_version")]

    before = dump()
    monkeypatch.setattr(migrations, "rename_streams", lambda db, _: db.execute("no such thing"))
    with pytest.raises(sportlens.OutputError):
        Store(Path("s"))
    assert dump() == before


def test_a_store_is_never_made_over_other_files_or_a_newer_one():
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    with pytest.raises(sportlens.OutputError, match="not a store"):
        Store(Path("mine"))
    with closing(Store(Path("s"))) as store:
        store.run(f"PRAGMA user_version = {store.value('PRAGMA user_version') + 1}")
    with pytest.raises(sportlens.OutputError, match="newer"):
        Store(Path("s"))


def test_the_store_keeps_its_limits_and_matches_expire_only_on_request():
    with closing(Store(Path("s"))) as store:
        for kind in (OF_LABEL, OF_MATCH):
            store.add_screenshot("a", time.time() - 31 * DAY_S, b"." * 1000, evidence=kind)
    assert watch_once(keep_days=3650) == watch_once() == [1, 2]
    assert watch_once(keep_days=1, keep_mb=1e-6, keep_match_days=40) == [2]
    assert watch_once(keep_match_days=math.inf) == watch_once() == [2]
    assert watch_once(keep_match_days=30) == []


def test_a_screenshot_outlasts_its_correction_for_a_day_under_every_limit():
    with closing(Store(Path("s"))) as store:
        store.correct(store.add_screenshot("a", 0, b"old", evidence=0), "golf")
        store.correct(1, None)
        for _ in range(RECENT_SCREENSHOTS + 1):
            store.add_screenshot("a", 0, b"new", evidence=0)
        store.drop_routine_screenshots()
        assert watch_once(keep_days=1, keep_mb=1e-6) == [1]
        store.run("UPDATE screenshots SET spared_until = spared_until - ?", UNDO_S)
        assert watch_once() == []


def test_each_corrected_class_gets_its_own_valid_folder():
    labels = ["a/b", "a_b", "a\\b", "庭" * 100, "庭" * 99, "CON", "Serve", "serve", "..", "golf"]
    with closing(Store(Path("s"))) as store:
        for label in labels:
            store.correct(store.add_screenshot("a", 0, label.encode(), evidence=0), label)
        write_corrections(store, file := io.BytesIO())
    zipfile.ZipFile(file).extractall()
    folders = {p.read_bytes().decode(): p.parts[1] for p in Path("corrections").rglob("*.jpg")}
    assert len({name.casefold() for name in folders.values()}) == len(labels)
    assert (folders["golf"], folders["a_b"]) == ("golf", "a_b") and folders["CON"] != "CON"


def test_a_second_watch_is_refused_until_the_first_has_ended(run, small_model):
    arguments = (URLS[2], "-m", small_model, "--store", "s")
    with Watch(*arguments, "--webhook", "http://127.0.0.1:1") as first, Receiver() as other:
        first.expect("down")
        second = run("watch", *arguments, "--webhook", other.url, "--duration=1", "--keep-days=1")
        assert (second.status, "another watch" in second.err, other.tries) == (1, True, 0)
        with closing(Store(Path("s"))) as store:
            assert (store.retention().keep_days, store.streams()[0]["state"]) == (30, "down")
        first.stop(signal.SIGKILL)
    for _ in range(2):
        assert run("watch", *arguments, "--duration=0").status == 0
