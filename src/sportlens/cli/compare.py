"""`sportlens compare`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sportlens
from sportlens.cli.label_options import LabelReader, with_label_options
from sportlens.cli.options import (
    BALANCE_HELP,
    BatchSizeOption,
    BridgeOption,
    CloseUpOption,
    DataArgument,
    DeviceOption,
    EpochsOption,
    Format,
    FormatOption,
    FramesOption,
    ImageSizeOption,
    MicroBatchOption,
    PrecisionOption,
    RayOption,
)
from sportlens.cli.output import write_csv, write_json, write_table

if TYPE_CHECKING:
    from sportlens.evaluation.comparison import Combination

SEVERAL = "Repeatable."


@with_label_options()
def compare(
    data: DataArgument,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="DIR", help="The folder for the results and the report."
        ),
    ] = Path("comparison"),
    recipe: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help=f"The recipes, as for train. {SEVERAL} [default: those that the papers compare]",
        ),
    ] = None,
    balance: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help=f"{BALANCE_HELP} {SEVERAL}")
    ] = None,
    backbone: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help=f"The pretrained networks. {SEVERAL}")
    ] = None,
    bridge: BridgeOption = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many runs of each combination.")] = 3,
    epochs: EpochsOption = None,
    batch_size: BatchSizeOption = None,
    micro_batch: MicroBatchOption = None,
    image_size: ImageSizeOption = None,
    frames: FramesOption = None,
    *,
    close_up: CloseUpOption = False,
    keep_models: Annotated[
        bool, typer.Option("--keep-models", help="Save each combination's best model.")
    ] = False,
    read_labels: LabelReader,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
) -> None:
    """Compare recipes, balancing methods and backbones.

    It trains each combination with several seeds, and writes a report.
    When interrupted, the same command goes on where it stopped.
    """
    rows = sportlens.compare(
        partial(read_labels, data),
        output,
        recipe=_names(recipe),
        balance=_names(balance),
        backbone=_names(backbone),
        bridge=bridge or (),
        seeds=seeds,
        epochs=epochs,
        batch_size=batch_size,
        micro_batch=micro_batch,
        image_size=image_size,
        frames=frames,
        close_up=close_up,
        keep_models=keep_models,
        device=device,
        precision=precision,
        ray=ray,
    )
    _write(rows, form)
    if any(run.failure for row in rows for run in row.runs):
        raise typer.Exit(1)


def _names(values: list[str] | None) -> list[Any]:
    parts = ([v] if Path(v).exists() else v.split(",") for v in values or ())
    return [name.strip() for part in parts for name in part if name.strip()]


def _write(rows: list["Combination"], form: Format) -> None:
    from sportlens.evaluation.history import stage_order
    from sportlens.evaluation.summary import duration

    stages = stage_order(row.stage_seconds for row in rows)
    names = ["recipe", "balance", "backbone"]
    table: list[list[object]] = [
        [*names, "seeds", "validation", "accuracy", "balanced", *stages, "MB"]
    ]
    if form == "csv":
        figures = ["accuracy", "accuracy_sd", "balanced_accuracy", "balanced_accuracy_sd"]
        last = ["size_mb", "validation_accuracy", "validation_accuracy_sd"]
        write_csv([*names, "seeds", *figures, *(f"{stage} s" for stage in stages), *last])
    for row in rows:
        start = [row.recipe, row.balance, row.backbone, len(row.finished)]
        spreads, times = (row.accuracy, row.balanced_accuracy), row.stage_seconds
        validation = row.validation_accuracy
        if form == "jsonl":
            accuracy, balanced = (spread and asdict(spread) for spread in spreads)
            write_json(
                dict(zip([*names, "seeds"], start, strict=True))
                | {"accuracy": accuracy, "balanced_accuracy": balanced}
                | {"validation_accuracy": validation and asdict(validation)}
                | {"stage_seconds": times, "size_mb": row.size_mb}
                | {"model": row.model and str(row.model)}
                | {"runs": [run.model_dump(exclude={"file", "classes"}) for run in row.runs]}
            )
        elif form == "csv":
            pairs = [(s.mean, s.deviation) if s else (None, None) for s in (*spreads, validation)]
            numbers = [*pairs[0], *pairs[1], *map(times.get, stages), row.size_mb, *pairs[2]]
            write_csv([*start, *numbers])
        else:
            spent = [duration(times[stage]) if stage in times else "-" for stage in stages]
            size = round(row.size_mb) if row.size_mb else "-"
            tested = (spread or "failed" for spread in spreads)
            table.append([*start, validation or "-", *tested, *spent, size])
    if form == "table":
        write_table(table, left=3)
