"""Adding an ONNX graph to a trained backbone, so that its model predicts without torch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sportlens.core.arrays import Pixels
from sportlens.core.errors import ModelError, first_line
from sportlens.core.messages import log
from sportlens.core.storage import Scratch
from sportlens.model.encoders import StoredGraphEncoder, TorchEncoder
from sportlens.networks.backbone import GRAPH_FILE, Backbone
from sportlens.networks.with_torch.tracing import traced

GRAPH_TOLERANCE = 1e-3  # of the features' length


def with_graph(start: Backbone, checks: Sequence[Pixels]) -> Backbone:
    """A copy with an ONNX graph beside the weights, if it gives torch's features for `checks`."""
    temporary = Scratch()
    backbone = Backbone(temporary.path / "backbone", start.info, temporary, has_graph=True)
    start.copy_to(backbone.folder)
    path, expected = backbone.folder / GRAPH_FILE, TorchEncoder(backbone, "cpu").encode(checks)
    try:
        path.write_bytes(traced(backbone).SerializeToString())
        gap = np.linalg.norm(StoredGraphEncoder(backbone).encode(checks) - expected)
        if not gap <= GRAPH_TOLERANCE * np.linalg.norm(expected):
            raise ModelError("its features differ from torch's")
    except Exception as error:  # exporting fails in many ways, and the weights still serve
        backbone = replace(backbone, has_graph=False)
        log.warning(
            "The model has no ONNX graph, and will predict through torch: %s", first_line(error)
        )
    return backbone
