"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from sportlens.options import Precision

Format = Literal["table", "csv", "jsonl"]

DataArgument = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="Class folders, with or without train/val/test above."),
]
FormatOption = Annotated[Format, typer.Option("--format", help="The form of the results.")]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1 or mps.")]
PrecisionOption = Annotated[
    Precision, typer.Option(help="auto takes the int8 fast path where it agrees with fp32.")
]
BridgeOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="DATA", help="Data to train on first; it repeats. For distill it needs no labels."
    ),
]
EpochsOption = Annotated[int | None, typer.Option(help="Caps the epochs of every step.")]
BatchSizeOption = Annotated[int | None, typer.Option(help="In all, under torchrun too.")]
MicroBatchOption = Annotated[
    int | None, typer.Option(help="Samples in each pass. Lower it to save memory.")
]
FramesOption = Annotated[int | None, typer.Option(help="Of each clip. [default: the recipe's]")]
AttributesOption = Annotated[
    Path | None,
    typer.Option(help="A TOML file that groups the classes. [default: by their names' words]"),
]
ImageSizeOption = Annotated[int | None, typer.Option(help="[default: the backbone's own]")]
