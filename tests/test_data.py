import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from synthetic import draw, draw_classes

from sportlens import DataError, Sample
from sportlens.data.dataset import read_samples, scan
from sportlens.data.readers.folders import read_folders
from sportlens.data.samples import class_indices, class_names
from sportlens.data.splits import copies_of, hold_out, inseparable, lookalikes_of, stratified_folds


def layout(*names):
    for name in names:
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        draw("soccer", name).save(Path("data", name), "JPEG")
    return [(s.label, s.split, s.group) for s in read_folders(Path("data"))]


def groups_of(folder):
    data = scan(*read_samples(folder))
    labels = class_indices(data.samples, class_names(s.label for s in data.samples))
    names = [str(sample.path.relative_to(folder)) for sample in data.samples]
    return dict(zip(names, inseparable(data, labels), strict=True))


def test_split_folders_in_any_spelling():
    found = layout("Training/a/1", "VALID/a/1", "test/b/match 1/1")
    assert sorted(found) == [("a", "train", None), ("a", "val", None), ("b", "test", "match 1")]


def test_a_class_may_be_called_test():
    assert layout("odi/1", "test/1") == [("odi", "train", None), ("test", "train", None)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["training/a/1", "match/a/1"], "cannot tell whether training is a split or a class"),
        (["train/1", "test/1"], "no class folders"),
        (["1.jpg"], "no labelled images"),
    ],
)
def test_doubtful_layouts_are_explained(names, message):
    with pytest.raises(DataError, match=message):
        layout(*names)


def test_images_outside_the_classes_are_reported(run, own_fields, small_model):
    draw("soccer", 0).save(own_fields / "test" / "stray.jpg")
    assert "stray.jpg" in run("evaluate", small_model, own_fields).err


def test_classes_match_by_name():
    labels = ["Ice_Hockey", "ice hockey ", unicodedata.normalize("NFD", "Épée"), "épée", "judo"]
    assert class_names(labels[:4]) == ["Ice_Hockey", labels[2]]
    samples = [Sample(Path("x"), label) for label in labels]
    assert class_indices(samples, ["ÉPÉE", "ice_hockey"]).tolist() == [1, 1, 0, 0, -1]


def test_edited_copies_stay_with_their_original(tmp_path):
    draw_classes(tmp_path, {"soccer": 6, "chess": 6})
    original = Image.open(tmp_path / "soccer/000.jpg")
    edits = {
        "small": original.resize((160, 90)),
        "bright": ImageEnhance.Brightness(original).enhance(1.2),
        "mirrored": ImageOps.mirror(original),
        "trimmed": original.crop((6, 4, 474, 266)),
    }
    for name, image in edits.items():
        image.save(tmp_path / "chess" / f"{name}.jpg", quality=50)
    groups = groups_of(tmp_path)
    assert {groups[f"chess/{name}.jpg"] for name in edits} == {groups["soccer/000.jpg"]}
    assert len(set(groups.values())) >= 10


def test_subfolders_are_groups_across_classes():
    layout("a/ann/1", "a/ann/2", "a/bo/1", "b/ann/1", "b/bo/1")
    groups = groups_of(Path("data"))
    assert groups["a/ann/1"] == groups["a/ann/2"] == groups["b/ann/1"] != groups["a/bo/1"]


def test_one_subfolder_name_everywhere_is_no_group():
    layout("a/images/1", "a/images/2", "b/images/1", "b/images/2")
    assert len(set(groups_of(Path("data")).values())) == 4


def test_a_fixed_camera_can_still_be_split(tmp_path):
    for index in range(8):
        image = draw("tennis", 0)
        ImageDraw.Draw(image).circle((40 + 55 * index, 130), 16, "white")
        (tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        image.save(tmp_path / "ab"[index % 2] / f"{index}.png")
    assert len(set(groups_of(tmp_path).values())) == 8


def test_only_copies_count_as_copies(own_fields):
    Image.open(own_fields / "train/soccer/000.jpg").reduce(3).save(own_fields / "test/soccer/c.jpg")
    data = scan(*read_samples(own_fields))
    copies = data.where(copies_of(data, data.in_split("train")))
    assert [sample.path.name for sample in copies.samples] == ["c.jpg"]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 12)), min_size=2, max_size=60))
def test_folds_keep_groups_whole_and_every_class_in_training(rows):
    labels, groups = (np.unique(column, return_inverse=True)[1] for column in np.array(rows).T)
    folds = stratified_folds(labels, groups, seed=0)
    for fold in folds:
        assert not set(groups[fold.fit]) & set(groups[fold.held_out])
        assert set(labels[fold.fit]) == set(labels)
    assert np.max(sum(fold.held_out.astype(int) for fold in folds)) <= 1


def test_folds_are_stratified():
    labels = np.repeat([0, 1, 2, 3], [100, 10, 5, 1])
    folds = stratified_folds(labels, np.arange(len(labels)), seed=0)
    assert [np.bincount(labels[fold.held_out]).tolist() for fold in folds] == [[20, 2, 1]] * 5


@pytest.mark.parametrize("seed", range(5))
def test_holding_out_never_takes_most_of_a_class(seed):
    names = [f"{c}/{c} final/{i}" for c in "ab" for i in range(12)]
    layout(*names, *(f"{c}/{i}" for c in "ab" for i in range(3)))
    samples = hold_out(scan(*read_samples("data")), "val", seed).samples
    held_out = [sample for sample in samples if sample.split == "val"]
    assert held_out
    assert all(sample.group is None for sample in held_out)


def test_a_stray_file_does_not_make_the_images_folder_a_group():
    layout("a/stray", *(f"{c}/images/{i}" for c in "ab" for i in range(8)))
    assert len(set(groups_of(Path("data")).values())) > 10


def test_lookalikes_are_found_when_they_are_all_there_is(tmp_path):
    draw_classes(tmp_path / "test", {"soccer": 4, "tennis": 4})
    (tmp_path / "train/any").mkdir(parents=True)
    for index, path in enumerate(sorted(tmp_path.glob("test/*/*"))):
        edited = ImageEnhance.Brightness(ImageOps.mirror(Image.open(path))).enhance(0.7)
        edited.save(tmp_path / f"train/any/{index}.jpg")
    data = scan(*read_samples(tmp_path))
    assert lookalikes_of(data, data.in_split("test")).sum() == 8
