"""`sportlens train`."""

from pathlib import Path
from typing import Annotated

import typer

import sportlens
from sportlens.cli.evaluate import write_evaluation
from sportlens.cli.options import DataArgument, DeviceOption, FormatOption, PrecisionOption
from sportlens.options import DEFAULT_BACKBONE


def train(
    data: DataArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model folder to write.")],
    backbone: Annotated[
        str, typer.Option(help="A timm or Hugging Face model, by name or folder.")
    ] = DEFAULT_BACKBONE,
    seed: Annotated[int, typer.Option(help="The same seed gives the same model.")] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the model that is at --output.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(help="The HTML report. [default: OUTPUT.report.html]")
    ] = None,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Learn classes from labelled images, and write a model and a report."""
    model = sportlens.train(
        data,
        output,
        backbone=backbone,
        seed=seed,
        overwrite=overwrite,
        report=report,
        device=device,
        precision=precision,
    )
    write_evaluation(model.evaluation, form)
