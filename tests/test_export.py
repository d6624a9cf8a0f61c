import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from drawn import tiny_backbone
from hypothesis import given
from hypothesis import strategies as st
from playground import page_of_text
from synthetic import draw

import sportlens
from sportlens.model.classifier import CLEAR_MARGIN
from sportlens.model.encoders import TorchEncoder
from sportlens.model.exporting import heads, pixels
from sportlens.model.head import Head
from sportlens.model.zero_shot import odds_test
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.graphs.sessions import open_session
from sportlens.networks.preprocessing import Preprocessing

CLIENT = """
import json, sys, numpy as np, onnxruntime as ort
from PIL import Image
session = ort.InferenceSession("m.onnx")
labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
pixels = np.stack([Image.open(path).convert("RGB") for path in sys.argv[1:]])
for scores, unknown in zip(*session.run(["scores", "unknown"], {"pixels": pixels})):
    print(json.dumps([None if unknown else labels[scores.argmax()], scores.tolist()]))
assert not {"torch", "sportlens"} & sys.modules.keys()
"""


def session_of(graph, **outputs):
    Path("g.onnx").write_bytes(graph.model(outputs).SerializeToString())
    return open_session(Path("g.onnx"), "")


@pytest.mark.parametrize("kind", ["trained", "built-in sports"])
def test_a_plain_client_gets_the_same_answers(small_model, kind):
    model = sportlens.load(small_model) if kind == "trained" else sportlens.zero_shot()
    pictures = [
        page_of_text().resize((480, 270)),
        *(draw(s, "train 0") for s in ("soccer", "chess")),
    ]
    names = [f"{number}.png" for number in range(3)]
    for name, picture in zip(names, pictures, strict=True):
        picture.save(name)
    sportlens.export(model, "m.onnx")
    onnx.checker.check_model("m.onnx")
    assert str(Path(sportlens.__file__).parent).encode() not in Path("m.onnx").read_bytes()
    done = subprocess.run([sys.executable, "-c", CLIENT, *names], capture_output=True, check=True)
    answers, expected = list(map(json.loads, done.stdout.splitlines())), model.predict(names)
    assert [label for label, _ in answers] == [each.label for each in expected]
    assert [label for label, _ in answers[:2]] == [None, "soccer"]
    for (_, scores), each in zip(answers, expected, strict=True):
        assert scores == pytest.approx([each.scores[name] for name in model.classes], abs=2e-3)


def test_a_model_of_frames_takes_whole_clips(moves):
    Path("r.toml").write_text("frames = 4\ncrop = 0.8")
    model = sportlens.train(moves / "train", recipe="r.toml", backbone=tiny_backbone("Dinov2Model"))
    sportlens.export(model, "m.onnx")
    clips = np.random.default_rng(0).integers(0, 256, (3, 11, 50, 70, 3), np.uint8)
    scores, _ = open_session(Path("m.onnx"), "").run(None, {"pixels": clips})
    expected = [[each.scores[name] for name in model.classes] for each in model.predict(clips)]
    assert scores == pytest.approx(np.array(expected), abs=2e-3)


def test_a_frozen_backbone_gets_a_graph_too(fields):
    backbone = tiny_backbone("Dinov2Model")
    sportlens.train(fields / "train", recipe="fast", backbone=backbone, image_size=48).save("model")
    quick = sportlens.load("model", device="cpu")
    exact = sportlens.Classifier(quick.parts, TorchEncoder(quick.parts.backbone, "cpu"))
    assert (quick.encoder.name, Path(backbone, "model.onnx").exists()) == ("onnx", False)
    picture = draw("tennis", 0)
    assert quick.predict(picture).scores == pytest.approx(exact.predict(picture).scores, abs=1e-3)
    sportlens.export(quick, "m.onnx")


@pytest.mark.parametrize(("recipe", "precision"), [("fast", "auto"), ("default", "fp32")])
def test_our_own_towers_export(fields, recipe, precision):
    model = sportlens.train(fields / "test", recipe=recipe, device="cpu", precision=precision)
    sportlens.export(model, "m.onnx")
    domains = {each.domain for each in onnx.load("m.onnx").opset_import}
    assert domains == ({""} if precision == "fp32" else {"", "com.microsoft"})


