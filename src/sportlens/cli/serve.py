"""`sportlens serve`."""

from functools import partial
from pathlib import Path

import sportlens
from sportlens.cli.options import (
    DeviceOption,
    HostOption,
    LabelsBackboneOption,
    LabelsOption,
    ModelOption,
    PortOption,
    PrecisionOption,
    StoreOption,
    TokenOption,
    chosen_model,
)
from sportlens.cli.stopping import until_terminated
from sportlens.core.options import DEFAULT_PORT, DEFAULT_STORE


def serve(
    model: ModelOption = None,
    labels: LabelsOption = None,
    backbone: LabelsBackboneOption = None,
    store: StoreOption = Path(DEFAULT_STORE),
    host: HostOption = "127.0.0.1",
    port: PortOption = DEFAULT_PORT,
    token: TokenOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Serve the HTTP API, and pages for streams and for search."""
    load_model = partial(chosen_model, model, labels, backbone, device, precision)
    with until_terminated():
        sportlens.serve(load_model, store=store, host=host, port=port, token=token)
