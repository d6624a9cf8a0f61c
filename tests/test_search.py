"""Indexing an archive, and searching it."""

import csv
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import opentimelineio as otio
import pytest
from drawn import write_video
from playwright.sync_api import expect
from rig import served, until
from searched import scenes
from synthetic import draw, draw_classes

import sportlens
from sportlens.catalogue import queries
from sportlens.catalogue.archive import Archive
from sportlens.catalogue.database import Catalogue
from sportlens.catalogue.results import ranked
from sportlens.catalogue.shots import SHOT, Content, packed
from sportlens.core.arrays import unit
from sportlens.networks.backbone import find_backbone
from sportlens.networks.graphs.siglip_text import SiglipTextTower


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    root = tmp_path_factory.mktemp("archive").resolve()
    write_video(root / "media/tv/<b>a.mp4", scenes(("soccer", 12), ("chess", 8), (None, 8)))
    write_video(root / "media/tv/b.ts", scenes(("swimming", 8), ("tennis", 8)))
    draw_classes(root / "media/photos", {"chess": 1, "basketball": 1})
    assert sportlens.index(root / "media", store=root / "store").added == 4
    return root


@pytest.fixture
def archive(indexed):
    """A copy of the archive and of its index, which recognises the files at their new place."""
    shutil.copytree(indexed / "media", "media")
    shutil.copytree(indexed / "store", "sportlens-store")
    with closing(Catalogue(Path("sportlens-store"))) as catalogue:
        catalogue.run("DELETE FROM files")
    assert sportlens.index("media", lambda: 1 / 0, relabel=False).recognised == 4
    return Path("media").resolve()


def spans(hits):
    return {(Path(hit.path).name, hit.start_s, hit.end_s) for hit in hits}


def test_words_in_any_language_a_picture_and_a_moment_find_their_spans(run, archive):
    chess = {("<b>a.mp4", 12, 20), ("000.jpg", None, None)}
    for words in ("a chess board", "ein Schachbrett"):
        assert spans(sportlens.search(words)[:2]) == chess
    rows = run(
        "search", "a", "chess board", "--folder", "media/tv", "--limit=1", "--format=jsonl"
    ).rows
    assert [(row["start_s"], row["end_s"], row["label"]) for row in rows] == [(12, 20, "chess")]
    assert spans(sportlens.search(like=draw("chess", "other"))[:2]) == chess
    [hit] = sportlens.search(like=archive / "tv/b.ts", at=12, limit=1)
    assert (hit.start_s, hit.end_s, hit.score) == (8, 16, pytest.approx(1, abs=0.03))
    assert spans(sportlens.search(sport="football")) == {("<b>a.mp4", 0, 12)}
    nothing = run("search", "a lion eating a zebra")
    assert (nothing.status, nothing.out, "Nothing" in nothing.err) == (0, "", True)
    assert sportlens.search("a chess board", sport="swimming") == []


def test_results_go_to_timelines_formats_a_reel_and_an_editor(run, archive):
    start = ["search", "a chess board", "--limit=2"]
    for name in ("r.csv", "r.otio", "r.edl", "r.fcpxml", "r.html", "r.vtt"):
        assert run(*start, "-o", name).status == 0
    assert len(list(csv.DictReader(Path("r.csv").read_text().splitlines()))) == 2
    assert otio.adapters.read_from_file("r.otio").duration().to_seconds() == 8 + 3
    assert "00:00:12.000 --> 00:00:20.000" in Path("r.vtt").read_text()
    assert run(*start, "--reel=r.mp4", "--pad=1").status == 0
    with av.open("r.mp4") as reel:
        assert reel.duration / 1e6 == pytest.approx(10 + 3, abs=0.3)


def test_a_second_run_follows_moves_changes_deletions_and_a_lost_share(run, archive, encoded):
    def again(*options):
        [row] = run("index", "media", "--format=jsonl", *options).rows
        return {key: count for key, count in row.items() if count}

    (archive / "tv/b.ts").rename(archive / os.fsdecode(b"caf\xe9.ts"))
    assert (again(), encoded) == ({"unchanged": 3, "recognised": 1}, [])
    assert Path(sportlens.search(like=draw("swimming", "train 0"))[0].path).parent == archive
    (archive / "tv").rename("unmounted")
    (archive / "tv").mkdir()
    assert again("--prune") == {"unchanged": 3, "out_of_reach": 1}
    archive.rename("away")
    assert run("index", "media").status == 1
    assert len(sportlens.search(sport="chess")) == 2
    Path("away").rename(archive)
    shutil.rmtree(archive / "photos/chess")
    draw("soccer", 5).save(archive / "photos/basketball/000.jpg")
    (archive / "broken.mp4").write_text("x")
    assert again() == {"added": 1, "unchanged": 1, "gone": 1, "out_of_reach": 1, "errors": 1}
    assert len(sportlens.search(sport="chess")) == 1
    again("--prune")
    with closing(Catalogue(Path("sportlens-store"))) as catalogue:
        assert catalogue.value("SELECT COUNT(DISTINCT content) FROM thumbnails") == 3


def test_a_new_model_labels_the_archive_without_its_files(run, archive, small_model, clip_model):
    shutil.rmtree(archive)
    rows = run("search", "-m", small_model, "--sport=soccer,tennis", "--format=jsonl").rows
    assert [(r["start_s"], r["end_s"], r["label"]) for r in rows] == [
        (0, 12, "soccer"),
        (8, 16, "tennis"),
    ]
    run("index", "media", "--labels", "board game")
    assert {hit.label for hit in sportlens.search()} == {"board game"}
    assert "needs a model of images" in run("search", "-m", clip_model).err


