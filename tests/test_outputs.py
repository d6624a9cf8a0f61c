"""No output takes the place of a user's file, and finished work survives a failure."""

import errno
import ntpath
import os
import subprocess
import sys
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import jinja2
import pytest
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from synthetic import draw

import sportlens
from sportlens import OutputError, Segment
from sportlens.core import pages
from sportlens.core.names import folded, folder_names, safe_name, with_extension
from sportlens.core.storage import atomic, atomic_folder, check_new_folder, file_state
from sportlens.core.storage.scratch import PREFIX, remove_drafts
from sportlens.outputs import cuts, writers
from sportlens.training import train as train_module


def tree(folder="."):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*"))


@pytest.fixture(params=["hard links", "no hard links"])
def any_disk(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", refuse)


@pytest.fixture
def timeline(run, monkeypatch):
    """The command on two drawn videos, with two fixed segments each in place of a model's."""
    for name in "ab":
        write_video(f"{name}.mp4", [draw("soccer", name).resize((64, 48))] * 10)

    def run_timeline(*arguments, meanwhile=lambda: None):
        def timelines(paths, *_, **__):
            meanwhile()
            for path in map(str, paths):
                yield [Segment(path, 0, 1, "serve", 1), Segment(path, 1, 2, "lob", 1)]

        monkeypatch.setattr(sportlens, "timelines", timelines)
        return run("timeline", *arguments)

    model = SimpleNamespace(
        tags=[], finds_moments=False, takes_clips=True, classes=[], tag_values={}
    )
    monkeypatch.setattr(sys.modules["sportlens.cli.timeline"], "chosen_model", lambda *_: model)
    return run_timeline


def test_a_file_that_appears_meanwhile_stays_and_so_does_the_result(any_disk):
    with pytest.raises(OutputError, match=r"is in .*x-2\.csv"), atomic(Path("x.csv")) as draft:
        draft.write_text("ours")
        Path("x.csv").write_text("mine")
    assert {p.name: p.read_text() for p in Path().iterdir()} == {"x.csv": "mine", "x-2.csv": "ours"}


def test_a_folder_with_a_file_in_the_way_is_left_as_it_is(any_disk):
    with pytest.raises(OutputError, match="out-2"), atomic_folder(Path("out")) as draft:
        (draft / "deep").mkdir()
        for name in ("deep/a", "b", "c"):
            (draft / name).write_text("ours")
        Path("out/c").write_text("mine")
    assert (tree("out"), Path("out/c").read_text()) == (["c"], "mine")
    assert tree("out-2") == ["b", "c", "deep", "deep/a"]


def test_only_the_file_that_was_there_at_the_start_is_overwritten():
    Path("out").mkdir()
    Path("out/a").write_text("old")
    before = {"a": file_state(Path("out/a"))}
    with pytest.raises(OutputError), atomic_folder(Path("out"), before) as draft:
        (draft / "a").write_text("ours")
        Path("out/a").write_text("mine, and newer")
    assert Path("out/a").read_text() == "mine, and newer"


KILLED = """
import os, sys
from pathlib import Path
from sportlens.core.storage import atomic_folder, file_state, scratch
move, calls = scratch.move_new, []
def dying(*paths):
    calls.append(move(*paths))
    if len(calls) == 2:
        os._exit(9)
scratch.move_new = dying
with atomic_folder(Path("out"), {"a": file_state(Path("out/a"))}) as draft:
    for name in "abc":
        (draft / name).write_text("new")
"""


def test_the_next_run_undoes_what_a_killed_one_left():
    Path("out").mkdir()
    Path("out/a").write_text("old")
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == 9
    assert Path("out/b").exists()
    with pytest.raises(OutputError, match="not empty"):
        check_new_folder(Path("out"))
    assert (tree(), Path("out/a").read_text()) == (["out", "out/a"], "old")


def test_a_live_draft_is_no_leftover():
    with atomic(Path("a")) as first, atomic(Path("b")) as second:
        first.touch()
        second.touch()
    assert tree() == ["a", "b"]


def test_a_report_replaces_only_a_report():
    template = jinja2.Template(pages.SIGNATURE.decode() + "{{ text }}")
    for name in ("first", "second"):
        pages.write_page(Path("r.html"), template, text=name)
    assert Path("r.html").read_text().endswith("second")
    Path("r.html").write_text("mine")
    with pytest.raises(OutputError, match=r"r-2\.html"):
        pages.write_page(Path("r.html"), template, text="third")
    assert Path("r.html").read_text() == "mine"


def test_a_model_is_saved_beside_a_file_that_appears_during_training(small_model, monkeypatch):
    Path("model").mkdir(0o700)
    (model := sportlens.load(small_model)).save("model")
    before = Path("model").stat()

    def fit(*_):
        Path("model/notes.txt").write_text("mine")
        return SimpleNamespace(write=model.write, evaluation=None, history=(), tidy=lambda: None)

    monkeypatch.setattr(train_module, "fit", fit)
    monkeypatch.setattr(train_module, "write_report", lambda *_: None)
    draw("soccer", 0).save("a.png")
    sportlens.train([sportlens.Sample(Path("a.png"), "soccer")], "model", overwrite=True)
    assert tree("model") == sorted([*tree(small_model), "notes.txt"])
    assert Path("model").stat()[:2] == before[:2]


def test_folders_keep_their_identity_and_what_is_saved_in_them(timeline, any_disk):
    def save():
        for name in ("subs", "clips"):
            Path(name, "notes.txt").write_text("mine")

    for name in ("subs", "clips"):
        Path(name).mkdir(0o700)
    Path("clips/lost+found").mkdir()
    before = [Path(name).stat()[:2] for name in ("subs", "clips")]
    result = timeline("a.mp4", "--format=vtt", "-o", "subs", "--cut", "clips", meanwhile=save)
    assert (result.status, tree("subs")) == (0, ["a.vtt", "notes.txt"])
    assert len(list(Path("clips").glob("*/*.mp4"))) == 2
    assert Path("clips/notes.txt").exists()
    assert [Path(name).stat()[:2] for name in ("subs", "clips")] == before


def test_a_list_that_is_saved_meanwhile_stays(timeline):
    result = timeline("a.mp4", "-o", "x.csv", meanwhile=lambda: Path("x.csv").write_text("mine"))
    assert (result.status, "x-2.csv" in result.err, Path("x.csv").read_text()) == (1, True, "mine")
    assert "it exists" in timeline("a.mp4", "-o", "x.csv").err


def test_two_cuts_at_once_keep_the_clips_of_both(timeline):
    def other():
        sportlens.cut_segments([Segment("a.mp4", 0, 0.5, "serve", 1)], "clips")

    assert timeline("a.mp4", "--cut", "clips", meanwhile=other).status == 0
    assert tree("clips/serve") == ["a-00000.000-2.mp4", "a-00000.000.mp4"]


def test_the_same_command_twice_at_once_is_refused(timeline):
    arguments, inner = ("a.mp4", "--cut", "clips"), []
    outer = timeline(*arguments, meanwhile=lambda: inner.append(timeline(*arguments)))
    assert (outer.status, "another run" in inner[0].err) == (0, True)
    assert len(tree("clips")) == 4


@pytest.mark.parametrize("room", [0, 3])
def test_the_same_command_goes_on_after_a_full_disk(timeline, monkeypatch, room):
    cut, calls = cuts.cut, []

    def filling_up(*arguments):
        cut(*arguments)
        calls.append(arguments)
        if len(calls) == room + 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cuts, "cut", filling_up)
    arguments = ("a.mp4", "b.mp4", "-o", "out/list.csv", "--cut", "out")
    assert "No space left" in timeline(*arguments).err
    assert len(list(Path("out").rglob("*.mp4"))) == room
    assert "not empty" in timeline("b.mp4", "--cut", "out").err
    assert (timeline(*arguments).status, len(calls)) == (0, 5)
    assert (len(tree("out")), len(Path("out/list.csv").read_text().splitlines())) == (7, 5)
    assert "it exists" in timeline(*arguments).err


