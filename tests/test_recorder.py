"""Which observations become events, and that nothing stops them from being stored."""

import errno
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import draw

from sportlens.data.sketches import colours
from sportlens.monitor.announcer import without_login
from sportlens.monitor.following import HealthReports
from sportlens.monitor.inbox import Health
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.resemblance import MOST_CARRIED_S, RecentAnswers
from sportlens.monitor.settings import Plan, Stream
from sportlens.store.records import Store

PLAN = Plan(streams=[Stream(url="x", name="a")])


@pytest.fixture
def store():
    with closing(Store(Path("s"))) as opened:
        yield opened


def shots(labels):
    return [Screenshot("a", time.time(), 0, b"." * 1000, each, "x", 1, 0) for each in labels]


def test_flapping_is_reported_once_and_its_end_too():
    reports = HealthReports()
    told = [reports.change(5 * n, is_up=n % 2 == 0) or reports.settle(5 * n) for n in range(101)]
    assert list(filter(None, told)) == ["down", "up", "down", "up", "flapping"]
    assert [reports.settle(at) for at in (510, 600, 700)] == [None, "up", None]
    assert reports.change(800, is_up=False) == "down"


@given(st.lists(st.tuples(st.floats(0, 400), st.booleans()), min_size=1))
def test_events_alternate_and_end_with_the_truth(changes):
    reports, now, told = HealthReports(), 0, []
    for wait_s, is_up in changes:
        now += wait_s
        told += [reports.settle(now), reports.change(now, is_up=is_up)]
    ups = [each == "up" for each in (*told, reports.settle(now + 1000)) if each]
    assert ups == [n % 2 == 1 for n in range(len(ups))]
    assert (ups or [True])[-1] == is_up


def test_a_stream_that_was_down_before_a_restart_gets_its_up(store):
    for problems in (["one", "another"], [None], [None]):
        with closing(Recorder(store, PLAN)) as recorder:
            recorder.record([Health("a", 0, problem) for problem in problems])
            assert store.streams()[0]["problem"] == problems[-1]
    assert [event["event"] for event in store.events(after=0)] == ["down", "up"]


def test_the_wall_gets_the_pictures_own_answer(store):
    Recorder(store, PLAN).record(shots(["badminton", "ice hockey"]))
    [stream] = store.streams()
    assert (stream["label"], stream["picture_label"]) == ("badminton", "ice hockey")


def test_a_full_disk_drops_routine_screenshots_and_loses_no_event(store, monkeypatch):
    recorder, write = Recorder(store, PLAN), Path.write_bytes
    recorder.record(shots("x" * 10))
    room = [10]

    def filling(path, content):
        if len(list(Path("s").rglob("*.jpg"))) >= room[0]:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    recorder.record(shots("yy"))
    assert sorted(int(path.stem) for path in Path("s").rglob("*.jpg")) == [1, 10, 11, 12]
    room[0] = 0
    recorder.record(shots("zz"))
    store.run("PRAGMA query_only = 1")
    recorder.record([*shots("ww"), Health("a", 0, "it has ended")])
    store.run("PRAGMA query_only = 0")
    room[0] = 100
    recorder.record([])
    found = [(e.get("label"), bool(e.get("screenshot"))) for e in store.events(after=0)]
    assert found == [("x", True), ("y", True), ("z", False), ("w", True), (None, False)]


def test_a_screenshot_that_is_open_on_windows_is_deleted_later(store, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    recorder = Recorder(store, PLAN)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", refuse)
        recorder.record(shots("x" * 70))
    recorder.record(shots("x"))
    assert store.streams()[0]["screenshots"] == 71
    assert len(list(Path("s").rglob("*.jpg"))) == len(store.screenshots("a", 100)) == 61


def test_an_answer_is_carried_only_for_a_like_picture_a_steady_label_and_a_short_time():
    soccer, tennis = (colours(draw(sport, "train 0")) for sport in ("soccer", "tennis"))
    recent, answer = RecentAnswers(), ("soccer", "soccer", 0.9)
    recent.add(0, soccer, answer)
    assert recent.carried(1, soccer, is_behind=True) is None
    recent.add(1, soccer, answer)
    assert recent.carried(2, soccer, is_behind=False) == answer
    assert recent.carried(2, tennis, is_behind=True) is None
    assert recent.carried(2 + MOST_CARRIED_S, soccer, is_behind=True) is None
    recent.add(3, tennis, ("tennis", "tennis", 0.9))
    assert recent.carried(4, tennis, is_behind=True) is None


@pytest.mark.parametrize("login", ["", "u@", "u:p@", "u:p@ss@", "u:p/a?s#s@"])
def test_an_address_in_an_event_has_no_login(login):
    assert without_login(f"http://{login}h:81/a?id=1") == "http://h:81/a?id=1"
    assert without_login("http://h:81/@name/a") == "http://h:81/@name/a"
