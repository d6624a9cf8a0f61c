"""Which observations become events, and that nothing stops them from being stored."""

import errno
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sportlens.monitor.announcer import without_login
from sportlens.monitor.following import HealthReports
from sportlens.monitor.inbox import Health, PendingFrame
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream
from sportlens.monitor.triage import MOST_CARRIED_S, Triage, Waiting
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


SOCCER, TENNIS = ("soccer", "soccer", 0.9), ("tennis", "tennis", 0.9)


def waiting(stream, time, change=0.0):
    """Make a screenshot in which that share of the colour is not the usual one."""
    return Waiting(PendingFrame(stream, time, None, 0), np.array([1 - change, change]))


def taught(*streams, answers=(SOCCER, SOCCER)):
    triage = Triage()
    for stream in streams:
        for answer in answers:
            triage.remember(waiting(stream, 0), answer)
    return triage


@pytest.mark.parametrize(
    ("answers", "time", "change", "waited_s", "is_carried"),
    [
        ([SOCCER, SOCCER], 2, 0.05, 0, True),
        ([SOCCER, SOCCER], 2, 0.15, 0, False),
        ([SOCCER, SOCCER], 2, 0.15, 2, True),
        ([SOCCER, SOCCER], 2, 0.3, 2, False),
        ([SOCCER, SOCCER], 2, 0.3, 4, True),
        ([SOCCER, SOCCER], 2, 0.6, 4, False),
        ([SOCCER], 2, 0, 2, False),
        ([SOCCER, SOCCER, TENNIS], 2, 0, 2, False),
        ([SOCCER, SOCCER], 1 + MOST_CARRIED_S, 0, 2, False),
    ],
)
def test_an_answer_is_carried_only_for_a_like_picture_a_steady_label_and_a_short_time(
    answers, time, change, waited_s, is_carried
):
    triage, new = taught("a", answers=answers), waiting("a", time, change)
    triage.add(new)
    carried, chosen = triage.take(1, time + waited_s)
    assert (carried, len(chosen)) == (([(new.shot, SOCCER)], 0) if is_carried else ([], 1))


def test_under_overload_the_model_sees_what_has_changed_most_and_little_is_dropped():
    triage = taught(*"abcd")
    for stream, change in zip("abcd", (0.3, 0.4, 0.7, 0.9), strict=True):
        assert triage.add(waiting(stream, 1, change)) == []
    assert [each.shot.stream for each in triage.take(1, 3)[1]] == ["c"]
    [(shot, answer)] = triage.add(waiting("a", 6, 0.3))
    assert (shot.time, answer) == (1, SOCCER)
    assert triage.add(waiting("c", 6, 0.8)) == triage.add(waiting("d", 6, 0.6)) == []
    carried, chosen = triage.take(9, 6)
    assert [(shot.stream, answer) for shot, answer in carried] == [("b", SOCCER)]
    turns = [(each.shot.stream, each.shot.dropped) for each in chosen]
    assert turns == [("d", 1), ("c", 0), ("a", 0)]


@pytest.mark.parametrize("login", ["", "u@", "u:p@", "u:p@ss@", "u:p/a?s#s@"])
def test_an_address_in_an_event_has_no_login(login):
    assert without_login(f"http://{login}h:81/a?id=1") == "http://h:81/a?id=1"
    assert without_login("http://h:81/@name/a") == "http://h:81/@name/a"