def test_an_unfinished_list_that_was_edited_is_not_replaced(timeline):
    arguments = ("a.mp4", "missing.mp4", "-o", "list.csv")
    assert timeline(*arguments).status == 1
    Path("list.csv").write_text("corrected")
    assert "it exists" in timeline(*arguments).err
    assert timeline("a.mp4", "-o", "other.csv").status == 0
    assert tree() == ["a.mp4", "b.mp4", "list.csv", "other.csv"]


def test_a_missing_video_costs_only_its_own_clips(timeline):
    segments = [Segment(path, 0, 1, "serve", 1) for path in ("late.mp4", "a.mp4")]
    with pytest.raises(sportlens.UnreadableError, match=r"late\.mp4"):
        sportlens.cut_segments(segments, "clips")
    kept = file_state(Path("clips/serve/a-00000.000.mp4"))
    Path("b.mp4").rename("late.mp4")
    sportlens.cut_segments(segments, "clips")
    assert tree("clips") == ["serve", "serve/a-00000.000.mp4", "serve/late-00000.000.mp4"]
    assert file_state(Path("clips/serve/a-00000.000.mp4")) == kept


def test_an_unknown_extension_is_refused_with_the_formats(timeline):
    result = timeline("a.mp4", "-o", "cut.xyz")
    assert (result.status, ".csv" in result.err, "sportscode" in result.err) == (2, True, True)
    assert tree() == ["a.mp4", "b.mp4"]
    assert timeline("a.mp4", "-o", "cut.xyz", "--format=csv").status == 0


