"""Trains and tests every combination of recipes, balancing methods and backbones."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from sportlens.core.cache import digest
from sportlens.core.errors import DataError, OutputError, TrainingError, UsageError
from sportlens.core.messages import log
from sportlens.core.names import safe_name
from sportlens.core.options import Balance, PathLike, Precision, Runtime, several
from sportlens.core.pages import check_report
from sportlens.core.parallel import launch_number
from sportlens.core.storage import check_writable
from sportlens.data.dataset import Dataset, DataSource, holds_clips, read_samples, scan
from sportlens.data.splits import hold_out
from sportlens.evaluation.comparison import (
    Combination,
    TrainingRun,
    read_run,
    write_comparison,
    write_run,
)
from sportlens.media.clips import is_video
from sportlens.media.digests import file_digest
from sportlens.media.files import entries, files_in
from sportlens.model.folder import read_model
from sportlens.training.forecast import Forecast
from sportlens.training.job import Job
from sportlens.training.recipe import load_recipe
from sportlens.training.train import fit

PAPER_RECIPES = ("scratch-no-aug", "scratch", "one-stage", "two-stage")
STROKE_PAPER_RECIPES = ("video-swin-plain", "video-swin-balanced", "video-swin")


def compare(
    data: DataSource,
    output: PathLike = "comparison",
    *,
    recipe: PathLike | Sequence[PathLike] = (),
    balance: Balance | Sequence[Balance] = (),
    backbone: str | Sequence[str] = (),
    bridge: PathLike | Sequence[PathLike] = (),
    seeds: int = 3,
    epochs: int | None = None,
    batch_size: int | None = None,
    micro_batch: int | None = None,
    image_size: int | None = None,
    frames: int | None = None,
    close_up: bool = False,
    keep_models: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    ray: str | None = None,
) -> list[Combination]:
    """Train and test each combination with several seeds, and return a row for each.

    Args:
        data: Class folders, a label file, or samples. A test split is held out if there is none.
        output: The folder for `report.html` and the finished runs, which are not run again.
        recipe: Recipes' names or TOML files. The default is the papers' recipes.
        balance: The ways to correct for imbalance. The default is each recipe's own.
        backbone: The networks to start from. The default is each recipe's own.
        bridge: Related data sets to train on first, in the recipes that take them.
        seeds: How many times each combination is trained.
        epochs: The most epochs of a step. This and the next five override the recipes.
        batch_size: The samples in one update of the weights.
        micro_batch: The samples in one pass through the network. Fewer need less memory.
        image_size: The side of the network's input, in pixels.
        frames: The number of frames taken from each clip.
        close_up: Whether fine-tuned networks see only a square around each clip's main athlete.
        keep_models: Whether to save each combination's best model, by validation, in `models/`.
        device: Where the networks run, such as `auto`, `cpu` or `cuda`.
        precision: `auto` uses int8 or mixed precision where that is faster, and `fp32` never does.
        ray: The address of a Ray cluster that computes frozen backbones' features.

    Example:
        for row in sportlens.compare("photos", recipe=["default", "fast"], seeds=2):
            print(row.title, row.accuracy)
    """
    if seeds < 1:
        raise UsageError("--seeds must be at least 1")
    if launch_number("WORLD_SIZE") > 1:
        raise UsageError("compare runs in one process; torchrun is for train")
    bridges, folder = several(bridge), Path(output)
    name, samples = read_samples(data)
    clips = holds_clips(samples)
    usual = STROKE_PAPER_RECIPES if clips else PAPER_RECIPES[: 3 + bool(bridges)]
    recipes = [load_recipe(each) for each in several(recipe) or usual]
    if bridges and not any(loaded.takes_bridge for loaded in recipes):
        raise UsageError("none of these recipes takes --bridge")
    sizes = {"epochs": epochs, "batch_size": batch_size, "micro_batch": micro_batch}
    sizes |= {"image_size": image_size, "frames": frames}
    choices = product(_or_default(backbone), _or_default(balance), recipes)
    varied = [
        r.with_options(backbone=net, balance=way, close_up=close_up and bool(r.stages), **sizes)
        for net, way, r in choices
    ]
    grid = [
        [
            Job(r, bridges if r.takes_bridge else [], seed, Runtime(device, precision, ray))
            for seed in range(seeds)
        ]
        for r in {r.model_dump_json(): r for r in varied}.values()
    ]
    _check_folder(folder)
    dataset = _with_test_split(scan(name, samples))
    # A wrong name stops the comparison now, and not hours into it.
    weights = {r.model_dump_json(): r.find_backbone(clips=clips).info.digest for r in varied}
    target, bridged = _data_key(dataset), _files_key(bridges)

    def run_file(job: Job) -> Path:
        settings = job.recipe.model_dump_json()
        source = (target, weights[settings], settings, bridged if job.bridges else "")
        return folder / "runs" / f"{digest(*source, str(job.seed), precision)[:20]}.safetensors"

    forecast = Forecast([job.recipe for jobs in grid for job in jobs if not run_file(job).exists()])
    rows = []
    for number, jobs in enumerate(grid):
        chosen = jobs[0].recipe
        row = Combination(chosen.name, chosen.balance, chosen.backbone_name(clips=clips))
        name = safe_name(f"{chosen.name}-{chosen.balance}-{run_file(jobs[0]).stem[:8]}")
        kept = folder / "models" / name if keep_models else None
        for job in jobs:
            path, start = run_file(job), time.monotonic()
            place = f"Run {number * seeds + job.seed + 1} of {len(grid) * seeds}"
            state = " (already done)" if path.exists() else ""
            log.info("%s: %s, seed %d%s", place, row.title, job.seed, state)
            if path.exists():
                row.runs.append(read_run(path))
            else:
                told = partial(forecast.under_way, chosen)
                _add_run(row, dataset, replace(job, forecast=told), path, kept)
                forecast.finished(chosen, time.monotonic() - start)
        if kept and row.best:
            _ensure_kept(dataset, jobs[row.best.seed], kept)
            row = replace(row, model=kept)
        rows.append(row)
    write_comparison(rows, dataset.name, dataset.noun, folder / "report.html")
    return rows


def _or_default(names: str | Sequence[str]) -> list[str | None]:
    return [*several(names)] or [None]


def _check_folder(folder: Path) -> None:
    check_writable(folder / "runs")
    if folder.exists() and entries(folder) and not (folder / "runs").is_dir():
        raise OutputError(f"{folder}: it exists and is not a comparison. Choose another name.")
    check_report(folder / "report.html", "--output")


def _with_test_split(data: Dataset) -> Dataset:
    """Hold out a test split if there is none, as validation samples already stop training."""
    if data.in_split("test").any():
        return data
    data = hold_out(data, "test", seed=0) if data.in_split("train").any() else data
    if not data.in_split("test").any():
        raise DataError(f"{data.name}: it has no test split, and no {data.noun} to spare for one")
    return data


def _data_key(data: Dataset) -> str:
    labels = (repr((sample.label, sample.split, sample.group)) for sample in data.samples)
    return digest(*data.digests, *labels)


def _files_key(folders: Sequence[PathLike]) -> str:
    """Return a digest that changes when a file is added, edited or moved to another class."""
    parts = []
    for folder in map(Path, folders):
        if folder.is_file() and not is_video(folder):
            parts += [f"{s!r} {file_digest(s.path)}" for s in read_samples(folder)[1]]
            continue
        for path in files_in([folder]):
            content = file_digest(path) if path.is_file() and path.stat().st_size else ""
            parts += [path.relative_to(folder).as_posix(), content]
    return digest(*parts)


def _add_run(row: Combination, data: Dataset, job: Job, path: Path, kept: Path | None) -> None:
    """Train and test once. The model goes to `kept` if it is the row's best so far."""
    try:
        model = fit(data, job)
    except TrainingError as error:  # as in the paper, a method that fails to converge is a result
        log.error("%s", error)
        row.runs.append(TrainingRun(seed=job.seed, failure=str(error)))
        return
    run = TrainingRun(
        seed=job.seed,
        validation_accuracy=model.validation_accuracy,
        stage_seconds={stage.name: stage.seconds for stage in model.history},
        size_bytes=model.parts.size_bytes,
    )
    write_run(path, run, model.evaluation)
    row.runs.append(read_run(path))
    if kept and row.best is row.runs[-1]:
        model.save(kept, overwrite=True)
    model.tidy()


def _ensure_kept(data: Dataset, job: Job, kept: Path) -> None:
    """Train the best run again if it was finished before models were asked for."""
    if not kept.exists() or read_model(kept).description.recipe["seed"] != job.seed:
        log.info("Training seed %d again, to keep its model", job.seed)
        model = fit(data, job)
        model.save(kept, overwrite=True)
        model.tidy()
    log.info("Model: %s", kept)
