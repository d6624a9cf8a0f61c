import hashlib
import json
import shutil
import zipfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from drawn import write_video
from PIL import Image, ImageDraw, ImageOps
from playground import moment
from rig import Receiver, Server, ffmpeg, stream_file, until
from synthetic import draw
from test_serve import serving
from typed import has_type

import sportlens
from sportlens.copies.identify import identify_each
from sportlens.copies.references import LIVE_S
from sportlens.media.images import to_jpeg
from sportlens.monitor.inbox import ReferenceFrame
from sportlens.monitor.live_copies import CopyFinder
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream
from sportlens.store.records import Store

SIZE, RATE = (320, 180), 12
FIELD = draw("basketball", 3).resize(SIZE)


frame = partial(moment, FIELD)


def play(game, start_s, seconds, rate=RATE):
    return [frame(game, start_s + index / rate) for index in range(seconds * rate)]


def with_logo(picture):
    picture = ImageOps.mirror(picture)
    ImageDraw.Draw(picture).rectangle((10, 10, 80, 35), "red")
    return picture


def inset(picture):
    ground = draw("soccer", 1).resize(SIZE)
    ground.paste(picture.resize((192, 108)), (110, 15))
    return ground


EDITS = {
    "mirror and logo": with_logo,
    "crop": lambda p: p.crop((10, 25, 270, 171)),
    "inset": inset,
    "letterboxed in portrait": lambda p: ImageOps.pad(p, (320, 568)),
    "high in a white frame": lambda p: ImageOps.pad(
        p, (320, 700), color="white", centering=(0, 0.2)
    ),
    "pillar-boxed": lambda p: ImageOps.pad(p, (1000, 180)),
    "rotation and colour": lambda p: p.rotate(3).convert("L").point(lambda v: 40 + 0.7 * v),
}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "final.mp4"
    write_video(path, play("final", 0, 40), RATE)
    return path


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_is_found_with_its_span_and_offset(reference, edit):
    frames = [*play("other", 0, 4, 10), *play("final", 21.3, 9, 10), *play("other", 9, 4, 10)]
    write_video("q.mp4", list(map(EDITS[edit], frames)), 10)
    [match] = sportlens.identify("q.mp4", reference)
    assert match.offset_s == pytest.approx(17.3, abs=0.2)
    assert (match.start_s, match.end_s) == pytest.approx((4, 13), abs=1)


def test_a_long_break_ends_a_match(reference):
    black = [Image.new("RGB", SIZE)] * 26 * 4
    write_video("q.mp4", [*play("final", 0, 7, 4), *black, *play("final", 33, 7, 4)], 4)
    spans = [(round(m.start_s), round(m.end_s)) for m in sportlens.identify("q.mp4", reference)]
    assert spans == [(0, 7), (33, 40)]


def test_other_play_black_frames_and_stills_are_no_match(run, reference):
    slides = [Image.new("RGB", SIZE), *(draw("chess", n).resize(SIZE) for n in range(6))]
    write_video("stills.mp4", [slide for slide in slides for _ in range(2 * RATE)], RATE)
    write_video("other.mp4", play("other", 0, 20), RATE)
    write_video("tall.mp4", [ImageOps.pad(p, (320, 568)) for p in play("other", 0, 10)], RATE)
    result = run(
        "identify",
        "other.mp4",
        "tall.mp4",
        "stills.mp4",
        "--reference",
        reference,
        "stills.mp4",
        "--format=jsonl",
    )
    assert (result.status, result.out) == (0, "")
    assert not Path("sportlens-store").exists()


@pytest.mark.parametrize("card", ["testsrc", "testsrc2", "smptehdbars"])
def test_a_test_card_is_no_match(programs, card):
    ffmpeg("-f", "lavfi", "-i", f"{card}=s=320x180:r=8:d=8", "-pix_fmt", "yuv420p", "card.mp4")
    assert sportlens.identify("card.mp4", "card.mp4") == []


def test_references_are_added_searched_and_removed(run, reference):
    write_video("b.mp4", play("b", 0, 10), RATE)
    write_video("q.mp4", [*play("final", 5, 8), *play("b", 1, 8)], RATE)
    assert len(run("references", "--add", reference, "b.mp4", "--format=jsonl").rows) == 2
    Path("b.mp4").unlink()

    def matches():
        rows = run("identify", "q.mp4", "--format=jsonl").rows
        return [(Path(row["reference"]).name, round(row["offset_s"])) for row in rows]

    assert matches() == [("final.mp4", 5), ("b.mp4", -7)]
    assert run("references", "--remove", "b.mp4").status == 0
    assert matches() == [("final.mp4", 5)]
    assert "not a reference" in run("references", "--remove", "b.mp4").err
    Path("broken.mp4").write_text("x")
    result = run("identify", "--reference", reference, "broken.mp4", "q.mp4", "--format=jsonl")
    assert (result.status, len(result.rows)) == (1, 1)