def test_a_mismatch_fails_and_nothing_is_lost(run, fields, monkeypatch):
    sportlens.train(fields / "train", backbone=tiny_backbone("Dinov2Model")).save("model")
    Path("m.onnx").write_text("mine")
    for name, message in (("m.onnx", "it exists"), ("model/model.json", "ends in .onnx")):
        result = run("export", "model", "-o", name)
        assert (result.status, message in result.err) == (1, True)
    monkeypatch.setitem(pixels.MODES, "bilinear", "cubic")
    result = run("export", "model", "-o", "m.onnx", "--overwrite")
    assert (result.status, "Nothing was exported" in result.err) == (1, True)
    assert Path("m.onnx").read_text() == "mine"
    assert sorted(path.name for path in Path().iterdir()) == ["backbone", "m.onnx", "model"]


def test_resizing_is_pillows_at_any_size():
    size = Preprocessing(width=24, height=20, resample="bilinear", mean=(0, 0, 0), std=(1, 1, 1))
    cropped, g = size.model_copy(update={"resample": "bicubic", "crop": 0.7}), Graph()
    batch = g.input("pixels", np.uint8, ["N", "H", "W", 3])
    exact = pixels.resized_exactly(g, g("Gather", batch, 0), size)
    near = pixels.resized(g, batch, cropped)
    session = session_of(g, exact=(exact, np.uint8, None), near=(near, np.uint8, None))

    @given(st.integers(1, 400), st.integers(1, 400))
    def check(height, width):
        image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
        exact, [near] = session.run(None, {"pixels": image[None]})
        assert (exact == size.pixels(image)).all()
        assert np.abs(near.astype(int) - cropped.pixels(image)).max() <= 2

    check()


@pytest.mark.parametrize("kind", ["plain", "hidden", "gate of names", "gate of profiles"])
@pytest.mark.parametrize(("classes", "rivals"), [(1, 2), (5, 0), (5, 3)])
def test_the_head_decides_alike(classes, rivals, kind):
    def drawn(*shape):
        return rng.normal(size=shape).astype(np.float32)

    rng, g = np.random.default_rng(0), Graph()
    tests = drawn(2, classes, 64), drawn(2, classes) / 4
    head = Head(drawn(classes, 64), drawn(classes), *tests, drawn(rivals, 64))
    if kind.startswith("gate"):
        unknown_test = odds_test((9 * drawn(4, 64), drawn(4)), (9 * drawn(3, 64), drawn(3)), 0.5)
        if kind == "gate of profiles":
            unknown_test = replace(
                unknown_test, profiles=abs(drawn(3, 7)), against=1 + 0 * unknown_test.bias, order=2
            )
        rows = {"weight": drawn(classes + 2, 64), "bias": drawn(classes + 2)}
        owners = np.array([*range(classes), 0, 0])
        head = replace(head, **rows, owners=owners, unknown_test=unknown_test, rivals_share=True)
    if kind == "hidden":
        head = replace(head, unit_length=False, hidden_weight=drawn(64, 64), hidden_bias=drawn(64))
    x = g.input("x", np.float32, [1, 64])
    (scores, unknown), is_close = heads.decision(g, head, x), heads.is_close(g, head, x)
    flags = {"unknown": (unknown, np.bool_, None), "is_close": (is_close, np.bool_, None)}
    session, rows = session_of(g, scores=(scores, np.float32, None), **flags), drawn(200, 64)
    results = [session.run(None, {"x": row[None]}) for row in rows]
    scores, unknown, is_close = map(np.array, zip(*results, strict=True))
    assert scores[:, 0] == pytest.approx(head.scores(rows), abs=1e-4)
    assert (unknown[:, 0] == ~head.known(rows)).all()
    assert 0 < unknown.mean() < 1
    assert is_close.tolist() == [head.margin(row) < CLEAR_MARGIN for row in rows]
