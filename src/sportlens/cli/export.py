"""`sportlens export`."""

from pathlib import Path
from typing import Annotated

import typer

import sportlens
from sportlens.core.options import Precision
from sportlens.core.storage import file_state


def export(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model's folder, or its Hugging Face name.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The .onnx file to write.")
    ],
    check: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Compare on this file or folder too. Repeatable."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the file that is at --output.")
    ] = False,
    precision: Annotated[
        Precision, typer.Option(help="auto answers as predict does. fp32 suits any ONNX runtime.")
    ] = "auto",
) -> None:
    """Write a model as one ONNX file.

    It checks that the file gives the same answers as the model.
    """
    from sportlens.model.exporting.export import check_target

    check_target(output, overwrite)
    old_state = file_state(output)
    loaded = sportlens.load(model, device="cpu", precision=precision)
    # --overwrite is meant for the file that was there at the start, not for one saved since.
    overwrite = overwrite and file_state(output) == old_state
    sportlens.export(loaded, output, check=check or (), overwrite=overwrite)
