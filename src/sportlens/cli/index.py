"""`sportlens index`."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import sportlens
from sportlens.cli.options import (
    DeviceOption,
    FormatOption,
    LabelsOption,
    ModelOption,
    PrecisionOption,
    RayOption,
    StoreOption,
    chosen_model,
)
from sportlens.cli.output import write_rows
from sportlens.core.options import DEFAULT_STORE


def index(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Videos, photos or folders.")
    ],
    store: StoreOption = Path(DEFAULT_STORE),
    model: ModelOption = None,
    labels: LabelsOption = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete what is kept of the files that have gone.")
    ] = False,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
) -> None:
    """Index videos and photos for search.

    A second run looks only at what is new or changed.
    """
    load_model = partial(chosen_model, model, labels, None, device, precision, ray)
    relabel = model is not None or labels is not None
    result = sportlens.index(inputs, load_model, store=store, relabel=relabel, prune=prune)
    row = asdict(replace(result, errors=[])) | {"errors": len(result.errors)}
    write_rows(list(row), [row], form, left=0)
    if result.errors:
        raise typer.Exit(1)
