"""Reports count what was missed, and name what could not be checked."""

import csv
import shutil
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from drawn import write_video
from rallies import rally, write_sheet
from synthetic import draw, draw_classes

import sportlens
from sportlens import Sample
from sportlens.evaluation.metrics import Answers, measure
from sportlens.evaluation.summary import advice

pytestmark = pytest.mark.usefixtures("quick_spotters")


@pytest.fixture(scope="module")
def strokes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rallies")
    videos = {f"{n}.mp4": rally(folder / f"{n}.mp4", n) for n in range(4)}
    sportlens.train(write_sheet(folder / "hits.csv", videos), folder / "strokes")
    return folder / "strokes"


@pytest.fixture
def slips():
    """Tag a rally with one high swing that never happened, and without one of its low ones."""
    hits = rally("match.mp4", 14)
    hits.remove(next(hit for hit in hits[1:] if hit[1] == "low"))
    write_sheet("truth.csv", {"match.mp4": [(0.3, "high", "near", "soft"), *hits]})
    return [sum(hit[1] == label for hit in hits) for label in ("high", "low")]


def by_name(evaluation):
    return {result.name: result for result in evaluation.metrics.classes}


def reasons(evaluation):
    return {name: r.unchecked for name, r in by_name(evaluation).items() if r.unchecked}


def test_a_classes_recall_counts_its_misses_in_every_format(run, strokes, slips):
    (highs, lows), command = slips, ("evaluate", strokes, "truth.csv")
    recall, precision = highs / (highs + 1), lows / (lows + 1)
    high, low = by_name(sportlens.evaluate(strokes, "truth.csv")).values()
    assert (high.images, high.missed, high.recall.value) == (highs + 1, 1, recall)
    assert (low.false, low.precision, low.recall.value) == (1, precision, 1)

    [row] = run(*command, "--format=jsonl").rows
    assert [each["recall"]["value"] for each in row["classes"]] == [recall, 1]
    assert row["balanced_accuracy"]["value"] == pytest.approx((recall + 1) / 2)
    assert row["accuracy"]["value"] == 1  # of the labels of those that were found

    high, low = csv.DictReader(StringIO(run(*command, "--format=csv").out))
    assert float(high["recall"]) == pytest.approx(recall, abs=1e-3)
    assert (high["missed"], low["false"]) == ("1", "1")

    lines = run(*command).out.splitlines()
    assert f"found {highs + lows} and missed 1. It reported 1 false moment." in lines[0]
    assert f"{recall:.1%}" in next(line for line in lines if line.startswith("high"))


@pytest.mark.parametrize("width", [390, 1280])
def test_a_coachs_report_opens_with_found_missed_and_false(page, strokes, slips, width):
    sportlens.evaluate(strokes, "truth.csv", report="r.html")
    page.set_viewport_size({"width": width, "height": 700})
    page.set_content(Path("r.html").read_text())
    outcome, weakest = page.locator(".advice").all_inner_texts()
    assert f"found {sum(slips)} and missed 1. It reported 1 false moment." in outcome
    assert f"“high” ({slips[0]} of {slips[0] + 1} right, 1 missed)" in weakest
    assert f"{slips[0] / (slips[0] + 1):.1%}" in page.locator("tr", has_text="high").inner_text()
    assert page.locator(".classes").bounding_box()["width"] <= width - 32
    text = page.inner_text("body")
    assert text.index("False moments: 1") < min(map(text.index, ("F1", "Calibration", "t-SNE")))


def test_a_class_that_is_always_missed_scores_nothing(strokes):
    lows = [hit for hit in rally("match.mp4", 14) if hit[1] == "low"]
    hits = [(0.3, "high", "near", "soft"), *lows, (11.8, "serve", "far", "soft")]
    evaluation = sportlens.evaluate(strokes, write_sheet("truth.csv", {"match.mp4": hits}))
    assert by_name(evaluation)["high"].recall.value == 0
    assert evaluation.metrics.balanced_accuracy.value == 0.5
    assert any("The model lacks serve (1 moment)" in note for note in evaluation.notes)


def test_moments_name_a_class_that_does_not_occur_or_only_in_training_videos(strokes):
    lows = {"match.mp4": [hit for hit in rally("match.mp4", 14) if hit[1] == "low"]}
    evaluation = sportlens.evaluate(strokes, write_sheet("lows.csv", lows))
    assert reasons(evaluation) == {"high": "there are none among the moments"}
    mixed = [
        *sportlens.read_labels("lows.csv"),
        *sportlens.read_labels(strokes.parent / "hits.csv"),
    ]
    assert "trained on" in reasons(sportlens.evaluate(strokes, mixed))["high"]


