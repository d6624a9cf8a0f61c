import errno
from collections import Counter
from pathlib import Path

import pytest
from drawn import write_video
from PIL import Image
from playground import page_of_text
from synthetic import draw

import sportlens
from sportlens.curation import frames as frames_module
from sportlens.curation.frames import spread_times
from sportlens.data.readers.folders import read_folders


def match(path, sport, count, extra=()):
    write_video(path, [*(draw(sport, f"{path}{i}") for i in range(count)), *extra], rate=1)


def test_the_quota_is_spread_and_a_video_stays_in_one_split(run):
    for name, count in (("a", 16), ("b", 16), ("c", 16), ("d", 16), ("short", 2)):
        match(f"videos/soccer/{name}.mp4", "soccer", count)
    match("videos/tennis/a.mp4", "tennis", 8)
    Path("videos/tennis/broken.mp4").write_text("no video")
    result = run(
        "frames", "videos", "-o", "set", "--per-class=26", "--keep-non-sport", "--format=jsonl"
    )
    assert result.status == 0
    assert [row["kept"] for row in result.rows] == [6, 6, 6, 6, 2, 8, 0]
    assert all(part in result.err for part in ("broken.mp4", "tennis: its videos gave 8 of 26"))
    samples = read_folders(Path("set"))
    assert len({(s.group, s.split) for s in samples}) == len({s.group for s in samples}) == 6
    counts = Counter((sample.label, sample.split) for sample in samples)
    assert 2 <= counts["soccer", "val"] <= 8
    assert (len(samples), counts["tennis", "train"]) == (34, 8)
    assert "not empty" in run("frames", "videos", "-o", "set").err


def test_blank_repeated_and_non_sport_frames_are_dropped():
    others = [Image.new("RGB", (480, 270), "navy"), page_of_text().resize((480, 270))]
    match("videos/chess/a.mp4", "chess", 6, [*others, draw("chess", "videos/chess/a.mp40")])
    [result] = sportlens.frames("videos", "set")
    assert min(result.blank, result.duplicate, result.not_sport) > 0
    seconds = [float(path.stem) for path in Path("set").rglob("*.jpg")]
    assert 4 <= len(seconds) == result.kept <= 6
    assert not {6, 7} & set(seconds)


def test_nothing_kept_is_an_error_and_leaves_nothing():
    write_video("videos/golf/a.mp4", [Image.new("RGB", (64, 48))] * 3)
    with pytest.raises(sportlens.DataError, match="no frame was kept"):
        sportlens.frames("videos", "set", keep_non_sport=True)
    assert [path.name for path in Path().iterdir()] == ["videos"]


def test_finished_classes_survive_a_failure_and_the_same_call_goes_on(monkeypatch):
    for sport in ("soccer", "tennis"):
        for name in ("final/a", "semi/a"):
            match(f"videos/{sport}/{name}.mp4", sport, 2)
    whole = sportlens.frames("videos", "whole", keep_non_sport=True)
    save, saved = frames_module.save_frame, []

    def filling_up(image, path):
        saved.append(path)
        if len(saved) == 6:
            Path("set/notes.txt").write_text("mine")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(image, path)

    monkeypatch.setattr(frames_module, "save_frame", filling_up)
    with pytest.raises(sportlens.OutputError, match="No space left"):
        sportlens.frames("videos", "set", keep_non_sport=True)
    with pytest.raises(sportlens.OutputError, match="not empty"):
        sportlens.frames("videos", "set", keep_non_sport=True, per_class=1)
    assert sportlens.frames("videos", "set", keep_non_sport=True) == whole
    assert len(saved) == 6 + 4
    first, second = ({p.relative_to(f) for p in Path(f).rglob("*")} for f in ("whole", "set"))
    assert second == first | {Path("notes.txt")}


def test_times_cover_a_video_evenly():
    assert list(spread_times(1.6)) == pytest.approx([0.8, 0.4, 1.2, 0.2, 1.0, 0.6, 1.4])


@pytest.fixture
def sports1m():
    names = ["-aaaaaaaaa_", "Cup final [bbbbbbbbbbb]", "ccccccccccc", "unlisted"]
    for name in names:
        match(f"videos/{name}.mp4", "soccer", 2)
    Path("original").mkdir()
    Path("labels.txt").write_text("golf\r\nassociation football\r\nrugby\r\n")
    rows = ["-aaaaaaaaa_ 0", "bbbbbbbbbbb 1", "ccccccccccc 1,2", "zzzzzzzzzzz 2"]
    text = "".join(f"https://www.youtube.com/watch?v={row}\r\n\r\n" for row in rows)
    Path("original/train.txt").write_text(text, encoding="utf-8-sig")
    return ["frames", "videos", "-o", "set", "--sports1m=original/train.txt", "--keep-non-sport"]


def test_sports1m_labels(run, sports1m):
    result = run(*sports1m, "--format=jsonl")
    found = {Path(row["path"]).stem: row["label"] for row in result.rows}
    assert found == {"-aaaaaaaaa_": "golf", "Cup final [bbbbbbbbbbb]": "association football"}
    assert all(part in result.err for part in ("unlisted.mp4", "several labels"))


def test_choosing_classes_settles_a_video_with_several_labels(run, sports1m):
    assert "no video of soccer" in run(*sports1m, "--labels=soccer").err
    assert len(run(*sports1m, "--labels=Association_Football", "--format=jsonl").rows) == 2


@pytest.mark.parametrize(
    ("row", "cause"), [("x", "expected a YouTube"), ("aaaaaaaaaaa 3", "class 3")]
)
def test_a_bad_row_is_named(run, sports1m, row, cause):
    Path("original/train.txt").write_text(f"\n{row}\n")
    result = run(*sports1m)
    assert (result.status, "train.txt, line 2" in result.err, cause in result.err) == (
        1,
        True,
        True,
    )


def test_a_subfolder_of_videos_stays_in_one_split_across_classes():
    for sport in ("soccer", "tennis"):
        for name in ("final/a", "final/b", "semi/a", "semi/b"):
            match(f"videos/{sport}/{name}.mp4", sport, 2)
    sportlens.frames("videos", "set", keep_non_sport=True)
    places = {(sample.group, sample.split) for sample in read_folders(Path("set"))}
    assert places in ({("final", "val"), ("semi", "train")}, {("final", "train"), ("semi", "val")})
