"""`sportlens train`."""

from pathlib import Path
from typing import Annotated

import typer

import sportlens
from sportlens.cli.evaluate import write_evaluation
from sportlens.cli.options import (
    BatchSizeOption,
    BridgeOption,
    DataArgument,
    DeviceOption,
    EpochsOption,
    FormatOption,
    ImageSizeOption,
    PrecisionOption,
)
from sportlens.options import Balance
from sportlens.parallel import launch_number


def train(
    data: DataArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model folder to write.")],
    recipe: Annotated[
        str,
        typer.Option(
            help="default, distill, two-stage, one-stage, scratch, scratch-no-aug or a TOML file."
        ),
    ] = "default",
    bridge: BridgeOption = None,
    backbone: Annotated[
        str | None, typer.Option(help="A timm or Hugging Face model, by name or folder.")
    ] = None,
    balance: Annotated[Balance | None, typer.Option(help="[default: the recipe's]")] = None,
    epochs: EpochsOption = None,
    batch_size: BatchSizeOption = None,
    image_size: ImageSizeOption = None,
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
    """Learn classes from labelled images, and write a model and a report.

    When interrupted, the same command goes on where it stopped.
    """
    model = sportlens.train(
        data,
        output,
        recipe=recipe,
        bridge=bridge or (),
        backbone=backbone,
        balance=balance,
        epochs=epochs,
        batch_size=batch_size,
        image_size=image_size,
        seed=seed,
        overwrite=overwrite,
        report=report,
        device=device,
        precision=precision,
    )
    if not launch_number("RANK"):
        write_evaluation(model.evaluation, form)
