import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import SMALL_BACKBONE
from PIL import Image, ImageDraw, ImageOps
from synthetic import draw, draw_classes
from synthetic_clips import draw_clip, write_clip

import sportlens
from sportlens import Sample
from sportlens.data.duplicates import similar_pairs


@pytest.fixture
def dirty():
    draw_classes(Path("data/train"), {"soccer": 16, "tennis": 10, "chess": 8})
    draw_classes(Path("data/test"), {"soccer": 2, "tennis": 2})
    Path("data/train/chess/empty.jpg").touch()
    Image.open("data/train/soccer/000.jpg").resize((240, 135)).save("data/train/soccer/small.jpg")
    Image.open("data/train/soccer/001.jpg").save("data/train/tennis/copied.webp")
    ImageOps.mirror(Image.open("data/test/tennis/000.jpg")).save("data/train/tennis/seen.jpg")
    draw("chess", "wrong").save("data/train/soccer/<b>wrong.jpg")
    return {path: path.read_bytes() for path in Path("data").rglob("*.*")}


def found(findings):
    return {(f.kind, *sorted(Path(p).name for p in f.paths)) for f in findings if f.paths}


def test_each_defect_is_found_and_the_cleaned_table_trains(run, dirty):
    result = run("audit", "data", "--clean=out/clean.csv", "--format=jsonl")
    assert result.status == 0
    assert [(row["kind"], sorted(row["paths"])) for row in result.rows] == [
        ("unreadable", ["data/train/chess/empty.jpg"]),
        ("conflict", ["data/train/soccer/001.jpg", "data/train/tennis/copied.webp"]),
        ("leak", ["data/test/tennis/000.jpg", "data/train/tennis/seen.jpg"]),
        ("suspect_label", ["data/train/soccer/<b>wrong.jpg"]),
        ("duplicate", ["data/train/soccer/000.jpg", "data/train/soccer/small.jpg"]),
        ("imbalance", []),
    ]
    assert result.rows[-1]["needs"] == {"chess": 12, "tennis": 10, "soccer": 5}
    assert dirty == {path: path.read_bytes() for path in Path("data").rglob("*.*")}
    page = Path("data.audit.report.html").read_text()
    assert (page.count("data:image/jpeg"), "<b>wrong" in page) == (7, False)
    assert found(sportlens.audit("out/clean.csv")) == set()
    assert run("train", "out/clean.csv", "-o", "model").status == 0
    assert "it exists" in run("audit", "data", "--clean=out/clean.csv").err


def test_train_leaves_out_conflicts_and_leaks_and_says_so(run, dirty):
    result = run("train", "data", "-o", "model", "--format=jsonl")
    assert "2 training images for being copies under different labels" in result.err
    assert "sharing its group: data/train/tennis/seen.jpg" in result.err
    [row] = result.rows
    assert ([c["training_images"] for c in row["classes"]], row["images"]) == ([8, 17, 10], 4)


def test_moments_from_a_fixed_camera_are_not_copies():
    samples = []
    for index in range(6):
        picture = draw("tennis", 0)
        ImageDraw.Draw(picture).circle((200 + 9 * index, 100), 5, "white")
        picture.save(path := Path(f"{index}.png"))
        samples.append(Sample(path, "ab"[index % 2]))
    assert found(sportlens.audit(samples, suspects=False)) == set()


def test_clips_leak_by_copy_overlap_and_group():
    for name in "abcd":
        write_clip(Path(f"{name}.mp4"), draw_clip("fall", name))
    write_clip(Path("small.mp4"), [frame.resize((96, 64)) for frame in draw_clip("fall", "a")])
    write_clip(Path("long.mp4"), [frame for n in range(6) for frame in draw_clip("grow", n)])
    shutil.copy("d.mp4", "d2.mp4")
    Path("l.csv").write_text(
        "path,label,split,group,start,end\na.mp4,x,train\nsmall.mp4,x,test\nb.mp4,x,train,Final\n"
        "c.mp4,x,val,final\nd.mp4,x,train\nd2.mp4,y,train\ngone.mp4,x,train\n"
        "long.mp4,x,train,,0,2\nlong.mp4,x,test,,1,3\nlong.mp4,x,train,,3,4\n"
    )
    assert found(sportlens.audit("l.csv", suspects=False, report="r.html")) == {
        ("unreadable", "gone.mp4"),
        ("conflict", "d.mp4", "d2.mp4"),
        ("leak", "a.mp4", "small.mp4"),
        ("leak", "b.mp4", "c.mp4"),
        ("leak", "long.mp4", "long.mp4"),
    }


