"""`sportlens evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sportlens
from sportlens.cli.options import (
    AttributesOption,
    DataArgument,
    DeviceOption,
    Format,
    FormatOption,
    PrecisionOption,
)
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
    attributes: AttributesOption = None,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Score a model on labelled images or clips, and write a report."""
    report = report or Path(f"{model.resolve().name}-{data.resolve().name}.report.html")
    loaded = sportlens.load(model, device=device, precision=precision)
    evaluation = sportlens.evaluate(loaded, data, split=split, report=report, attributes=attributes)
    write_evaluation(evaluation, form)


def write_evaluation(evaluation: "Evaluation", form: Format) -> None:
    from sportlens.evaluation.summary import headline, interval, percent

    metrics = evaluation.metrics
    if form == "jsonl":
        unreadable = [error.path for error in evaluation.data.unreadable]
        extra = {"basis": evaluation.basis, "unreadable": unreadable, "notes": evaluation.notes}
        bias = evaluation.scene_bias
        checks = {
            "attributes": list(map(asdict, evaluation.attributes)),
            "scene_bias": bias and asdict(bias),
        }
        write_json(asdict(metrics) | extra | checks)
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
        figures = [[f.name, f.value, f.interval] for f in headline(metrics, evaluation.data.noun)]
        figures += [[each.name, percent(each.accuracy), ""] for each in evaluation.attributes]
        if bias := evaluation.scene_bias:
            figures.append(["From the background alone", percent(bias.balanced_accuracy), ""])
        write_table([title, *figures])
