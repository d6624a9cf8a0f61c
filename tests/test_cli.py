import base64
import csv
import logging
import os
import re
import subprocess
import sys
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import typer
from conftest import SMALL_BACKBONE, TRAIN_COUNTS
from drawn import write_video
from synthetic import draw, draw_classes

import sportlens
from sportlens.cli import app
from sportlens.cli.help import OPTION_GROUPS
from sportlens.core import progress

COMMANDS = typer.main.get_command(app).commands
SUMMARIES = [each.help.partition("\n\n")[0] for each in COMMANDS.values()]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "sportlens", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout
    assert not re.search(r"\b(numpy|torch|PIL|pydantic)\b", done.stderr)


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_is_whole_and_fits_80_columns(run, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    text = run(*command.split(), "--help").out
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"[{}]|<(str|int|float|path|list)|\w-\n", text)
    own = [each.help for each in COMMANDS[command].params] if command else SUMMARIES
    assert not [each for each in own if not each or each not in " ".join(text.split())]


def test_help_groups_the_commands_and_the_options(run):
    def under(heading, *command):
        section = run(*command, "--help").out.partition(f"\n{heading}")[2].partition("\n\n")[0]
        return re.findall(r"^  (\S+)", section, re.MULTILINE)

    assert under("For coaches") == ["report", "review", "poses"]
    tuning = ["--bridge", "--epochs", "--batch-size", "--micro-batch", "--close-up"]
    assert under("Fine-tuning", "train") == under("Fine-tuning", "compare") == tuning
    options = {each.opts[0] for command in COMMANDS.values() for each in command.params}
    assert set(" ".join(OPTION_GROUPS.values()).split()) <= options


def test_a_wrong_only_gets_a_short_answer(run):
    write_video("a.mp4", [draw("chess", 0)])
    error = run("timeline", "a.mp4", "--strokes", "--only=xyzzy").err
    assert "label: serve, forehand, backhand, hit; player: " in error
    assert "side: far, near, left, right" in error and len(error) < 250


def test_jsonl_rows(run, small_model, fields):
    result = run("predict", fields / "test/soccer", "-m", small_model, "--format", "jsonl")
    assert (result.status, len(result.rows)) == (0, 4)
    row = result.rows[0]
    assert (row["path"], row["label"]) == (str(fields / "test/soccer/000.jpg"), "soccer")
    assert set(row["scores"]) == set(TRAIN_COUNTS)
    assert row["best"] == max(row["scores"], key=row["scores"].get)


def test_bad_inputs_are_named_and_the_rest_answered(run, small_model):
    draw("soccer", 0).save("a.png")
    draw("tennis", 0).save("c.png")
    Path("b.png").write_text("no picture")
    Path("empty").mkdir()
    inputs = ["a.png", "b.png", "gone.png", "empty", "c.png"]
    result = run("predict", *inputs, "-m", small_model, "--format", "jsonl")
    assert result.status == 1
    assert [(r["path"], r["best"]) for r in result.rows] == [
        ("a.png", "soccer"),
        ("c.png", "tennis"),
    ]
    for part in ("b.png: not an image", "gone.png: no such", "empty: no images", "3 of 5 inputs"):
        assert part in result.err


def test_the_library_takes_one_image_or_many(small_model):
    model, pictures = sportlens.load(small_model), [draw("soccer", 0), draw("tennis", 0)]
    stack = np.stack(pictures)
    for many in (pictures, stack, iter(pictures)):
        assert [prediction.best for prediction in model.predict(many)] == ["soccer", "tennis"]
    assert model.predict(stack[1]).best == model.predict(pictures[1]).best == "tennis"
    with pytest.raises(sportlens.UnreadableError, match="gone"):
        model.predict([pictures[0], "gone.png"])


@pytest.mark.parametrize(
    "arguments",
    [
        ["predict"],
        ["predict", "x.png", "-m", "model", "--labels", "a,b"],
        ["predict", "x.png", "--labels", " , "],
        ["predict", "x.png", "--labels", "judo,Judo"],
        ["predict", "x.png", "--format", "xml"],
        ["predict", "x.png", "--backbone", SMALL_BACKBONE],
        ["train", "data"],
        ["train", "data", "-o", "model", "--seed", "-1"],
    ],
)
def test_wrong_usage_exits_with_2(run, arguments):
    draw("soccer", 0).save("x.png")
    result = run(*arguments)
    assert (result.status, result.out) == (2, "")
    assert "Error" in result.err


