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
    FpsOption,
    MediaOption,
    PrecisionOption,
    RayOption,
    SeveralLabelsOption,
    SkipMissingOption,
    TimeUnitOption,
)
from sportlens.cli.output import write_csv, write_json, write_rows, write_table
from sportlens.errors import UsageError
from sportlens.options import Split

if TYPE_CHECKING:
    from sportlens import Evaluation, TimelineScores


def evaluate(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A model's folder or name, or a saved timeline."),
    ],
    data: DataArgument,
    split: Annotated[
        Split | None, typer.Option(help="The split to score. [default: test, or else val]")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="The HTML report. [default: MODEL-DATA.report.html]")
    ] = None,
    attributes: AttributesOption = None,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Score how well a clip model finds the timed labels.")
    ] = False,
    media: MediaOption = None,
    time_unit: TimeUnitOption = None,
    fps: FpsOption = None,
    several_labels: SeveralLabelsOption = None,
    skip_missing: SkipMissingOption = False,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
) -> None:
    """Score a model on labelled images or clips, or a timeline on timed labels."""
    is_saved = Path(model).is_file()
    loaded = (
        None if is_saved else sportlens.load(model, device=device, precision=precision, ray=ray)
    )
    labelled = sportlens.read_labels(
        data,
        media=media,
        time_unit=time_unit,
        fps=fps,
        several_labels=several_labels,
        skip_missing=skip_missing,
    )
    if loaded is None:
        _write_timeline_scores(sportlens.evaluate_timeline(model, labelled, split=split), form)
        return
    is_timed = all(sample.end_s is not None for sample in labelled)
    if timeline or data.resolve().name == "detectionTask" or (is_timed and not loaded.takes_clips):
        if report or attributes:
            raise UsageError("a timeline's scores have no --report or --attributes")
        _write_timeline_scores(sportlens.evaluate_timeline(loaded, labelled, split=split), form)
        return
    report = report or Path(f"{Path(model).resolve().name}-{data.resolve().name}.report.html")
    write_evaluation(
        sportlens.evaluate(loaded, labelled, split=split, report=report, attributes=attributes),
        form,
    )


def _write_timeline_scores(scores: "TimelineScores", form: Format) -> None:
    row = asdict(scores)
    if form != "table":
        write_rows(list(row), [row], form)
    else:
        names = ["True segments", "Found segments", "Temporal mAP, IoU 0.5 to 0.95"]
        names += ["Temporal mAP, IoU 0.5", "Global IoU", "Global IoU, with the class right"]
        names += ["MediaEval 2021 mAP", "MediaEval 2022 mAP"]
        values = (f"{value:.3f}" if isinstance(value, float) else value for value in row.values())
        write_table(list(zip(names, values, strict=True)))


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
