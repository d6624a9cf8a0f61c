"""Copies in watched streams: sparse screenshots, true evidence, and one event for each copy."""

import json
import random
import time
import zipfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from drawn import write_video
from released import run_released
from test_identify import RATE, frame, play, with_logo

import sportlens
from sportlens.copies.references import index_video
from sportlens.media.images import read_image, to_jpeg
from sportlens.monitor.inbox import ReferenceFrame
from sportlens.monitor.live_copies import CopyFinder
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream
from sportlens.store.records import Store

HOUR_S, DAY_S = 3600, 86_400
PLAN = Plan(streams=[Stream(url="x", name="copy"), Stream(url="x", name="feed", reference=True)])


@pytest.fixture(scope="module")
def final(tmp_path_factory):
    path = tmp_path_factory.mktemp("final") / "final.mp4"
    write_video(path, play("final", 0, 100, 4), 4)
    return path


@pytest.fixture
def store(final):
    with closing(Store(Path("s"))) as opened:
        index_video(opened, final)
        yield opened


class Run:
    """One run of `watch`, with a clock of our own."""

    def __init__(self, store, now):
        self.store, self.now, self.recorder = store, now, Recorder(store, PLAN)
        self.finder = CopyFinder(store, self.recorder, PLAN)

    def show(self, game, start_s, seconds, interval_s=2, phase_s=0):
        """Let the stream show some play, and give the number of matches so far."""
        while phase_s < seconds:
            jpeg, now = to_jpeg(with_logo(frame(game, start_s + phase_s))), self.now + phase_s
            self.finder.record([Screenshot("copy", now, now, jpeg, None, "x", 1, 0)])
            self.recorder.writer.flush()
            phase_s += interval_s
        self.now += seconds
        return len(self.store.events(kind="match"))

    def feed(self, game, seconds):
        times = (tick / 4 for tick in range(4 * seconds))
        frames = [ReferenceFrame("feed", self.now + t, to_jpeg(frame(game, t))) for t in times]
        self.finder.record(frames)


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize("seed", range(4))
def test_a_short_copy_after_other_play_is_found_with_only_its_own_pictures(store, seed):
    rng, run = random.Random(seed), Run(store, 0)
    phase_s, start_s = rng.uniform(0, 5), rng.uniform(0, 60)
    assert run.show(f"other {seed}", 0, 45, 5, phase_s) == 0
    assert run.show("final", start_s, 36, 5, phase_s) == 1
    [event] = store.events()
    first_s = seconds_of(event["start"])
    assert event["reference_start_s"] == pytest.approx(start_s + first_s - 45, abs=0.4)
    assert all(first_s <= seconds_of(pair["stream"]["time"]) for pair in event["pairs"])
    assert first_s >= 45


