"""Searching an archive whose files are copied, moved, replaced and spelt in other ways."""

import os
import shutil
import subprocess
import sys
import time
import unicodedata
from pathlib import Path

import pytest
from drawn import write_video
from released import run_released
from searched import scenes
from synthetic import draw

import sportlens
from sportlens.catalogue.negation import split_negation


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A folder with a video and a photo, and its index, as the second release wrote it."""
    root = tmp_path_factory.mktemp("originals").resolve()
    write_video(root / "a/match.mp4", scenes(("chess", 8), ("tennis", 8)))
    draw("soccer", 1).save(root / "a/pitch.bmp")
    code = """if True:
        import sys
        sportlens.index(sys.argv[1] + "/a", store=sys.argv[1] + "/store")
        print(sportlens.search(store=sys.argv[1] + "/store"))
        print(sportlens.search("a chess board", store=sys.argv[1] + "/store"))"""
    (root / "found.txt").write_text(run_released(code, root, commit="3248503"))
    return root


@pytest.fixture
def a(originals):
    """An indexed copy of that folder. The index knows the originals too, which are out of reach."""
    shutil.copytree(originals / "store", "sportlens-store")
    shutil.copytree(originals / "a", "a")
    (originals / "a").rename(originals / "away")
    assert sportlens.index("a").recognised == 2
    yield Path("a").resolve()
    (originals / "away").rename(originals / "a")


def found(**filters):
    return {(os.path.relpath(hit.path), hit.problem) for hit in sportlens.search(**filters)}


def in_folder(name):
    return {(f"{name}/match.mp4", None), (f"{name}/pitch.bmp", None)}


def test_an_index_of_the_second_release_opens_whole(originals):
    store = shutil.copytree(originals / "store", "store")
    hits = [sportlens.search(words, store=store) for words in (None, "a chess board")]
    assert [len(each) for each in hits] == [3, 1]
    shown = "".join(f"{each}\n" for each in hits).replace(", problem=None", "")
    assert shown == (originals / "found.txt").read_text()
    assert sportlens.index(originals / "a", store=store).unchanged == 2


@pytest.mark.parametrize("copy", ["0", "b"])  # One sorts before the first folder, and one after it.
def test_a_copy_is_named_and_cut_once_the_first_file_is_deleted_or_replaced(a, run, copy):
    shutil.copytree(a, copy)
    sportlens.index(copy)
    assert (found(folder="a"), found(folder=copy)) == (in_folder("a"), in_folder(copy))
    [earlier] = sportlens.search(sport="chess", folder="a")
    write_video(a / "match.mp4", scenes(("basketball", 8)))
    draw("basketball", 1).save(a / "pitch.bmp")  # It keeps its size.
    assert found() == found(folder="a") == in_folder(copy)
    assert os.path.relpath(earlier.as_segment().path) == f"{copy}/match.mp4"
    shutil.rmtree(a)
    assert found() == in_folder(copy)
    result = run("search", "a chess board", "--reel=r.mp4")
    assert (result.status, f"{copy}/match.mp4" in result.out) == (0, True)


@pytest.mark.parametrize("output", ["--reel=r.mp4", "-or.edl", "-or.fcpxml", "-or.otio"])
def test_replaced_footage_is_never_cut(a, run, output):
    write_video(a / "match.mp4", scenes(("basketball", 16)))
    result = run("search", "--sport=chess", "--folder=a", output)
    assert (result.status, result.out, list(Path().glob("r.*"))) == (1, "", [])
    assert f"Error: {a}/match.mp4: it has changed since it was indexed. Index again" in result.err


def test_a_change_that_keeps_size_and_date_is_seen_and_a_touch_does_no_harm(a, run):
    before = (a / "pitch.bmp").stat()
    draw("basketball", 1).save(a / "pitch.bmp")
    [row] = run("search", "--sport=soccer", "--folder=a", "--format=jsonl").rows
    assert row["problem"] == "changed"
    os.utime(a / "pitch.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(sportlens.DataError, match="Index again"):
        sportlens.search(sport="soccer", folder="a")[0].as_segment()
    (a / "match.mp4").touch()
    assert run("search", "--sport=chess", "--reel=r.mp4").status == 0


@pytest.mark.parametrize("leaves_mount_point", [True, False])
def test_a_share_that_is_away_keeps_its_rows_when_a_copy_is_indexed(a, leaves_mount_point):
    shutil.copytree(a, "local")
    a.rename("unmounted")
    if leaves_mount_point:
        a.mkdir()
    assert sportlens.index("local", prune=True).recognised == 2
    assert found() == in_folder("local")
    shutil.rmtree("local")
    Path("unmounted").replace(a)
    assert found() == found(folder="a") == in_folder("a")


def test_a_renamed_folder_and_a_moved_file_leave_their_old_place(a):
    a.rename("b")
    result = sportlens.index("b")
    assert (result.recognised, result.gone, found()) == (2, 0, in_folder("b"))
    with pytest.raises(sportlens.DataError, match="no file below"):
        sportlens.search(folder="a")
    Path("c").mkdir()
    Path("b/pitch.bmp").rename("c/pitch.bmp")
    sportlens.index("c")
    assert found(folder="b") == {("b/match.mp4", None)}
    Path("c/pitch.bmp").rename("b/pitch.bmp")
    assert found() == in_folder("b")


@pytest.mark.parametrize(("on_disk", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_folder_is_found_in_any_spelling_and_through_any_link(a, on_disk, typed):
    top, link, other = (unicodedata.normalize(on_disk, name) for name in ("Köln", "été", "축구"))
    shutil.copytree(a, f"elsewhere/{other}")
    Path(top).mkdir()
    Path(top, link).symlink_to(Path("elsewhere").resolve())
    Path("shortcut").symlink_to(top)
    sportlens.index(top)
    ways = ["Köln", "Köln/été/", "shortcut/été/축구", "elsewhere", "a/../elsewhere/축구"]
    for way in ways:
        assert found(folder=unicodedata.normalize(typed, way)) == in_folder(f"{top}/{link}/{other}")
    with pytest.raises(sportlens.DataError, match="no file below"):
        sportlens.search(folder="else")


def test_decomposed_words_find_what_composed_ones_do(a):
    for words in ("un échiquier", "체스판"):
        composed = sportlens.search(words)
        assert composed
        assert sportlens.search(unicodedata.normalize("NFD", words)) == composed


def test_words_that_are_not_understood_are_named(a, run):
    long = run("search", "a chess board with many pieces on it, " * 9, "and a zebra")
    assert (long.status, "end is not understood" in long.err) == (0, True)
    assert "and a zebra”" in long.err
    negated = run("search", "a chess board, except swimming")
    assert "“except swimming” is not understood" in negated.err
    assert negated.out == (plain := run("search", "a chess board")).out
    assert (bool(plain.out), plain.err) == (True, "")
    only = run("search", "NOT swimming")
    assert (only.status, "“not swimming” is not understood" in only.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("any sport except swimming, golf or tennis", "any sport"),
        ("anything but swimming", "anything"),
        ("tennis but not doubles", "tennis"),
        ("a cyclist without a helmet", "a cyclist"),
        ("an empty court, no players", "an empty court"),
        ("a court with no players", "a court"),
        ("a ball that isn\u2019t round", "a ball that"),
        ("sport -swimming outdoors", "sport outdoors"),
        ("alles außer schwimmen", "alles"),
        ("tous les sports sauf la natation", "tous les sports"),
        ("水泳以外のスポーツ", "スポーツ"),
        *(
            (text, text)
            for text in (
                "a no-look pass by no. 10",
                "a knot, exceptionally tight",
                "gol no estádio",
                "tired but happy after a 2-1 win - at last",
                "sent to the sin bin",
            )
        ),
    ],
)
def test_only_what_rules_something_out_is_left_out(text, wanted):
    kept, negated = split_negation(text)
    assert (kept, bool(negated)) == (wanted, text != wanted)


def test_a_photo_and_its_live_video_are_one_result():
    pairs = {  # Each photo shows chess. The last three videos are footage of their own.
        "IMG_1.jpg": ("IMG_1.MOV", "chess", 2),
        "IMG_2.JPG": ("img_2_HEVC.mp4", "chess", 3),
        "long.jpg": ("long.mp4", "chess", 8),
        "unlike.jpg": ("unlike.mp4", "soccer", 2),
        "apart.jpg": ("clips/apart.mp4", "chess", 2),
    }
    for photo, (video, sport, seconds) in pairs.items():
        write_video(f"p/{video}", [draw(sport, photo)] * 5 * seconds)
        draw("chess", photo).save(f"p/{photo}")
    sportlens.index("p")
    wanted = {*pairs, "long.mp4", "apart.mp4"}
    for hits in (sportlens.search("a chess board"), sportlens.search(sport="chess")):
        assert sorted(Path(hit.path).name for hit in hits) == sorted(wanted)
    assert found(sport="soccer") == {("p/unlike.mp4", None)}
    Path("p/IMG_1.jpg").unlink()
    sportlens.index("p")
    assert ("p/IMG_1.MOV", None) in found()


@pytest.mark.parametrize("delay_s", [0, 0.3, 0.9])
def test_a_server_that_is_still_loading_stops_cleanly(a, delay_s):
    command = [sys.executable, "-m", "sportlens", "serve", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "Serving" in process.stderr.readline()
        time.sleep(delay_s)
        process.terminate()
        assert (process.stderr.read(), process.wait()) == ("", 0)
