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
        extras = ["missed", "false", "unchecked"] if moments else ["unchecked"]
        write_csv([*header.split(","), *extras])
        for row in metrics.classes:
            recall = asdict(row.recall).values() if row.recall else [None] * 3
            cells = [*recall, row.precision, row.unknown_rate, *(getattr(row, n) for n in extras)]
            write_csv([row.name, row.group, row.training_images, row.images, *cells])
    else:
        _write_tables(evaluation)


def _write_tables(evaluation: "Evaluation") -> None:
    from sportlens.evaluation.summary import interval, moment_outcome, percent

    if moments := evaluation.moments:
        print(moment_outcome(moments, evaluation.metrics))
        print(f"A moment counts as found within {moments.tolerance_s:g} s of its tag.\n")
    header = ["class", "trained on", "scored", "recall", "95% interval", "precision"]
    rows = [
        [
            r.name,
            r.training_images,
            r.images,
            percent(r.recall) if r.recall else "not checked",
            interval(r.recall),
            percent(r.precision),
            *([r.missed, r.false] if moments else [percent(r.unknown_rate)]),
        ]
        for r in evaluation.class_rows
    ]
    if rows:
        write_table([[*header, *(["missed", "false"] if moments else ["unknown"])], *rows])
        print()
    title = [f"On {evaluation.count:,} {evaluation.basis}", "", "95% interval"]
    figures = [[f.name, f.value, f.interval] for f in evaluation.headline]
    figures += [[each.name, percent(each.accuracy), ""] for each in evaluation.attributes]
    if bias := evaluation.scene_bias:
        figures.append(["From the background alone", percent(bias.balanced_accuracy), ""])
    if figures:
        write_table([title, *figures])
