"""Telling a sport from its close relatives, by their names or from a few examples.

A picture is made up as its features: a little of some names' text features, as a real one has, and
much that no word describes.
"""

from itertools import chain
from pathlib import Path

import numpy as np
import pytest

from sportlens.core.arrays import unit
from sportlens.core.options import DEFAULT_BACKBONE
from sportlens.model.classifier import CLEAR_MARGIN
from sportlens.model.exporting import heads
from sportlens.model.head import Head, unknown_test_from, unknown_test_tensors
from sportlens.model.vocabulary import built_in
from sportlens.model.zero_shot import labels_head, sports_head
from sportlens.networks.backbone import find_backbone
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.graphs.sessions import open_session
from sportlens.networks.text_features import name_features
from sportlens.training.profiles import fit_unknown_test

TAUGHT = "tennis soccer boxing judo rowing archery golf chess surfing luge".split()
NEARLY_JUDO = {"judo": 0.6, "karate": 0.4}


@pytest.fixture(scope="module")
def backbone():
    return find_backbone(DEFAULT_BACKBONE)


@pytest.fixture(scope="module")
def pictures(backbone):
    """Make pictures whose words are a mix of names. Those of one `look` resemble each other."""
    words = np.linalg.qr(built_in().entries(backbone)[0][:-1].T)[0]
    any_sport = name_features(backbone, built_in().names).mean(axis=0)

    def wordless(seed, *count):
        noise = np.random.default_rng(seed).normal(size=(*count, len(words)))
        return unit(noise - noise @ words @ words.T)

    def make(mix, count=1, look=0, seed=1000):
        text = np.array(list(mix.values())) @ name_features(backbone, list(mix))
        said = 0.5 * (text - any_sport) + 0.04 * any_sport
        rest = 0.65 * wordless(999) + 0.45 * wordless(look) + 0.55 * wordless(seed, count)
        return unit(said + rest).astype(np.float32)

    return make


def chosen(backbone, labels, features):
    return [labels[n] for n in labels_head(backbone, built_in(), labels).logits(features).argmax(1)]


def test_labels_are_chosen_by_their_own_words(backbone):
    cases = [
        ["motorcycle racing", "sidecar racing"],
        ["bull riding", "calf roping", "a tiger"],
        ["ice hockey", "sledge hockey"],
        ["rugby union", "rugby league"],
        ["long jump", "triple jump"],
        ["frisbee", "disc golf", "ultimate frisbee"],
        ["football", "a penalty kick"],
    ]
    name_features(backbone, list(chain(*cases)))  # so that the text tower runs only once
    for labels in cases:
        words = name_features(backbone, labels)
        features = unit(np.random.default_rng(0).dirichlet(np.ones(len(labels)), 200) @ words)
        expected = [labels[n] for n in (features @ words.T).argmax(axis=1)]
        assert set(expected) == set(labels)
        assert chosen(backbone, labels, features) == expected


def test_a_broad_or_foreign_name_stands_for_its_sports(backbone, pictures):
    cases = [
        {"tennis": "tennis", "padel": "racket sport"},
        {"soccer": "soccer", "american football": "football"},
        {"ice hockey": "Eishockey", "field hockey": "field hockey"},
        {"soccer": "ball sports", "rowing": "water sports", "a penalty kick": "a penalty kick"},
    ]
    name_features(backbone, ["Eishockey", "a penalty kick"])
    for case in cases:
        features, labels = np.vstack([pictures({name: 1}) for name in case]), list(case.values())
        assert chosen(backbone, labels, features) == labels


@pytest.mark.parametrize(
    ("rare", "common"), [("wheelchair tennis", "tennis"), ("sledge hockey", "ice hockey")]
)
def test_a_rare_sport_does_not_lose_to_its_common_neighbour(backbone, pictures, rare, common):
    sure, doubtful, other = (pictures({rare: x, common: 1 - x}) for x in (0.47, 0.33, 0.1))
    best = sports_head(backbone, built_in()).logits(np.vstack([sure, other])).argmax(axis=1)
    assert [built_in().names[n] for n in best] == [rare, common]
    alone = labels_head(backbone, built_in(), [rare])
    assert alone.known(np.vstack([doubtful, other])).tolist() == [True, False]


