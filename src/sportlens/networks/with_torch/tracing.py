"""Turns a torch network into an ONNX graph."""

import logging
import warnings

import torch
from onnx import ModelProto
from torch import Tensor, nn

from sportlens.core.errors import ModelError, first_line
from sportlens.networks.backbone import Backbone
from sportlens.networks.graphs.builder import OPSET
from sportlens.networks.graphs.sessions import switch_off_telemetry
from sportlens.networks.with_torch.network import Network


class _FromPixels(nn.Module):
    def __init__(self, network: Network, patches: bool) -> None:
        super().__init__()
        self.run = network.patches if patches else network.forward
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return self.run(pixels.movedim(-1, -3).float())


def traced(backbone: Backbone, *, patches: bool = False) -> ModelProto:
    """Trace the way from preprocessed uint8 `pixels` to features and, if asked, to patches."""
    switch_off_telemetry()
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    module, size = _FromPixels(Network(backbone), patches).eval(), backbone.info.preprocessing
    frames = [size.frames] if size.frames else []
    example = torch.zeros(2, *frames, size.height, size.width, 3, dtype=torch.uint8)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                module,
                (example,),
                input_names=["pixels"],
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                opset_version=OPSET,
                verbose=False,
            )
    except Exception as error:  # the exporter fails in many ways
        cause = first_line(error.__cause__ or error)
        raise ModelError(f"{backbone.info.name}: torch cannot export it: {cause}") from error
    assert program is not None
    model: ModelProto = program.model_proto
    for node in model.graph.node:  # these hold stack traces, with this machine's paths
        del node.metadata_props[:]
    return model
