"""A backbone's files after training: its new weights, and its graph."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import save_file

from sportlens.arrays import Pixels
from sportlens.errors import ModelError, OutputError, first_line
from sportlens.inference.encoders import GraphEncoder, TorchEncoder
from sportlens.inference.tracing import traced
from sportlens.messages import log
from sportlens.models.backbone import GRAPH_FILE, Backbone, weights_digest
from sportlens.models.networks import Network, quiet_transformers
from sportlens.storage import Scratch

GRAPH_TOLERANCE = 1e-3  # of the features' length


def as_backbone(network: Network, start: Backbone) -> Backbone:
    """`network`, which began as `start`, in a folder that lasts as long as the result does."""
    temporary = Scratch()
    folder = temporary.path
    tensors = {key: value.cpu().contiguous() for key, value in network.body.state_dict().items()}
    try:
        if start.info.library != "transformers":
            shutil.copyfile(start.folder / "config.json", folder / "config.json")
            save_file(tensors, folder / "model.safetensors")
        else:
            with quiet_transformers():
                network.body.save_pretrained(folder, state_dict=tensors)
    except (OSError, SafetensorError) as error:
        raise OutputError(f"{folder}: cannot write the trained weights: {error}") from error
    info = start.info.model_copy(update={"digest": weights_digest(folder)})
    return Backbone(folder, info, temporary)


def with_graph(start: Backbone, checks: Sequence[Pixels]) -> Backbone:
    """A copy with an ONNX graph beside the weights, if it gives torch's features for `checks`."""
    temporary = Scratch()
    backbone = Backbone(temporary.path / "backbone", start.info, temporary, has_graph=True)
    start.copy_to(backbone.folder)
    path, expected = backbone.folder / GRAPH_FILE, TorchEncoder(backbone, "cpu").encode(checks)
    try:
        path.write_bytes(traced(backbone).SerializeToString())
        gap = np.linalg.norm(GraphEncoder(backbone).encode(checks) - expected)
        if not gap <= GRAPH_TOLERANCE * np.linalg.norm(expected):
            raise ModelError("its features differ from torch's")
    except Exception as error:  # exporting fails in many ways, and the weights still serve
        backbone = replace(backbone, has_graph=False)
        log.warning(
            "The model has no ONNX graph, and will predict through torch: %s", first_line(error)
        )
    return backbone
