"""`sportlens predict`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

import sportlens
from sportlens.cli.options import (
    DeviceOption,
    Format,
    LabelsBackboneOption,
    LabelsOption,
    ModelOption,
    PrecisionOption,
    RayOption,
    ResumeOption,
    chosen_model,
)
from sportlens.cli.output import Failures, json_text, printable, write_csv
from sportlens.cli.results import BY_EXTENSION, format_for, printing_to_new
from sportlens.core.errors import UnreadableError, UsageError

if TYPE_CHECKING:
    from sportlens import Prediction


def predict(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Images, clips or folders.")
    ],
    model: ModelOption = None,
    labels: LabelsOption = None,
    backbone: LabelsBackboneOption = None,
    mediaeval: Annotated[
        Path | None,
        typer.Option(
            metavar="RUN", help="Write a submission to the MediaEval benchmark to this folder."
        ),
    ] = None,
    form: Annotated[Format | None, typer.Option("--format", help=BY_EXTENSION)] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A new file for the rows.")
    ] = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
    resume: ResumeOption = True,
) -> None:
    """Name the sport or stroke in images and clips.

    With neither --model nor --labels, it chooses among the built-in sports.
    """
    form, failures = form or format_for(output, get_args(Format)), Failures()
    if mediaeval and ray:
        raise UsageError("--mediaeval runs on one machine: drop --ray")
    if mediaeval and (not model or len(inputs) != 1):
        raise UsageError("--mediaeval needs --model, and MediaEval's data folder as the input")
    paths = [] if mediaeval else failures.expand(inputs)
    with printing_to_new(output):
        predictor = chosen_model(model, labels, backbone, device, precision, ray)
        results = (
            sportlens.mediaeval_submission(predictor, inputs[0], mediaeval)
            if mediaeval
            else sportlens.predict_files(paths, predictor, resume=resume)
        )
        write = _row_writer(form, predictor.classes)
        for result in results:
            if isinstance(result, UnreadableError):
                failures.add(result)
            else:
                write(result)
    failures.finish()


def _row_writer(form: Format, classes: list[str]) -> Callable[["Prediction"], None]:
    """Write the header, and return a function that writes one prediction as a row."""
    if form == "jsonl":
        return _write_json
    if form == "csv":
        write_csv(["path", "label", "score", "best"])
        return lambda p: write_csv([p.path, p.label, p.score, p.best])
    width = max(len(printable(name)) for name in ["unknown", *classes])

    def line(label: str, score: str, path: str | None) -> None:
        print(f"{printable(label):{width}}  {score:>5}  {printable(path or '')}", flush=True)

    line("label", "score", "path")
    return lambda p: line(p.label or "unknown", f"{p.score:.2f}" if p.label else "-", p.path)


def _write_json(p: "Prediction") -> None:
    """Python's own encoder would spend most of a GPU's time on the hundreds of scores."""
    from pydantic_core import to_json

    row = {"path": p.path, "label": p.label, "score": p.score, "best": p.best}
    row |= {} if p.start_s is None else {"start_s": p.start_s, "end_s": p.end_s}
    print(f'{json_text(row)[:-1]}, "scores": {to_json(p.scores).decode()}}}', flush=True)