def test_every_class_gets_a_folder_of_its_own(timeline):
    labels = [
        "a/b",
        "a_b",
        "Serve",
        "serve",
        "é",
        "e\u0301",
        "球" * 100,
        "球" * 101,
        "CON",
        "x.",
        "x",
    ]
    video = str(Path("a.mp4").rename("試" * 83 + ".mp4"))
    sportlens.cut_segments([Segment(video, 0, 0.2, label, 1) for label in labels], "clips")
    assert len({folded(path.parent.name) for path in Path("clips").glob("*/*.mp4")}) == len(labels)
    assert len(with_extension("試" * 84, ".vtt").encode()) <= 255


@pytest.mark.parametrize("name", ["tennis", "Ice Hockey", "100 m", "удар", "a_b", "console"])
def test_an_ordinary_name_is_unchanged(name):
    assert safe_name(name) == name


PIECES = ["a", "A", "/", "_", ".", " ", "con", "NUL", "é", "e\u0301", "\udce9", "\n", "한" * 40]


@given(st.sets(st.lists(st.sampled_from(PIECES), max_size=4).map("".join) | st.text()))
def test_any_names_are_valid_and_distinct(labels):
    names = folder_names(labels).values()
    assert len(set(map(folded, names))) == len(set(map(safe_name, labels))) == len(labels)
    for name in names:
        assert 0 < len(unicodedata.normalize("NFD", name).encode()) <= 255
        assert not set(name) & set('/\\:*?"<>|\n\0')
        assert name == name.strip(". ")
        assert name.split(".")[0].strip().lower() not in ("con", "nul")


def test_a_page_may_be_on_another_drive_than_its_video(timeline, monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:\\a.mp4", "C:\\"))
    assert Path("a.mp4").absolute().as_uri() in writers.page({"a.mp4": []}, Path())


def test_a_change_shows_where_ctime_is_the_time_of_creation(monkeypatch):
    states = []
    for changed in (1, 2):
        status = SimpleNamespace(st_size=5, st_ctime_ns=0, st_mtime_ns=changed, st_ino=7)
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", lambda _, status=status: status)
            states.append(file_state("a.jpg"))
    assert states[0] != states[1]


def test_a_sweep_leaves_the_lock_of_a_scratch_folder_that_is_being_made():
    fresh, old = (Path(f"{PREFIX}{name}.lock") for name in ("fresh", "old"))
    for path in (fresh, old):
        path.touch()
    os.utime(old, (0, 0))
    remove_drafts(Path())
    assert (fresh.exists(), old.exists()) == (True, False)
