"""Writing the figures of `evaluate` and `train`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from sportlens.cli.options import Format
from sportlens.cli.output import write_csv, write_json, write_rows, write_table

if TYPE_CHECKING:
    from sportlens import Evaluation, TimelineScores


def write_timeline_scores(scores: "TimelineScores", form: Format) -> None:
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
    from sportlens.evaluation.summary import interval, percent

    metrics, moments = evaluation.metrics, evaluation.moments
    if form == "jsonl":
        unreadable = [error.path for error in evaluation.data.unreadable]
        extra = {"basis": evaluation.basis, "unreadable": unreadable, "notes": evaluation.notes}
        bias = evaluation.scene_bias
        checks = {
            "attributes": list(map(asdict, evaluation.attributes)),
            "scene_bias": bias and asdict(bias),
        }
        write_json(asdict(metrics) | extra | checks | (moments.row() if moments else {}))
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
        if moments:
            counts = f"{moments.found} found, {moments.missed} missed, {moments.false} false"
            print(f"Within {moments.tolerance_s:g} s: {counts}. The labels of those found:\n")
        if rows:
            header = "class,trained on,scored,recall,95% interval,precision,unknown"
            write_table([header.split(","), *rows])
            print()
        title = [f"On {evaluation.count:,} {evaluation.basis}", "", "95% interval"]
        figures = [[f.name, f.value, f.interval] for f in evaluation.headline]
        figures += [[each.name, percent(each.accuracy), ""] for each in evaluation.attributes]
        if bias := evaluation.scene_bias:
            figures.append(["From the background alone", percent(bias.balanced_accuracy), ""])
        write_table([title, *figures])
