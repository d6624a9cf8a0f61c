"""Saying "no sport" and "not my sport", and adding to the built-in sports."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from playground import page_of_text
from synthetic import draw, draw_classes

import sportlens
from sportlens import Sample
from sportlens.core.arrays import unit
from sportlens.core.options import DEFAULT_BACKBONE
from sportlens.model.label_meanings import meanings
from sportlens.model.vocabulary import built_in, loose_key
from sportlens.model.zero_shot import odds_test
from sportlens.networks.backbone import find_backbone


@pytest.fixture(scope="module")
def sports():
    return sportlens.zero_shot()


def with_head(sports, labels):
    """A model of these labels that shares the loaded graphs."""
    return sportlens.Classifier(sportlens.zero_shot(labels).parts, sports.encoder)


def photos(shared, sport, count=6):
    return sorted((shared / "images/sports22-lt/train" / sport).iterdir())[:count]


def test_the_vocabulary_is_wide_and_consistent():
    vocabulary = built_in()
    assert len({loose_key(name) for name in vocabulary.names}) == len(vocabulary.names) >= 200
    terms = {term.name for term in (*vocabulary.sports, *vocabulary.kinds)}
    assert {kind for term in (*vocabulary.sports, *vocabulary.kinds) for kind in term.kinds} < terms
    assert all(vocabulary.members(kind) for kind in vocabulary.kinds)
    assert all(len(text) > 4 and "#" not in text for _, text in vocabulary.subjects)


@pytest.mark.parametrize(
    ("label", "covered", "not_covered"),
    [
        ("Soccer", ["soccer"], ["futsal", "field hockey"]),
        ("football", ["soccer", "american football"], ["rugby"]),
        ("Ping-Pong", ["table tennis"], ["tennis"]),
        ("EISHOCKEY", ["ice hockey"], ["field hockey"]),
        ("futbol", ["soccer"], []),
        ("tennis", ["tennis", "wheelchair tennis"], ["table tennis", "badminton"]),
        ("racket sport", ["tennis", "badminton", "padel"], ["golf"]),
        ("women's table tennis", ["table tennis"], ["tennis"]),
        ("a penalty kick", ["soccer"], ["basketball", "rugby"]),
        ("pallamano", ["handball"], ["soccer"]),
        ("a tiger", [], built_in().names),
    ],
)
def test_a_label_is_not_robbed_by_the_names_that_it_means(label, covered, not_covered):
    [meaning] = meanings(find_backbone(DEFAULT_BACKBONE), built_in(), [label])
    found = {built_in().names[number] for number in meaning.covered}
    assert found >= set(covered)
    assert not found & set(not_covered)


def test_one_label_competes_with_everything_else(sports):
    own, other, text = with_head(sports, ["chess"]).predict(
        [draw("chess", 0), draw("soccer", 0), page_of_text()]
    )
    assert (own.label, other.label, text.label) == ("chess", None, None)
    assert own.score > 0.7 > 0.1 > max(other.score, text.score)


def test_the_narrower_of_two_labels_wins(sports):
    model = with_head(sports, ["mind sports", "chess", "ball games"])
    assert [model.predict(draw(name, 0)).label for name in ("chess", "soccer")] == [
        "chess",
        "ball games",
    ]


def test_a_label_that_is_not_about_sport(sports):
    model = with_head(sports, ["a document", "a dog"])
    assert [p.label for p in model.predict([page_of_text(), draw("soccer", 0)])] == [
        "a document",
        None,
    ]


@given(st.integers(0, 2**16))
def test_an_unknown_test_of_names_gives_the_probability_of_its_entries(seed):
    rng = np.random.default_rng(seed)
    weight, bias, rows = (rng.normal(size=shape) * 3 for shape in ((9, 8), 9, (5, 8)))
    unknown_test = odds_test((weight[:4], bias[:4]), (weight[4:], bias[4:]))
    powers = np.exp(unit(rows) @ weight.T + bias)
    expected = powers[:, :4].sum(axis=1) / powers.sum(axis=1)
    assert unknown_test.probability(unknown_test.evidence(unit(rows))) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(("seconds", "label"), [(2, None), (4, "chess")])
def test_a_quarter_of_frames_gives_a_video_no_sport_but_half_does(sports, seconds, label):
    frames = [draw("chess", 0)] * seconds + [page_of_text().resize((480, 270))] * (8 - seconds)
    write_video("a.mp4", frames, rate=1)
    assert sports.predict("a.mp4").label == label
    stored = sports.parts.description.model_copy(update={"format_version": 1})
    old = sportlens.Classifier(replace(sports.parts, description=stored), sports.encoder)
    assert old.predict("a.mp4").label == "chess"


def test_a_trained_model_refuses_other_sports_whatever_its_classes_are_called(fields):
    paths = {"c0": fields / "train/soccer", "c1": fields / "train/tennis"}
    model = sportlens.train([Sample(p, name) for name, f in paths.items() for p in f.iterdir()])
    model.save("model")
    pictures = [draw(name, "new") for name in ("soccer", "tennis", "chess")]
    answers = sportlens.load("model").predict(pictures)
    assert answers == model.predict(pictures)
    assert [answer.label for answer in answers] == ["c0", "c1", None]
    assert answers[0].score > 0.8 > 0.2 > answers[2].score


@pytest.mark.parametrize("recipe", ["default", "fast"])
def test_samples_labelled_unknown_teach_none_of_these(run, fields, recipe):
    for split in ("train", "test"):
        shutil.copytree(fields / split / "soccer", f"data/{split}/soccer")
        shutil.copytree(fields / split / "tennis", f"data/{split}/Unknown")
    result = run("train", "data", "-o", "model", "--recipe", recipe, "--format=jsonl")
    assert (result.rows[0]["other_unknown_rate"], "Not learnt" in result.err) == (1, False)
    model = sportlens.load("model")
    own, other = model.predict([draw("soccer", "new"), draw("tennis", "new")])
    assert (model.classes, own.label, other.label) == (["soccer"], "soccer", None)
    assert other.score < 0.5 < own.score


def test_extend_adds_corrects_and_keeps_the_rest(run, sports):
    draw_classes(Path("data"), {"tennis": 5, "ice hockey": 3, "swimming": 1})
    for old, new in (("tennis", "wallball"), ("ice hockey", "curling"), ("swimming", "unknown")):
        Path("data", old).rename(Path("data", new))
    result = run("train", "data", "-o", "model", "--extend")
    assert (result.status, "wallball" in Path("model.report.html").read_text()) == (0, True)
    model = sportlens.load("model")
    assert model.classes == [*sports.classes, "wallball"]
    taught = [draw("tennis", "new"), draw("ice hockey", "new"), *Path("data/unknown").iterdir()]
    assert [p.label for p in model.predict(taught)] == ["wallball", "curling", None]
    assert model.predict(draw("chess", 0)).label == "chess"
    assert model.predict(page_of_text()).label is None


def test_extend_takes_one_example_and_another_name_of_a_sport(sports):
    draw("tennis", 0).save("a.png")
    model = sportlens.train([Sample(Path("a.png"), "ping pong")], extend=True)
    assert set(model.classes) ^ set(sports.classes) == {"ping pong", "table tennis"}
    assert model.predict("a.png").label == "ping pong"


def test_extend_refuses_what_it_cannot_do(run, fields):
    result = run("train", fields, "-o", "m", "--extend", "--recipe=fast")
    assert (result.status, "--extend" in result.err) == (2, True)


def test_real_photos_of_a_similar_sport_are_not_claimed(sports, shared):
    model = with_head(sports, ["soccer"])
    assert [p.label for p in model.predict(photos(shared, "soccer"))].count("soccer") >= 4
    assert not any(p.label for p in model.predict(photos(shared, "field_hockey")))
    trained = sportlens.train(
        [Sample(path, name) for name in ("tennis", "soccer") for path in photos(shared, name)]
    )
    assert [p.label for p in trained.predict(photos(shared, "badminton"))].count(None) >= 5


def test_examples_of_a_sport_that_is_mostly_known_do_not_claim_its_neighbours(shared):
    root = shared / "images/sports22-lt"
    examples = sorted((root / "train/kabaddi").iterdir())[:5]
    model = sportlens.train([Sample(path, "kabaddi") for path in examples], extend=True)
    assert {each.label for each in model.predict(examples)} == {"kabaddi"}
    others = model.predict(sorted((root / "test/field_hockey").iterdir())[:15])
    assert [each.label for each in others].count("kabaddi") <= 1
