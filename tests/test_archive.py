"""Jobs over many files go on where they stopped."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from drawn import write_video
from synthetic import draw, draw_classes

import sportlens
from sportlens.core.messages import log
from sportlens.core.parallel import map_threads
from sportlens.jobs import resuming as archive
from sportlens.jobs.spreading import check_shared
from sportlens.model.encoders import FastSiglipEncoder


def test_a_killed_job_goes_on_where_it_stopped(run, small_model, encoded, monkeypatch):
    monkeypatch.setenv("SPORTLENS_THREADS", "1")  # With many cores, all would be done at once.
    draw_classes(Path("archive"), {"soccer": 20, "tennis": 20})
    arguments = ["predict", "archive", "-m", str(small_model), "--format=jsonl"]
    with subprocess.Popen([sys.executable, "-m", "sportlens", *arguments], stdout=-1) as job:
        shown = [job.stdout.readline() for _ in range(12)]
        job.kill()
    resumed = run(*arguments)
    assert (resumed.status, 0 < sum(encoded) <= 40 - len(shown)) == (0, True)
    assert resumed.rows == run(*arguments, "--no-resume").rows
    assert len(resumed.rows) == 40


def test_only_changed_and_failed_files_are_done_again(small_model, encoded):
    def answers(model=small_model):
        encoded.clear()
        results = sportlens.predict_files(["a.bmp", "b.bmp", "c.bmp"], model)
        return [getattr(each, "best", None) for each in results], sum(encoded)

    for name in ("a.bmp", "b.bmp"):
        draw("soccer", 0).save(name)
    assert answers() == (["soccer", "soccer", None], 2)
    assert answers() == (["soccer", "soccer", None], 0)
    before = Path("b.bmp").stat()
    for name in ("b.bmp", "c.bmp"):
        draw("tennis", 0).save(name)
    os.utime("b.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and date
    assert answers() == (["soccer", "tennis", "tennis"], 2)

    other = sportlens.load(small_model)
    other.parts.head.bias.setflags(write=True)
    other.parts.head.bias[other.classes.index("chess")] += 100
    assert answers(other) == (["chess"] * 3, 3)


def test_finished_timelines_are_kept_for_their_step(small_model, encoded):
    write_video(
        "a.mp4", [draw(sport, "train 0") for sport in ("soccer", "tennis") for _ in range(40)]
    )
    [first], looks = sportlens.timelines("a.mp4", small_model), sum(encoded)
    assert first == sportlens.timeline("a.mp4", small_model)
    encoded.clear()
    assert (list(sportlens.timelines("a.mp4", small_model)), encoded) == ([first], [])
    assert list(sportlens.timelines("a.mp4", small_model, step=2))
    assert sum(encoded) > looks


def test_results_that_nobody_uses_are_dropped(small_model, monkeypatch):
    monkeypatch.setenv("SPORTLENS_CACHE", "cache")
    draw("soccer", 0).save("a.png")
    list(sportlens.predict_files("a.png", small_model, resume=False))
    assert not Path("cache/results-2.sqlite").exists()
    list(sportlens.predict_files("a.png", small_model))
    with closing(sqlite3.connect("cache/results-2.sqlite", isolation_level=None)) as database:
        assert database.execute("UPDATE entries SET used = used - 31 * 86400").rowcount == 1
        list(sportlens.predict_files([], small_model))
        assert not database.execute("SELECT * FROM entries").fetchall()


def test_each_video_is_kept_as_soon_as_it_is_done(small_model, encoded, monkeypatch):
    for name in "abc":
        write_video(f"{name}.mp4", [draw("soccer", name)] * 5)
    encode = FastSiglipEncoder.encode

    def failing_after_one(*arguments):
        if encoded:
            raise MemoryError
        return encode(*arguments)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setenv("SPORTLENS_THREADS", "1")
        patch.setattr(FastSiglipEncoder, "encode", failing_after_one)
        list(sportlens.predict_files(["a.mp4", "b.mp4", "c.mp4"], small_model))
    assert len(encoded) == 1
    assert len(list(sportlens.predict_files(["a.mp4", "b.mp4", "c.mp4"], small_model))) == 3
    assert len(encoded) == 3


def test_a_warning_about_a_file_is_said_again_with_its_stored_result(small_model, monkeypatch):
    said, done = [], []

    def work(model, paths):
        done.extend(paths)
        map_threads(lambda path: log.warning("%s: it is 100%% cut off", path), paths[1:])
        log.warning("The device is slow")
        return [b"a\nb"] * len(paths)

    monkeypatch.setattr(
        log, "callHandlers", lambda r: r.levelno > 20 and said.append(r.getMessage())
    )
    for name in (names := ["a.png", "a.png copy.png"]):
        Path(name).touch()
    model, job = sportlens.load(small_model), archive.FileJob("Testing", work, 8)
    assert list(archive.each_file(model, names, job, True)) == [b"a\nb"] * 2
    assert said == ["a.png copy.png: it is 100% cut off", "The device is slow"]
    said.clear()
    assert list(archive.each_file(model, [f"./{n}" for n in names], job, True)) == [b"a\nb"] * 2
    assert (said, len(done)) == (["./a.png copy.png: it is 100% cut off"], 2)


def test_results_that_vanish_during_a_run_are_computed_again(small_model, monkeypatch):
    monkeypatch.setenv("SPORTLENS_CACHE", "cache")
    monkeypatch.setattr(archive, "READ_AHEAD", 2)
    sports = ["soccer", "tennis", "tennis", "soccer", "tennis"]
    for index, sport in enumerate(sports):
        draw(sport, 0).save(f"{index}.png")
    paths = sorted(Path().glob("*.png"))
    list(sportlens.predict_files(paths[:4], small_model))
    best = []
    for result in sportlens.predict_files(paths, small_model):
        best.append(result.best)
        shutil.rmtree("cache", ignore_errors=True)
    assert best == sports


def test_a_class_name_need_not_be_utf_8(small_model):
    model, name = sportlens.load(small_model), os.fsdecode(b"caf\xe9")
    model.parts.description.classes[0] = name
    draw("soccer", 0).save("a.png")
    assert name in next(sportlens.predict_files("a.png", model)).scores


def test_a_worker_with_other_files_says_so():
    Path("a.mp4").write_bytes(b"12")
    check_shared({Path("a.mp4"): 1})  # it is still being recorded
    for sizes in ({Path("a.mp4"): 3}, {Path("gone.mp4"): 2}):
        with pytest.raises(sportlens.ClusterError, match="same path on every machine"):
            check_shared(sizes)