def test_a_game_that_stands_still_between_its_moves_is_found(store):
    write_video("moves.mp4", [frame("moves", 5 * (second // 5)) for second in range(40)], 1)
    index_video(store, Path("moves.mp4"))
    run = Run(store, 0)
    assert run.show("other", 0, 40, 5) == 0
    run.now += 2.4
    assert run.show("moves", 0, 35, 5) == 1


@pytest.mark.parametrize("interval_s", [1, 2])
def test_a_loop_is_one_match_whose_evidence_is_of_one_lap(store, interval_s):
    run = Run(store, 0)
    run.show("final", 47, 5, interval_s)
    assert [run.show("final", 40, 12, interval_s) for _ in range(3)][-1] == 1
    [event] = store.events()
    for pair in event["pairs"]:
        shown_s = 40 + (seconds_of(pair["stream"]["time"]) - 5) % 12
        assert pair["reference"]["time_s"] == pytest.approx(shown_s, abs=0.4)


@pytest.mark.parametrize(
    ("is_dismissed", "pause_s", "start_s", "count"),
    [
        (False, 20, 80, 1),
        (False, 1000, 0, 1),
        (False, DAY_S, 0, 2),
        (True, 20, 0, 1),
        (True, 100 * DAY_S, 4, 1),
        (True, HOUR_S, 80, 2),
    ],
)
def test_a_restart_does_not_repeat_a_match(store, is_dismissed, pause_s, start_s, count):
    first = Run(store, DAY_S)
    assert first.show("final", 0, 16) == 1
    store.dismiss(1, dismissed=is_dismissed)
    assert Run(store, first.now + pause_s).show("final", start_s, 16) == count
    assert len(store.matches(9)) == count - is_dismissed


def test_a_long_copy_is_remembered_to_its_end_and_other_footage_is_news(store):
    run = Run(store, DAY_S)
    assert run.show("final", 0, 16) == 1
    assert run.show("final", 70, 24) == 2
    run.now += 400
    assert run.show("final", 0, 96, 4) == 3
    store.dismiss(3, dismissed=True)
    assert Run(store, run.now + 9 * DAY_S).show("final", 80, 16) == 3


def test_a_dismissed_copy_of_a_live_feed_returns_only_with_another_delay(store, monkeypatch):
    monkeypatch.setattr("sportlens.monitor.live_copies.REINDEX_S", 0)
    counts = []
    for hours, delay_s in ((1, 30), (4, 33), (7, 90)):
        run = Run(store, hours * HOUR_S)
        run.feed(f"live {hours}", 16)
        run.now += delay_s
        counts.append(run.show(f"live {hours}", 0, 16))
        store.dismiss(1, dismissed=True)
    assert counts == [1, 1, 2]


def test_watch_calls_a_file_by_its_name_and_shows_it_at_full_size(small_model):
    write_video("final.mp4", play("final", 0, 12), RATE)
    Path("s.toml").write_text(
        'interval = 0.8\nstreams = ["final.mp4", '
        '{ name = "The final", url = "final.mp4", reference = true }]'
    )
    with closing(sportlens.watch("s.toml", small_model, store="s", duration=90)) as events:
        event = next(event for event in events if event["event"] == "match")
    assert event["reference"] == "The final"
    with closing(Store(Path("s"))) as store:
        path = store.screenshot_path(event["pairs"][0]["reference"]["screenshot"])
    assert read_image(path).width == 320


WRITE_STORE = """
import json, sys, time
from pathlib import Path
from sportlens.media.images import to_jpeg
from sportlens.media.video import open_video
from sportlens.monitor.inbox import Health
from sportlens.monitor.live_copies import CopyFinder
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream
from sportlens.store.records import Store

sportlens.references(add=sys.argv[1], store="s")
store, plan = Store(Path("s")), Plan(streams=[Stream(url="x", name="copy")], keep_days=99)
finder, then = CopyFinder(store, recorder := Recorder(store, plan), plan), time.time() - 9 * 86_400
with open_video(Path(sys.argv[1])) as video:
    for t in range(0, 20, 2):
        jpeg = to_jpeg(video.frame_at(t).image)
        shots = [Screenshot("copy", then + t, then + t, jpeg, "golf", "golf", 1, 0)]
        finder.record(shots)
        recorder.record(shots)
recorder.record([Health("copy", then + 20, "it has ended")])
[match] = store.open_matches(9)
store.dismiss(match["id"], dismissed=True)
store.correct(2, "tennis")
recorder.close()
tables = ("store", "streams", "screenshots", "events", "reference_videos", "reference_frames")
print(json.dumps({name: store.rows(f"SELECT * FROM {name}") for name in tables}, default=repr))
assert store.value("PRAGMA user_version") == 3
store.close()
"""


def test_a_store_of_version_3_opens_whole_and_its_dismissals_hold(final):
    before = json.loads(run_released(WRITE_STORE, final, commit="3248503"))
    with closing(Store(Path("s"))) as store:
        for table, rows in before.items():
            now = store.rows(f"SELECT {', '.join(rows[0])} FROM {table}")
            assert json.loads(json.dumps(now, default=repr)) == rows
        assert all(store.screenshot_path(row["id"]).exists() for row in before["screenshots"])
        [match] = store.matches(9, dismissed=True)
        assert Run(store, time.time()).show("final", 0, 16) == 1
    sportlens.export_evidence(match["id"], "e.zip", store="s")
    assert len(zipfile.ZipFile("e.zip").namelist()) == 7
