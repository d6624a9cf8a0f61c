"""Models that the released version trained open today, and give the answers that it gave."""

import json
from pathlib import Path

import pytest
from conftest import SMALL_BACKBONE
from playground import page_of_text
from released import run_released
from synthetic import draw, draw_classes
from synthetic_clips import draw_clips

import sportlens

TRAIN_AND_PREDICT = """
import json, sys
for name, (data, options, inputs) in json.loads(sys.argv[1]).items():
    sportlens.train(data, name, **options)
    answers = sportlens.load(name, device="cpu").predict(inputs)
    print(json.dumps([(each.label, each.best, each.scores) for each in answers]))
"""
FINE_TUNING = {"recipe": "one-stage", "backbone": SMALL_BACKBONE, "image_size": 48, "epochs": 1}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Give each kind of model's folder, some new inputs, and the released answers to them."""
    root = tmp_path_factory.mktemp("released")
    draw_classes(root / "photos", {"soccer": 4, "tennis": 3})
    draw_clips(root / "clips", {"fall": 2, "rise": 2})
    draw_clips(root / "new", {"fall": 1, "rise": 1})
    for sport in ("soccer", "tennis", "swimming"):
        draw(sport, "new").save(root / f"{sport}.png")
    page_of_text().save(root / "text.png")
    photos, clips = (sorted(map(str, root.glob(each))) for each in ("*.png", "new/*/*"))
    kinds = {
        "image": (str(root / "photos"), {}, photos),
        "clip": (str(root / "clips"), {}, clips),
        "fine-tuned": (str(root / "photos"), FINE_TUNING, photos),
    }
    jobs = {str(root / kind): job for kind, job in kinds.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPORTLENS_CACHE", str(root / "cache"))
        lines = run_released(TRAIN_AND_PREDICT, json.dumps(jobs)).splitlines()
    return {
        kind: (root / kind, inputs, json.loads(line))
        for (kind, (_, _, inputs)), line in zip(kinds.items(), lines, strict=True)
    }


@pytest.mark.parametrize("kind", ["image", "clip", "fine-tuned"])
def test_a_released_model_gives_the_same_answers(released, kind):
    folder, inputs, expected = released[kind]
    answers = sportlens.load(folder, device="cpu").predict(inputs)
    for answer, (label, best, scores) in zip(answers, expected, strict=True):
        assert (answer.label, answer.best) == (label, best)
        assert answer.scores == pytest.approx(scores, abs=1e-3)


def test_a_released_model_of_moments_scores_no_lower_on_real_rallies(shared):
    rows = (shared / "video/badminton/hits.csv").read_text().splitlines()
    for name, halls in (("train", ["hall-7", "rally-02", "rally-33"]), ("test", ["hall-2"])):
        own = [f"{shared}/video/badminton/{row}" for row in rows if any(h in row for h in halls)]
        Path(f"{name}.csv").write_text("\n".join([rows[0], *own]))
    code = (
        "sportlens.train('train.csv', 'strokes', tags=['stroke'])\n"
        "print(sportlens.evaluate('strokes', 'test.csv').moments.f1)"
    )
    released_f1 = float(run_released(code, commit="3248503"))
    assert released_f1 > 0.75
    assert sportlens.evaluate("strokes", "test.csv").moments.f1 >= released_f1
    sportlens.load("strokes").save("copy")
    assert sportlens.load("copy").tags == ["player", "stroke"]
