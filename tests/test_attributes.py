from pathlib import Path

import numpy as np
import pytest

from sportlens import UsageError
from sportlens.data.readers.mediaeval import STROKES
from sportlens.evaluation.attributes import by_attribute, from_words, read_attributes


def test_the_words_of_mediaevals_classes():
    classes = [*STROKES, "Negative"]
    confusion = np.eye(21, dtype=int)
    confusion[classes.index("Offensive Forehand Hit"), classes.index("Defensive Forehand Push")] = 4
    kind, hand, technique = by_attribute(from_words(classes), classes, confusion.tolist())
    assert (kind.values, kind.accuracy) == (
        ["Defensive", "Offensive", "Serve", "Negative"],
        21 / 25,
    )
    assert kind.confusion[1] == [4, 6, 0, 0]
    assert (hand.name, hand.accuracy, technique.name) == ("Backhand / Forehand", 1, "word 3")


def test_names_that_share_nothing_have_no_attributes():
    assert from_words(["ice hockey", "table tennis", "water polo", "chess"]) == {}
    assert from_words(["fight", "play"]) == {}


def test_a_mapping_through_the_command(run, small_model, fields):
    Path("a.toml").write_text('[kit]\nball = ["Soccer", "tennis"]\nother = ["ice_hockey"]')
    [row] = run("evaluate", small_model, fields, "--attributes=a.toml", "--format=jsonl").rows
    [kit] = row["attributes"]
    assert kit["values"] == ["ball", "other", "chess"]
    assert np.sum(kit["confusion"], axis=1).tolist() == [8, 4, 4]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('[hand]\nleft = ["c"]', "no such class"),
        ('[hand]\nleft = ["a"]\nright = ["A"]', "twice"),
        ('hand = "a"', "expected value"),
        ("a,b", "not valid TOML"),
        ("", "no attribute"),
    ],
)
def test_mistakes_in_a_mapping(text, problem):
    Path("a.toml").write_text(text)
    with pytest.raises(UsageError, match=f"a.toml: .*{problem}"):
        read_attributes("a.toml", ["a", "b"])
