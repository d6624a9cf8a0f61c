"""`sportlens serve`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import sportlens
from sportlens.cli.options import (
    DeviceOption,
    LabelsBackboneOption,
    LabelsOption,
    ModelOption,
    PrecisionOption,
    StoreOption,
    chosen_model,
)
from sportlens.cli.stopping import until_terminated
from sportlens.core.options import DEFAULT_PORT, DEFAULT_STORE


def serve(
    model: ModelOption = None,
    labels: LabelsOption = None,
    backbone: LabelsBackboneOption = None,
    store: StoreOption = Path(DEFAULT_STORE),
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(help="The port to listen on. 0 takes a free one.")
    ] = DEFAULT_PORT,
    token: Annotated[
        str | None,
        typer.Option(envvar="SPORTLENS_TOKEN", help="A secret that every request must carry."),
    ] = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Serve the HTTP API, and a page of the streams that watch follows."""
    load_model = partial(chosen_model, model, labels, backbone, device, precision)
    with until_terminated():
        sportlens.serve(load_model, store=store, host=host, port=port, token=token)
