"""From a network that was just trained back to a backbone's files."""

import logging
import os
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor, nn

from sportlens.arrays import Pixels
from sportlens.errors import OutputError, first_line
from sportlens.inference.encoders import GraphEncoder
from sportlens.models.backbone import GRAPH_FILE, Backbone, weights_digest
from sportlens.models.networks import Network, quiet_transformers
from sportlens.progress import log

GRAPH_TOLERANCE = 1e-3  # of the features' length


def as_backbone(network: Network, start: Backbone) -> Backbone:
    """`network`, which began as `start`, in a folder that lasts as long as the result does."""
    temporary = TemporaryDirectory(prefix="sportlens-")
    folder = Path(temporary.name)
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


class _FromPixels(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.network(pixels.movedim(-1, -3).float())
        return features


def add_graph(backbone: Backbone, checks: Sequence[Pixels]) -> None:
    """Put an ONNX graph beside the weights, if it gives torch's features for `checks`."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    module, pixels = _FromPixels(Network(backbone)).eval(), np.stack(checks)
    path, tensor = backbone.folder / GRAPH_FILE, torch.from_numpy(pixels)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            expected = module(tensor).numpy()
            program = torch.onnx.export(
                module, (tensor[:1],), input_names=["pixels"], verbose=False
            )
        assert program is not None
        graph = program.model_proto
        for node in graph.graph.node:  # these hold stack traces, with this machine's paths
            del node.metadata_props[:]
        path.write_bytes(graph.SerializeToString())
        gap = np.linalg.norm(GraphEncoder(backbone).encode(checks) - expected)
        if not gap <= GRAPH_TOLERANCE * np.linalg.norm(expected):
            raise ValueError("its features differ from torch's")
    except Exception as error:  # the exporter fails in many ways, and the weights still serve
        path.unlink(missing_ok=True)
        log.warning(
            "The model has no ONNX graph, and will predict through torch: %s", first_line(error)
        )
