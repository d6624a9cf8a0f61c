"""`sportlens evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sportlens
from sportlens.cli.options import DataArgument, DeviceOption, Format, FormatOption, PrecisionOption
from sportlens.cli.output import write_csv, write_json, write_table
from sportlens.options import Split

if TYPE_CHECKING:
    from sportlens import Evaluation


def evaluate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder written by train.")],
    data: DataArgument,
    split: Annotated[
        Split | None, typer.Option(help="The split to score. [default: test, or else val]")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="The HTML report. [default: MODEL-DATA.report.html]")
    ] = None,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Score a model on labelled images, and write a report."""
    report = report or Path(f"{model.resolve().name}-{data.resolve().name}.report.html")
    loaded = sportlens.load(model, device=device, precision=precision)
    write_evaluation(sportlens.evaluate(loaded, data, split=split, report=report), form)


def write_evaluation(evaluation: "Evaluation", form: Format) -> None:
    from sportlens.evaluation.summary import headline, interval, percent

    metrics = evaluation.metrics
    if form == "jsonl":
        unreadable = [error.path for error in evaluation.data.unreadable]
        extra = {"basis": evaluation.basis, "unreadable": unreadable, "notes": evaluation.notes}
        write_json(asdict(metrics) | extra)
    elif form == "csv":
        header = "class,group,training_images,images,recall,low,high,precision,unknown_rate"
        write_csv(header.split(","))
        for row in metrics.classes:
            recall = asdict(row.recall).values() if row.recall else [None] * 3
            shares = [*recall, row.precision, row.unknown_rate]
            write_csv([row.name, row.group, row.training_images, row.images, *shares])
    else:
        rows = [
            [
                r.name,
                r.training_images,
                r.images,
                percent(r.recall),
                interval(r.recall),
                percent(r.precision),
                percent(r.unknown_rate),
            ]
            for r in metrics.classes
            if r.images
        ]
        if rows:
            header = "class,trained on,scored,recall,95% interval,precision,unknown"
            write_table([header.split(","), *rows])
            print()
        title = [f"On {len(evaluation.data):,} {evaluation.basis}", "", "95% interval"]
        write_table([title, *([f.name, f.value, f.interval] for f in headline(metrics))])