def test_a_missing_device_is_explained(run, small_model, fields):
    result = run("evaluate", small_model, fields, "--device", "cuda:99")
    assert (result.status, "not available" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "gone", "-o", "model"], "gone: no such file or folder"),
        (["train", "gone", "-o", "mine"], "mine: it exists"),
        (["train", "gone", "-o", "mine/model"], "mine is not a folder"),
        (["train", "gone", "-o", "model", "--report", "mine"], "mine: it exists"),
        (["train", "gone", "-o", "model", "--report", "model"], "inside the model folder"),
        (["train", "gone", "-o", "/"], "not a sportlens model"),
        (["evaluate", "gone", "."], "gone: no such model"),
        (["evaluate", ".", "."], "not a whole sportlens model"),
    ],
)
def test_failures_exit_with_1_before_any_work(run, arguments, message):
    Path("mine").write_text("mine")
    result = run(*arguments)
    assert (result.status, message in result.err) == (1, True)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("mine", "mine")]


def test_evaluate_in_each_format(run, small_model, fields):
    [row] = run("evaluate", small_model, fields, "--format", "jsonl").rows
    assert (row["images"], row["basis"]) == (16, "test images")
    assert row["accuracy"]["low"] < row["accuracy"]["value"] <= row["accuracy"]["high"]
    table = csv.DictReader(StringIO(run("evaluate", small_model, fields, "--format", "csv").out))
    assert {line["class"]: int(line["training_images"]) for line in table} == TRAIN_COUNTS
    result = run("evaluate", small_model, fields)
    assert re.search(rf"Accuracy +{row['accuracy']['value']:.1%}", result.out)
    assert f"Report: model-{fields.name}.report.html" in result.err


def test_data_with_none_of_the_models_classes(run, small_model, tmp_path):
    data = draw_classes(tmp_path / "other", {"swimming": 2})
    [row] = run("evaluate", small_model, data, "--format", "jsonl").rows
    assert (row["accuracy"], row["images"], row["other_images"]) == (None, 0, 2)


def test_names_stay_text_everywhere(run, own_fields):
    names = {"soccer": "=1+1", "tennis": "<script>$x^$ [red]", "ice hockey": "冰球 é\x1b[2J"}
    for split in ("train", "test"):
        for old, new in names.items():
            (own_fields / split / old).rename(own_fields / split / new)
    draw("tennis", 9).save(own_fields / "test/chess" / os.fsdecode(b'"><b>caf\xe9.png'))

    result = run("train", own_fields, "-o", "model")
    assert (result.status, names["tennis"] in result.out, "\x1b" in result.out) == (0, True, False)
    page = Path("model.report.html").read_text()
    assert "&lt;script&gt;$x^$ [red]" in page
    assert not re.search(r'<script|"><b>caf|<link|https?:', page)
    pictures = re.findall(r'src="data:image/([\w+]+);base64,([^"]+)"', page)
    assert len(pictures) == page.count("<img")
    plots = [base64.b64decode(content) for kind, content in pictures if kind == "svg+xml"]
    assert len(plots) == 3 < len(pictures)  # and a thumbnail of the mistake
    assert names["tennis"] in "".join(ElementTree.fromstring(plots[0]).itertext())

    predict = ["predict", own_fields / "test", "-m", "model", "--format"]
    assert "'=1+1" in {row["best"] for row in csv.DictReader(StringIO(run(*predict, "csv").out))}
    rows = run(*predict, "jsonl").rows
    assert set(rows[0]["scores"]) == {*names.values(), "chess"}
    assert all(Path(row["path"]).exists() for row in rows)


def test_a_log_gets_lines_with_the_time_left(monkeypatch):
    lines, handler = [], logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    log = logging.Logger("test")
    log.addHandler(handler)
    monkeypatch.setattr(progress, "log", log)
    monkeypatch.setattr(progress.time, "monotonic", iter([0, 60, 61, 80]).__next__)
    with progress.progress("Working", 10) as advance:
        for _ in range(3):
            advance(1)
    monkeypatch.undo()
    assert lines == ["Working: 1/10", "Working: 3/10, 0:01:10 left"]