def test_a_copy_ten_minutes_late_is_one_event_with_evidence(run, small_model, page, monkeypatch):
    monkeypatch.setattr("sportlens.monitor.live_copies.REINDEX_S", 0)
    streams = [
        Stream(url="x", name=name, reference=name == "feed") for name in ("feed", "copy", "other")
    ]
    blank, plan = to_jpeg(FIELD), Plan(streams=streams)
    with closing(Store(Path("sportlens-store"))) as store:
        finder = CopyFinder(store, recorder := Recorder(store, plan), plan)
        ticks = np.arange(0, LIVE_S - 20, 0.25).tolist()
        finder.record(
            [
                ReferenceFrame("feed", t, to_jpeg(frame("final", t)) if t < 90 else blank)
                for t in ticks
            ]
        )
        for time_s in np.arange(610.1, 680, 5).tolist():
            for stream, game in (("copy", "final"), ("other", "other")):
                jpeg = to_jpeg(with_logo(frame(game, time_s - 600)))
                finder.record([Screenshot(stream, time_s, time_s, jpeg, None, "x", 1, 0)])
                recorder.writer.flush()
        [event] = store.events()
    assert (event["stream"], event["reference"], round(event["delay_s"])) == ("copy", "feed", 600)
    assert has_type(event, sportlens.MatchEvent)

    assert run("evidence", event["id"], "-o", "e.zip").status == 0
    with zipfile.ZipFile("e.zip") as bundle:
        manifest = json.loads(bundle.read("evidence.json"))
        shots = [shot for pair in manifest["pairs"] for shot in pair.values()]
        assert [hashlib.sha256(bundle.read(s["file"])).hexdigest() for s in shots] == [
            s["sha256"] for s in shots
        ]
    assert (len(shots), "sportlens" in manifest["versions"]) == (6, True)
    with serving(small_model, Path("sportlens-store")) as client:
        page.goto(str(client.base_url))
        page.locator("#matches", has_text="s late").wait_for()
        pictures = page.locator("#matches img")
        until(lambda: pictures.evaluate_all("all => all.map(i => i.naturalWidth)") == [320, 320])
    Path("sportlens-store/screenshots/0/1.jpg").write_bytes(blank)
    assert "has changed" in run("evidence", event["id"], "-o", "again.zip").err


def test_watch_finds_copies_of_a_live_feed_and_of_a_file(programs, reference, small_model):
    write_video("live.mp4", play("live", 0, 30), RATE)
    for name, source in (("a", "live.mp4"), ("b", reference), ("feed", "live.mp4")):
        edit = "null" if name == "feed" else "hflip"
        ffmpeg("-i", source, "-vf", edit, "-g", RATE, "-preset", "ultrafast", f"{name}.mp4")
    with Server(".") as server, Receiver() as receiver:
        for name in ("feed", "a", "b"):
            server.publish(name, f"{name}.mp4")
        options = {"reference": reference, "webhook": receiver.url}
        urls, found = {name: server.url(name) for name in ("feed", "a", "b")}, {}
        listed = stream_file(urls, references=["feed"])
        with closing(
            sportlens.watch(listed, small_model, interval=1, duration=90, **options)
        ) as events:
            while len(found) < 2:
                if (event := next(events))["event"] == "match":
                    found[event["stream"]] = event
            until(lambda: all(event in receiver.events for event in found.values()))
    assert (found["a"]["reference"], found["b"]["reference"]) == ("feed", str(reference))


def test_the_real_copies(shared):
    folder = shared / "video/copies"
    matches = sportlens.identify(
        [folder / f"q0{n}.mp4" for n in (3, 4, 5)], folder / "reference.mp4"
    )
    assert [round(match.offset_s) for match in matches] == [53, 37]


def test_a_bad_reference_is_named_and_one_can_be_indexed_anew(run):
    write_video("originals/a.mp4", play("a", 0, 8), RATE)
    FIELD.save("originals/cover.jpg")
    result = run("identify", "originals/a.mp4", "--reference", "originals", "--format=jsonl")
    assert (result.status, len(result.rows), "cover.jpg" in result.err) == (1, 1, True)
    again = ("--remove", "originals/a.mp4")
    for options in ((), again):
        assert len(run("references", "--add", again[1], *options, "--format=jsonl").rows) == 1


def test_an_overwritten_reference_is_replaced_and_a_deleted_folder_is_removed(run):
    write_video("r/final.mp4", play("old", 0, 8), RATE)
    write_video("r2/final.mp4", play("other", 0, 2), RATE)
    shutil.copy("r/final.mp4", "old.mp4")
    sportlens.references(add=["r", "r2"])
    write_video("r/final.mp4", play("new", 0, 8), RATE)
    assert len(sportlens.references(add="r2/../r")) == 2
    assert [m.path for m in sportlens.identify(["old.mp4", "r/final.mp4"])] == ["r/final.mp4"]
    shutil.rmtree("r")
    [row] = run("references", "--remove", "r/", "--format=jsonl").rows
    assert Path(row["path"]).parent.name == "r2"


def test_the_cache_saves_work_and_never_changes_an_answer(monkeypatch):
    write_video("a.mp4", play("a", 0, 7, 4), 4)
    monkeypatch.setenv("SPORTLENS_CACHE", "cache")
    [match] = sportlens.identify("a.mp4", "a.mp4")
    [entry] = Path("cache").glob("*.sqlite")
    whole = entry.read_bytes()
    with monkeypatch.context() as patch:
        patch.delattr("sportlens.copies.references._read_frames")
        assert sportlens.identify("a.mp4", "a.mp4") == [match]
    for start in (0, len(whole) // 2, len(whole) - 1000):
        entry.write_bytes(whole[:start] + bytes(500) + whole[start + 500 :])
        assert sportlens.identify("a.mp4", "a.mp4") == [match]
    results = identify_each(["a.mp4", "a.mp4"], ["a.mp4"], None)
    assert next(results) == match
    shutil.rmtree("cache")
    assert list(results) == [match]
    Path("cache").touch()  # nothing can be written below a file, even by root
    assert sportlens.identify("a.mp4", "a.mp4") == [match]
