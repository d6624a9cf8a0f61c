"""`sportlens review`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import sportlens
from sportlens.cli.label_options import LabelReader, with_label_options
from sportlens.cli.options import (
    DeviceOption,
    HostOption,
    ModelOption,
    PortOption,
    PrecisionOption,
    TokenOption,
)
from sportlens.cli.stopping import until_terminated
from sportlens.core.options import DEFAULT_PORT


@with_label_options()
def review(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos or folders.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Your table of labels, new or not: a .csv file."
        ),
    ],
    *,
    model: ModelOption = None,
    sports: Annotated[
        bool, typer.Option("--sports", help="Correct the built-in sports' timeline.")
    ] = False,
    strokes: Annotated[
        bool, typer.Option(help="For a new table, start from the built-in model's strokes.")
    ] = True,
    save_model: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where Learn saves its model. [default: beside the table]"
        ),
    ] = None,
    browser: Annotated[bool, typer.Option(help="In a terminal, open the page at once.")] = True,
    read_labels: LabelReader,
    host: HostOption = "127.0.0.1",
    port: PortOption = DEFAULT_PORT,
    token: TokenOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Tag or correct strokes in your browser.

    The page can also learn from your tags, and make a reel or a report of them.
    """
    with until_terminated():
        sportlens.review(
            videos,
            output,
            model,
            sports=sports,
            strokes=strokes,
            save_model=save_model,
            host=host,
            port=port,
            token=token,
            browser=browser and sys.stderr.isatty(),
            device=device,
            precision=precision,
            **read_labels.keywords,
        )