def test_a_killed_run_keeps_what_it_finished(run):
    def count():
        with closing(Catalogue(Path("sportlens-store"))) as catalogue:
            return catalogue.value("SELECT COUNT(*) FROM files")

    for number in range(8):
        write_video(f"v/{number}.mp4", [draw("soccer", f"{number} {n // 5}") for n in range(40)])
    with subprocess.Popen([sys.executable, "-m", "sportlens", "index", "v"]) as process:
        until(count, 120)
        process.send_signal(signal.SIGKILL)
    done, result = count(), sportlens.index("v")
    assert (result.unchanged, result.added) == (done, 8 - done)
    with closing(sqlite3.connect("sportlens-store/index.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    assert "newer sportlens" in run("search", "grass").err


def test_neighbours_are_one_result_and_one_video_does_not_fill_the_list():
    rng = np.random.default_rng(0)
    query = unit(rng.standard_normal(768)).astype(np.float32)
    cosines = {"long": np.tile([0.9, 0.91, 0.9, 0, 0, 0], 400), "short": [0, 0.8, 0], "none": [0.1]}
    with closing(Catalogue(Path("s"))) as catalogue:
        for name, own in cosines.items():
            shots, own = np.zeros(len(own), SHOT), np.array(own)[:, None]
            shots["start_s"], shots["label"] = 4 * np.arange(len(own)), -1
            shots["end_s"] = shots["start_s"] + 4
            rows = own * query + np.sqrt(1 - own**2) * unit(rng.standard_normal((len(own), 768)))
            content = Content(False, shots, [], packed(rows), [])
            catalogue.set_file(name, "", catalogue.add_content(name, "", content))
        archive = Archive(catalogue)
        found = archive.similarities(query)
    assert found == pytest.approx(np.concatenate(list(cosines.values())), abs=0.16)
    assert found[-1] == pytest.approx(unit(rows)[0] @ query, abs=0.002)
    hits = ranked(archive, queries.of_features(query), found, found > -1, 4, "")
    assert [(hit.path, hit.end_s - hit.start_s) for hit in hits] == [("long", 12)] * 3 + [
        ("short", 4)
    ]


def test_the_quick_text_tower_agrees_with_the_exact_one():
    tower, words = (
        SiglipTextTower(find_backbone("google/siglip2-base-patch16-224")),
        "ein tor im regen",
    )
    assert unit(tower.encode_quickly(words)) @ unit(tower.encode([words])[0]) > 0.995


def test_mistakes_are_named(run, archive):
    for arguments, message in (
        ([], "give some words"),
        (["x", "--like=a.jpg"], "not both"),
        (["--like=a.jpg"], "a.jpg"),
        (["x", "--limit=0"], "--limit"),
        (["x", "--store=nowhere"], "no index is there"),
        (["x", "--sport=socer"], "no such label"),
        (["x", "--folder=elsewhere"], "no file below"),
        (["x" * 2000], "letters"),
    ):
        result = run("search", *arguments)
        assert result.status and message in result.err, result.err


def test_the_page_searches_plays_finds_more_and_exports(archive, page):
    with served("--token=t") as client:
        assert client.get("/api/thumbnails/1-0.jpg").status_code == 401
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(f"{client.base_url}/search")
        page.get_by_label("token").fill("t")
        page.get_by_role("button", name="Open").click()
        expect(page.locator("#sports")).to_contain_text("8 s, 1 photo", timeout=60_000)
        page.get_by_label("Words").fill("a chess board")
        page.get_by_label("Words").press("Enter")
        expect(page.locator("#found")).to_contain_text("for “a chess board”", timeout=60_000)
        card = page.locator("article", has_text="0:12–0:20")  # noqa: RUF001
        card.get_by_role("button", name="Play <b>a.mp4").click()
        page.wait_for_function(
            "() => (v => v.readyState > 1 && v.currentTime > 12.1)(document.querySelector('video'))"
        )
        assert page.evaluate("document.querySelector('video').currentTime") < 20
        page.get_by_role("button", name="Close").click()
        card.get_by_label("Select").check()
        card.get_by_role("button", name="More like this").click()
        expect(page.locator("#found")).to_contain_text("like that shot")
        expect(page.locator("article img[src]").first).to_be_visible()
        page.get_by_label("Export as").select_option("csv")
        with page.expect_download() as download:
            page.get_by_role("button", name="Export").click()
        assert "<b>a.mp4,12.0,20.0,a chess board" in download.value.path().read_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.get_by_label("Words").fill("a lion eating a zebra")
        page.get_by_label("Words").press("Enter")
        expect(page.locator("#found")).to_contain_text("Nothing fits")


def test_words_favour_the_sport_that_they_describe():
    bonuses = queries.of_words("skaters chase a puck").bonuses
    assert "hockey" in max(bonuses, key=bonuses.get)
    assert bonuses["ice hockey"] > bonuses["soccer"] >= 0


def test_a_photo_joins_any_videos_edit_list_and_a_missing_file_is_explained(archive, run):
    write_video("fast.mp4", scenes(("chess", 6)), rate=30)
    photo = str(next(archive.rglob("*.jpg")))
    both = [sportlens.Segment(photo, 0, 3, "a", 1), sportlens.Segment("fast.mp4", 0, 1, "b", 1)]
    sportlens.write_edit(both, "both.edl")
    clips = otio.adapters.read_from_file("both.edl", rate=30).find_clips()
    assert [clip.duration().value for clip in clips] == [90, 30]
    (archive / "tv/<b>a.mp4").unlink()
    result = run("search", "--sport=chess", "--reel=a.mp4")
    assert result.status == 1
    assert "a.mp4: it is no longer there" in result.err