def test_a_set_with_nothing_readable_is_a_finding(run):
    Path("data/tennis").mkdir(parents=True)
    Path("data/tennis/a.jpg").touch()
    result = run("audit", "data", "--format=jsonl")
    assert (result.status, [row["kind"] for row in result.rows]) == (0, ["unreadable"])


def test_copies_are_found_among_thousands():
    sketches = np.random.default_rng(0).integers(9, 246, (5000, 4, 4, 3), np.uint8)
    sketches = sketches.repeat(4, axis=1).repeat(4, axis=2)
    sketches[:20], sketches[20:40] = sketches[100:120] + 3, sketches[120:140, :, ::-1]
    pairs = {(min(pair), max(pair)) for pair in similar_pairs(sketches)[0].tolist()}
    assert {(a, b) for a, b in pairs if a != b} == {(row, row + 100) for row in range(40)}


def test_the_real_messy_set(shared):
    with (shared / "messy.csv").open() as file:
        planted = {(r["kind"], str(shared / "messy" / r["path"])) for r in csv.DictReader(file)}
    assert {(f.kind, p) for f in sportlens.audit(shared / "messy") for p in f.paths} == planted


def test_roboflow_namesakes_leak_only_if_they_look_alike():
    pictures = {"train/1": "tennis", "train/2": "soccer", "valid/1": "chess", "valid/2": "soccer"}
    for number, (name, sport) in enumerate(pictures.items()):
        path = Path("data", name.replace("/", f"/{sport}/") + f"_jpg.rf.{number:032}.jpg")
        path.parent.mkdir(parents=True)
        draw(sport, 0).point(lambda value, less=20 * number: value - less).save(path)
    leaks = [f for f in sportlens.audit("data", suspects=False) if f.kind == "leak"]
    assert {Path(path).name[0] for finding in leaks for path in finding.paths} == {"2"}


def test_a_table_in_doubt_is_refused_as_train_refuses_it(run):
    Path("hits.csv").write_text("path,when,label\na.mp4,1.27,serve\na.mp4,3.47,drop\n")
    audited, trained = run("audit", "hits.csv"), run("train", "hits.csv", "-o", "model")
    assert (audited.status, audited.err) == (1, trained.err)
    assert "'when'" in audited.err


def test_evaluate_refuses_what_the_model_was_trained_on(run, small_model, own_fields):
    result = run("evaluate", small_model, own_fields / "train")
    assert (result.status, "trained or tuned on every image" in result.err) == (1, True)
    (own_fields / "test").rename(own_fields / "val")
    model = sportlens.train(own_fields)
    assert "has seen" in sportlens.evaluate(model, own_fields).basis
    with pytest.raises(sportlens.DataError, match="every image"):
        sportlens.evaluate(model, own_fields, split="train")


def test_a_timeline_is_not_scored_on_the_spans_that_it_was_trained_on():
    kinds = ["fall", "grow"] * 2
    write_clip(Path("v.mp4"), [f for n, kind in enumerate(kinds) for f in draw_clip(kind, n)])
    samples = [
        Sample(Path("v.mp4"), k, start_s=n / 2, end_s=n / 2 + 0.5) for n, k in enumerate(kinds)
    ]
    model = sportlens.train(samples, backbone=SMALL_BACKBONE, image_size=64, gaps=False)
    with pytest.raises(sportlens.DataError, match="every span"):
        sportlens.evaluate_timeline(model, samples)
