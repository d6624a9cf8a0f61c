"""Trains and tests every combination of recipes, balancing methods and backbones."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from sportlens.core.cache import digest
from sportlens.core.errors import DataError, OutputError, TrainingError, UsageError
from sportlens.core.messages import log
from sportlens.core.options import Balance, PathLike, Precision, Runtime, several
from sportlens.core.pages import check_report
from sportlens.core.parallel import launch_number
from sportlens.core.storage import check_writable
from sportlens.data.dataset import Dataset, DataSource, holds_clips, read_samples, scan
from sportlens.data.splits import hold_out
from sportlens.evaluation.comparison import Row, Run, read_run, write_comparison, write_run
from sportlens.media.clips import is_video
from sportlens.media.digests import file_digest
from sportlens.media.files import entries, files_in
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
    device: str = "auto",
    precision: Precision = "auto",
    ray: str | None = None,
) -> list[Row]:
    """Train and test each combination with several seeds, and return a row for each.

    Args:
        data: Class folders, a label file, or samples. A test split is held out if there is none.
        output: The folder for `report.html` and the finished runs, which are not run again.
        recipe: Recipes' names or TOML files. The default is the papers' recipes.
        balance: The ways to correct for imbalance. The default is each recipe's own.
        backbone: The networks to start from. The default is each recipe's own.
        bridge: Related data sets to train on first, in the recipes that take them.
        seeds: How many times each combination is trained.
        epochs: The most epochs of a step. This and the next four override the recipes.
        batch_size: The samples in one update of the weights.
        micro_batch: The samples in one pass through the network. Fewer need less memory.
        image_size: The side of the network's input, in pixels.
        frames: The number of frames taken from each clip.
        device: Where the networks run, such as `auto`, `cpu` or `cuda`.
        precision: `fp32` runs frozen backbones in full precision, and `auto` may use int8.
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
    varied = [r.with_options(backbone=net, balance=way, **sizes) for net, way, r in choices]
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

    rows = []
    for number, jobs in enumerate(grid):
        chosen = jobs[0].recipe
        row = Row(chosen.name, chosen.balance, chosen.backbone_name(clips=clips), [])
        source = (target, weights[chosen.model_dump_json()], chosen.model_dump_json())
        for job in jobs:
            key = digest(*source, bridged if job.bridges else "", str(job.seed), precision)
            path = folder / "runs" / f"{key[:20]}.safetensors"
            place = f"Run {number * seeds + job.seed + 1} of {len(grid) * seeds}"
            state = " (already done)" if path.exists() else ""
            log.info("%s: %s, seed %d%s", place, row.title, job.seed, state)
            row.runs.append(read_run(path) if path.exists() else _run(dataset, job, path))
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


def _run(data: Dataset, job: Job, path: Path) -> Run:
    try:
        model = fit(data, job)
    except TrainingError as error:  # as in the paper, a method that fails to converge is a result
        log.error("%s", error)
        return Run(seed=job.seed, failure=str(error))
    write_run(path, job.seed, model.evaluation, model.history, model.parts.size_bytes)
    model.tidy()
    return read_run(path)
