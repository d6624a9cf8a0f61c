"""Stores each run of `compare` in a file, and makes the tables and figures over all runs."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, stdev

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from sportlens.core.errors import DataError, OutputError
from sportlens.core.pages import load_template, write_page
from sportlens.core.storage import atomic
from sportlens.data.samples import class_indices, class_names
from sportlens.evaluation import plots
from sportlens.evaluation.history import stage_order
from sportlens.evaluation.results import Evaluation
from sportlens.evaluation.summary import duration


class TrainingRun(BaseModel):
    """One training of a `Combination`, with one seed. If it failed, `failure` says why."""

    format_version: int = 1
    seed: int
    failure: str | None = None
    images: int = 0
    accuracy: float = 0
    balanced_accuracy: float = 0
    validation_accuracy: float | None = None
    stage_seconds: dict[str, float] = {}
    size_bytes: int = 0
    classes: list[str] = []
    notes: list[str] = []
    file: Path | None = None


@dataclass(frozen=True)
class Spread:
    """A figure's mean and deviation over the seeds of a `Combination`."""

    mean: float
    deviation: float | None
    """This is the sample standard deviation over the seeds, or None for one seed."""

    def __str__(self) -> str:
        spread = "" if self.deviation is None else f" ± {100 * self.deviation:.1f}"
        return f"{100 * self.mean:.1f}{spread}"


@dataclass(frozen=True)
class Combination:
    """A recipe, a balancing method and a backbone, as `compare` returns them.

    Its figures are over the runs that finished, and None if none did.
    """

    recipe: str
    balance: str
    backbone: str
    runs: list[TrainingRun] = field(default_factory=list)
    model: Path | None = None
    """The folder of the best run's model, if that was kept."""

    @property
    def title(self) -> str:
        return f"{self.recipe}, {self.balance}, {self.backbone}"

    @property
    def finished(self) -> list[TrainingRun]:
        return [run for run in self.runs if not run.failure]

    @property
    def accuracy(self) -> Spread | None:
        return _spread([run.accuracy for run in self.finished])

    @property
    def balanced_accuracy(self) -> Spread | None:
        return _spread([run.balanced_accuracy for run in self.finished])

    @property
    def validation_accuracy(self) -> Spread | None:
        figures = (run.validation_accuracy for run in self.finished)
        return _spread([figure for figure in figures if figure is not None])

    @property
    def best(self) -> TrainingRun | None:
        """The best run by validation, so that its test figure stays a fair one."""
        return max(self.finished, key=lambda run: run.validation_accuracy or 0, default=None)

    @property
    def stage_seconds(self) -> dict[str, float]:
        timings = [run.stage_seconds for run in self.finished]
        return {stage: mean(run[stage] for run in timings) for stage in stage_order(timings)}

    @property
    def size_mb(self) -> float | None:
        return self.finished[0].size_bytes / 1e6 if self.finished else None


def _spread(values: list[float]) -> Spread | None:
    return Spread(mean(values), stdev(values) if values[1:] else None) if values else None


def write_run(path: Path, run: TrainingRun, evaluation: Evaluation) -> None:
    """Store `run`, completed with the test split's figures and features."""
    metrics, samples = evaluation.metrics, evaluation.data.samples
    if metrics.accuracy is None or metrics.balanced_accuracy is None:
        raise DataError(f"{evaluation.data.name}: its test split has none of the training classes")
    run.images, run.notes = metrics.images, evaluation.notes
    run.accuracy, run.balanced_accuracy = metrics.accuracy.value, metrics.balanced_accuracy.value
    run.classes = class_names(sample.label for sample in samples)
    labels = class_indices(samples, run.classes)
    rows = plots.map_rows(labels)
    tensors = {"features": evaluation.features[rows], "labels": labels[rows]}
    # The name is a digest of the run's settings, so only the same run can be there already.
    with atomic(path, replaces=Path.is_file) as draft:
        draft.write_bytes(save(tensors, {"run": json.dumps(run.model_dump(exclude={"file"}))}))


def read_run(path: Path) -> TrainingRun:
    try:
        with safe_open(path, "numpy") as file:
            return TrainingRun(**json.loads(file.metadata()["run"]), file=path)
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise OutputError(f"{path}: this result is damaged. Delete it to run it again.") from error


def write_comparison(rows: list[Combination], data_name: str, noun: str, path: Path) -> None:
    scored = [row for row in rows if row.finished]
    names = _short_names(scored)
    runs = [run for row in rows for run in row.runs]
    write_page(
        path,
        load_template(__package__, "comparison.html", duration=duration),
        data_name=data_name,
        noun=noun,
        rows=rows,
        images=max(run.images for run in runs),
        notes=list(dict.fromkeys(note for run in runs for note in run.notes)),
        stages=stage_order(row.stage_seconds for row in rows),
        methods=list(dict.fromkeys(row.balance for row in rows)),
        columns=list(dict.fromkeys((row.recipe, row.backbone) for row in rows)),
        cells={(row.balance, (row.recipe, row.backbone)): row for row in rows},
        times=plots.stage_times(names, [row.stage_seconds for row in scored]) if scored else None,
        maps=[(name, _map(row.finished[0])) for name, row in zip(names, scored, strict=True)],
    )


def _short_names(rows: list[Combination]) -> list[str]:
    """Name each row by only the settings that differ between the rows."""
    parts = [(row.recipe, row.balance, row.backbone) for row in rows]
    varied = [index for index in range(3) if len({part[index] for part in parts}) > 1] or [0]
    return [", ".join(plots.short(part[index]) for index in varied) for part in parts]


def _map(run: TrainingRun) -> str | None:
    assert run.file
    tensors = load_file(run.file)
    labels = np.array(run.classes)[tensors["labels"]].tolist()
    return plots.similarity_map(tensors["features"], labels, width=5) if len(labels) >= 4 else None
