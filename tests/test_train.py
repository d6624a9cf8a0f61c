import shutil
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest
from conftest import TRAIN_COUNTS
from PIL import Image, ImageDraw
from synthetic import draw, draw_classes

import sportlens
from sportlens import train


def contents(folder):
    return {p.relative_to(folder): crc32(p.read_bytes()) for p in folder.rglob("*") if p.is_file()}


def test_a_long_tail_is_learnt_down_to_one_example(fields):
    metrics = train(fields).evaluation.metrics
    assert {result.name: result.training_images for result in metrics.classes} == TRAIN_COUNTS
    assert metrics.images == 16
    assert all(result.recall.value >= 0.75 for result in metrics.classes)


def test_the_same_seed_gives_the_same_files_whatever_the_test_split(own_fields, small_model):
    (own_fields / "test/soccer").rename(own_fields / "test/swimming")
    (own_fields / "test/tennis/000.jpg").rename(own_fields / "test/chess/wrong.jpg")
    train(own_fields, "again")
    assert contents(Path("again")) == contents(small_model)


def test_validation_may_lack_a_class_or_add_one(own_fields):
    shutil.rmtree(own_fields / "test")
    draw_classes(own_fields / "val", {"tennis": 3, "swimming": 2})
    (own_fields / "val/tennis").rename(own_fields / "val/Tennis")
    model = train(own_fields)
    assert model.classes == sorted(TRAIN_COUNTS)
    assert sum(model.parts.description.training_counts) == 29
    assert {s.label for s in model.evaluation.data.samples if s.split == "val"} == {"Tennis"}
    assert "Not learnt, for lack of training images: swimming." in model.evaluation.notes


def test_one_example_of_each_class(tmp_path):
    model = train(draw_classes(tmp_path / "data", {"soccer": 1, "chess": 1}), "model")
    assert model.predict(draw("chess", 5)).label == "chess"
    assert model.evaluation.basis == "images that it was trained on"


def test_copies_cannot_flatter_the_held_out_figures(tmp_path):
    for index in range(24):  # the labels mean nothing, so only a leak could predict them
        folder = tmp_path / "data" / "ab"[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        for shrink in (1, 2, 3):
            draw("soccer", index).reduce(shrink).save(folder / f"{index}-{shrink}.jpg")
    assert train(tmp_path / "data").evaluation.metrics.accuracy.value < 0.75


def test_samples_carry_their_own_groups(fields):
    paths = sorted((fields / "train").glob("[st]*/*"))
    samples = [
        sportlens.Sample(p, p.parent.name, group="final" if p.parent.name == "tennis" else None)
        for p in paths
    ]
    scored = {result.name: result.images for result in train(samples).evaluation.metrics.classes}
    assert scored == {"soccer": 16, "tennis": 0}


def test_the_edge_of_a_wide_frame_is_seen(tmp_path):
    def frame(colour, seed):
        image = Image.new("RGB", (640, 360), "grey")
        image.paste(draw("soccer", seed), (80, 45))
        ImageDraw.Draw(image).rectangle((0, 40, 50, 320), colour)
        return image

    for colour in ("red", "blue"):
        (tmp_path / "data" / colour).mkdir(parents=True)
        for seed in range(10):
            frame(colour, f"{colour}{seed}").save(tmp_path / "data" / colour / f"{seed}.png")
    model, colours = train(tmp_path / "data"), ["red", "blue"] * 3
    new = [frame(colour, seed // 2) for seed, colour in enumerate(colours)]
    assert [prediction.best for prediction in model.predict(new)] == colours


def test_only_new_content_goes_through_the_backbone(own_fields, small_model, encoded):
    (own_fields / "train/soccer/000.jpg").rename(own_fields / "train/soccer/renamed.jpg")
    draw("soccer", "changed").save(own_fields / "train/soccer/001.jpg")
    train(own_fields / "train")
    assert encoded == [1]


def test_unreadable_files_are_named_counted_and_change_nothing(run, own_fields, small_model):
    (own_fields / "train/soccer/000a.jpg").write_bytes(b"")
    (own_fields / "train/chess/page.jpg").write_text("<html>")
    result = run("train", own_fields / "train", "-o", "model")
    assert result.status == 0
    for text in (result.err, Path("model.report.html").read_text()):
        assert all(part in text for part in ("000a.jpg", "page.jpg", "2 unreadable files"))
    assert contents(Path("model")) == contents(small_model)


def test_one_class_is_not_enough(tmp_path):
    with pytest.raises(sportlens.DataError, match="found only soccer"):
        train(draw_classes(tmp_path / "data", {"soccer": 2}))


def test_evaluating_matches_classes_by_name_and_agrees_with_predict(own_fields, small_model):
    test = own_fields / "test"
    shutil.rmtree(test / "chess")
    (test / "ice hockey").rename(test / "Ice_Hockey")
    draw_classes(test, {"basketball": 2})
    model = sportlens.load(small_model)
    evaluation = sportlens.evaluate(model, own_fields)
    assert [result.images for result in evaluation.metrics.classes] == [0, 4, 4, 4]
    assert evaluation.metrics.other_images == 2
    assert evaluation.metrics.accuracy.value > 0.9
    predictions = model.predict([sample.path for sample in evaluation.data.samples])
    scores = [[prediction.scores[name] for name in model.classes] for prediction in predictions]
    np.testing.assert_allclose(evaluation.answers.scores, scores, atol=1e-4)


def test_training_images_do_not_count_as_test_images(own_fields, small_model):
    Image.open(own_fields / "train/soccer/000.jpg").reduce(2).save(own_fields / "test/soccer/c.jpg")
    evaluation = sportlens.evaluate(small_model, own_fields)
    assert evaluation.metrics.images == 16
    assert "c.jpg" in evaluation.notes[0]
    with pytest.raises(sportlens.DataError, match="trained"):
        sportlens.evaluate(small_model, own_fields / "train")


def test_the_real_messy_set(shared):
    evaluation = train(shared / "messy").evaluation
    unreadable = {Path(error.path).name for error in evaluation.data.unreadable}
    assert unreadable == {"empty.jpg", "page.jpg", "cut_off.jpg"}
    # Less both sides of the planted conflict, and the training side of the leak.
    assert evaluation.model.training_counts == [20, 20, 25]
    assert evaluation.metrics.images == 19  # the test split stays whole