def taught_test(backbone, pictures, odd=None, count=3):
    examples = [pictures({name: 1}, count, look=n, seed=100 + n) for n, name in enumerate(TAUGHT)]
    if odd:
        examples[0][0] = pictures({odd: 1}, look=50)[0]
    labels = np.repeat(range(len(TAUGHT)), count)
    return fit_unknown_test(backbone, np.vstack(examples), labels, np.ones(len(labels), bool))[0]


def passed(unknown_test, features):
    return unknown_test.passes(unknown_test.evidence(features)).mean()


@pytest.mark.parametrize("odd", [None, "darts"])
def test_three_examples_refuse_other_sports_though_one_is_odd(backbone, pictures, odd):
    unknown_test = taught_test(backbone, pictures, odd)
    own = [pictures({name: 1}, 10, look=n) for n, name in enumerate(TAUGHT)]
    others = [name for name in built_in().names if name not in TAUGHT]
    assert passed(unknown_test, np.vstack(own)) > 0.9
    assert passed(unknown_test, np.vstack([pictures({name: 1}, look=60) for name in others])) < 0.05


def test_a_relative_that_has_no_name_is_refused_by_its_look(backbone, pictures):
    unknown_test = taught_test(backbone, pictures)
    assert passed(unknown_test, pictures(NEARLY_JUDO, 20, look=TAUGHT.index("judo"))) == 1
    assert passed(unknown_test, pictures(NEARLY_JUDO, 20, look=60)) < 0.3


def test_classes_that_split_one_sport_accept_it_in_a_new_look(backbone, pictures):
    labels = np.repeat(range(4), 5)
    unknown_test = fit_unknown_test(
        backbone, pictures({"tennis": 1}, 20), labels, np.ones(20, bool)
    )[0]
    assert passed(unknown_test, pictures({"tennis": 1}, 20, look=60, seed=7)) == 1


def test_an_unknown_test_is_stored_with_or_without_leans(backbone, pictures):
    features = pictures({"judo": 1}, 5)
    for count in (1, 3, 8):
        unknown_test = taught_test(backbone, pictures, count=count)
        tensors = unknown_test_tensors(unknown_test)
        assert ("gate_leans" in tensors) == (count == 3)
        assert unknown_test_from(tensors).evidence(features) == pytest.approx(
            unknown_test.evidence(features)
        )


def test_an_exported_unknown_test_leans_alike(backbone, pictures):
    unknown_test = taught_test(backbone, pictures)
    head, g = Head.of_rows(unknown_test.leans[:1], np.zeros(1), np.arange(1), unknown_test), Graph()
    ends = [pictures(NEARLY_JUDO, 200, look=look) for look in (60, TAUGHT.index("judo"))]
    share = np.linspace(0, 1, 200, dtype=np.float32)[:, None]
    rows, x = share * ends[0] + (1 - share) * ends[1], g.input("x", np.float32, [1, 768])
    (scores, unknown), is_close = heads.decision(g, head, x), heads.is_close(g, head, x)
    flags = {"unknown": (unknown, np.bool_, None), "is_close": (is_close, np.bool_, None)}
    model = g.model({"scores": (scores, np.float32, None), **flags})
    Path("g.onnx").write_bytes(model.SerializeToString())
    session = open_session(Path("g.onnx"), "")
    results = [session.run(None, {"x": row[None]}) for row in rows]
    scores, unknown, is_close = map(np.array, zip(*results, strict=True))
    assert scores[:, 0] == pytest.approx(head.scores(rows), abs=1e-4)
    assert (unknown[:, 0] == ~head.known(rows)).all()
    assert is_close.tolist() == [head.margin(unit(row)) < CLEAR_MARGIN for row in rows]
    assert all(0 < flags.mean() < 1 for flags in (is_close, unknown))