@pytest.mark.parametrize(
    ("videos", "having", "reason"),
    [(2, [0], "one video only"), (4, [0], "one video only"), (4, [0, 3], "were held out while")],
    ids=["stretches are held out", "videos are held out", "two videos in one fold"],
)
def test_moments_of_a_class_that_no_fold_can_try(videos, having, reason):
    def tags(number):
        hits = rally(f"{number}.mp4", number)[:9]
        return [(h[0], "serve", *h[2:]) if h[1] == "high" and number in having else h for h in hits]

    sheet = write_sheet("hits.csv", {f"{n}.mp4": tags(n) for n in range(videos)})
    evaluation = sportlens.train(sheet, report="r.html").evaluation
    assert reason in reasons(evaluation)["serve"]
    assert (by_name(evaluation)["serve"].recall, "low" in reasons(evaluation)) == (None, False)
    assert evaluation.count == 9 * videos
    assert not any(slip.label.startswith("serve,") for slip in evaluation.moments.slips)
    assert "Could not check " in Path("r.html").read_text()


def test_images_where_only_one_class_occurs(run, small_model):
    draw_classes(Path("new"), {"soccer": 20})
    result = run("evaluate", small_model, "new", "--report=r.html")
    said = "Could not check chess, ice hockey, tennis: there are none among the images."
    assert (said in result.err, result.out.count("not checked")) == (True, 3)
    page = Path("r.html").read_text()
    assert (said in page, "Only 1 of 4 classes could be checked" in page) == (True, True)
    table = csv.DictReader(StringIO(run("evaluate", small_model, "new", "--format=csv").out))
    assert [bool(line["unchecked"]) for line in table] == [True, True, False, True]


def test_a_class_whose_test_images_were_all_trained_on(small_model, own_fields):
    shutil.rmtree(own_fields / "test/tennis")
    shutil.copytree(own_fields / "train/tennis", own_fields / "test/tennis")
    assert reasons(sportlens.evaluate(small_model, own_fields)) == {
        "tennis": "the model saw all such test images in training"
    }


def test_images_of_one_group_and_a_single_image(fields):
    samples = [
        replace(sample, group="final") if sample.label == "tennis" else sample
        for sample in sportlens.read_labels(fields / "train")
    ]
    why = reasons(sportlens.train(samples).evaluation)
    assert why.keys() == {"tennis", "chess"}
    assert ("one group only" in why["tennis"], "only one image" in why["chess"]) == (True, True)


def test_with_nothing_held_out_there_is_no_figure(run):
    draw_classes(Path("data"), {"soccer": 1, "chess": 1})
    result = run("train", "data", "-o", "model")
    assert (result.status, result.out.count("not checked"), "100" in result.out) == (0, 2, False)
    assert "No class could be checked" in Path("model.report.html").read_text()


@pytest.mark.parametrize("options", [{"gaps": False, "frames": 2}, {"extend": True}])
def test_spans_of_one_video_do_not_check_their_class(options):
    samples = []
    for name, sport in (("a", "soccer"), ("b", "soccer"), ("c", "chess")):
        write_video(f"{name}.mp4", [draw(sport, f"{name} {n // 5}") for n in range(15)])
        samples += [Sample(Path(f"{name}.mp4"), sport, start_s=t, end_s=t + 0.9) for t in range(3)]
    evaluation = sportlens.train(samples, **options).evaluation
    assert "one video only" in reasons(evaluation)["chess"]
    assert by_name(evaluation)["chess"].recall is None
    assert evaluation.count == by_name(evaluation)["soccer"].images > 0


@pytest.mark.parametrize(
    ("truth", "known", "said"),
    [
        ([0, 1], [True, True], "Try “b” next"),
        ([0, 1], [True, False], "but 50.0% of them were answered unknown"),
        ([0, 1, -1], [True] * 3, "but 100.0% of the images of other classes got a class"),
    ],
)
def test_whole_recalls_hide_no_other_fault(truth, known, said):
    answers = Answers(np.array(truth), np.eye(2)[truth], np.array(known))
    assert said in advice(measure(answers, "ab", [9, 3]), "image")
