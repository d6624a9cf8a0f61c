import csv
import os
import shutil
from io import StringIO
from pathlib import Path
from statistics import mean, stdev

import pytest
from synthetic import draw, draw_classes

from sportlens.training import compare

pytestmark = pytest.mark.usefixtures("no_stages_kept", "too_short_to_learn")
SMALL = ["--backbone=resnet18", "--image-size=48", "--epochs=1"]


def test_the_grid_resumes_and_gives_tables_and_figures(run, fields, tmp_path, monkeypatch):
    bridge = draw_classes(tmp_path / "bridge", {"soccer": 5, "swimming": 5})
    grid = ["--recipe=one-stage,two-stage", "--balance=none", "--balance=undersample", "--seeds=2"]
    arguments = ["compare", fields, "--bridge", bridge, *grid, *SMALL, "--format"]
    fits, fit = [], compare.fit

    def stopping_once(data, job):
        fits.append(job)
        if len(fits) == 4:
            raise KeyboardInterrupt
        return fit(data, job)

    monkeypatch.setattr(compare, "fit", stopping_once)
    assert run(*arguments, "jsonl").status == 130
    rows = run(*arguments, "jsonl").rows
    assert len(fits) == 8 + 1
    assert [(row["balance"], row["recipe"]) for row in rows] == [
        (balance, recipe)
        for balance in ("none", "undersample")
        for recipe in ("one-stage", "two-stage")
    ]
    values = [one["accuracy"] for one in rows[1]["runs"]]
    assert rows[1]["accuracy"] == {"mean": mean(values), "deviation": stdev(values)}
    assert list(rows[1]["stage_seconds"]) == ["bridge 1", "target"]
    assert rows[1]["stage_seconds"]["bridge 1"] == rows[3]["stage_seconds"]["bridge 1"] > 0
    assert rows[0]["size_mb"] == pytest.approx(44.7, abs=0.2)
    page = Path("comparison/report.html").read_text()
    assert (page.count('alt="t-SNE'), page.count("Training time of each stage")) == (4, 1)

    table = list(csv.DictReader(StringIO(run(*arguments, "csv").out)))
    assert float(table[1]["accuracy"]) == pytest.approx(mean(values), abs=1e-4)
    assert len(fits) == 9
    draw("soccer", "new").save(bridge / "soccer/new.jpg")
    assert run(*arguments, "table").out.count("two-stage") == 2
    assert [job.recipe.name for job in fits[9:]] == ["two-stage"] * 4


def test_without_a_test_split_one_is_held_out(run, own_fields):
    shutil.rmtree(own_fields / "test")
    result = run("compare", own_fields, "--recipe=default", "--backbone=resnet18", "--format=jsonl")
    assert "has no test split" in result.err
    [row] = result.rows
    assert len({one["images"] for one in row["runs"]}) == 1
    assert row["accuracy"]["mean"] > 0.7


def test_a_run_that_diverges_is_reported_and_the_rest_go_on(run, fields):
    steps = '[{ layers = "all", learning_rate = 1e9, epochs = 1 }]'
    Path("wild.toml").write_text(f'batch_size = 4\n[[stages]]\ndata = "target"\nsteps = {steps}')
    result = run(
        "compare", fields, "--recipe=wild.toml,one-stage", "--seeds=1", "--format=jsonl", *SMALL
    )
    assert result.status == 1
    assert [row["accuracy"] is None for row in result.rows] == [True, False]
    assert "diverged" in Path("comparison/report.html").read_text()


def test_mistakes_stop_it_before_any_run(run, fields):
    assert run("compare", fields, "--balance=none,smote").status == 2
    assert "resnot" in run("compare", fields, "--backbone=resnet18,resnot").err
    assert "not a comparison" in run("compare", fields, "-o", fields).err
    assert not list(Path().iterdir())


def test_a_class_name_that_is_not_utf8(run, own_fields):
    for split in ("train", "test"):
        (own_fields / split / "tennis").rename(own_fields / split / os.fsdecode(b"caf\xe9"))
    assert run("compare", own_fields, "--recipe=one-stage", "--seeds=1", *SMALL).status == 0


def test_it_gives_validation_a_forecast_and_each_combinations_best_model(run, own_fields):
    draw_classes(own_fields / "val", {"soccer": 3, "tennis": 3})
    arguments = ["compare", own_fields, "--recipe=one-stage", "--seeds=2", "--format=jsonl", *SMALL]
    messages = run(*arguments).err
    assert (
        messages.index("2 runs: about") < messages.index("step 2") < messages.index("1 run to go")
    )
    [row] = run(*arguments, "--keep-models").rows
    figures = [each["validation_accuracy"] for each in row["runs"]]
    assert row["validation_accuracy"]["mean"] == mean(figures)
    answers = run("predict", own_fields / "val", "-m", row["model"], "--format=jsonl").rows
    assert mean(Path(a["path"]).parent.name == a["best"] for a in answers) == max(figures)
    assert "again" not in run(*arguments, "--keep-models").err
