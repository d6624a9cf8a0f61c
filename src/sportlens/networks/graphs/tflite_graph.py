"""Rewrites a TensorFlow Lite network of convolutions as an ONNX graph.

Only the layers that the wanted outputs need are kept. That, and ONNX Runtime's kernels, make the
pose network faster than on its own runtime, which would also add 56 MB to the install.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from sportlens.networks.graphs.builder import FLOAT, Graph

TYPES = {tflite.TensorType.FLOAT16: np.float16, tflite.TensorType.INT32: np.int32}
CHANNELS_FIRST = [0, 3, 1, 2]
OPTIONS = {
    "CONV_2D": tflite.Conv2DOptions,
    "DEPTHWISE_CONV_2D": tflite.DepthwiseConv2DOptions,
    "MAX_POOL_2D": tflite.Pool2DOptions,
    "ADD": tflite.AddOptions,
}
LIMITS = {
    tflite.ActivationFunctionType.RELU: [0.0],
    tflite.ActivationFunctionType.RELU6: [0.0, 6.0],
}


def tflite_graph(content: bytes, outputs: Sequence[str]) -> bytes:
    """The graph takes `pixels` (H x W x 3, uint8), which it scales to run from 0 to 1."""
    g, model = Graph(), tflite.Model.GetRootAs(content)
    network = model.Subgraphs(0)
    by_name = {network.Tensors(n).Name().decode(): int(n) for n in network.OutputsAsNumpy()}
    needed, operators = {by_name[name] for name in outputs}, []
    for number in reversed(range(network.OperatorsLength())):
        if (operator := network.Operators(number)).Outputs(0) in needed:
            needed |= set(operator.InputsAsNumpy().tolist())
            operators.append(operator)

    def shape(tensor: int) -> list[int]:
        return list(map(int, network.Tensors(tensor).ShapeAsNumpy()))

    def constant(tensor: int) -> Any:
        described = network.Tensors(tensor)
        data = model.Buffers(described.Buffer()).DataAsNumpy()
        return data.view(TYPES.get(described.Type(), np.float32)).reshape(shape(tensor))

    pixels = g("Unsqueeze", g.input("pixels", np.uint8, shape(network.Inputs(0))[1:]), [0])
    pixels = g("Cast", g("Transpose", pixels, perm=CHANNELS_FIRST), to=FLOAT)
    values: dict[int, Any] = {network.Inputs(0): g("Div", pixels, 255.0)}
    for operator in reversed(operators):
        kind = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        inputs = [values[n] if n in values else constant(n) for n in operator.InputsAsNumpy()]
        values[operator.Outputs(0)] = _layer(g, kind, operator, inputs, shape(operator.Outputs(0)))
    return g.serialise(*(values[by_name[name]] for name in outputs))


def _layer(g: Graph, kind: str, operator: Any, inputs: list[Any], shape: list[int]) -> Any:
    """Append one layer. `shape` is its output's, with the channels last as the file has them."""
    x = inputs[0]
    match kind:
        case "DEQUANTIZE":
            return x
        case "LOGISTIC":
            return g("Sigmoid", x)
        case "RESHAPE":  # the network reshapes only maps of one pixel
            return g("Reshape", x, shape)
        case "PAD":  # The next convolution pads by itself, which saves a seventh of the time.
            return x, inputs[1][1:3].T.ravel().tolist()
        case "RESIZE_BILINEAR":
            return g("Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode="linear")
    options, table = OPTIONS[kind](), operator.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    if kind == "ADD":
        x = g("Add", *inputs)
    else:
        padding = "SAME_UPPER" if options.Padding() == tflite.Padding.SAME else "VALID"
        x, edges = (x[0], {"pads": x[1]}) if isinstance(x, tuple) else (x, {"auto_pad": padding})
        window = {"strides": [options.StrideH(), options.StrideW()], **edges}
        if kind == "MAX_POOL_2D":
            x = g("MaxPool", x, kernel_shape=[options.FilterHeight()] * 2, **window)
        elif kind == "CONV_2D":
            x = g("Conv", x, inputs[1].transpose(CHANNELS_FIRST), inputs[2], **window)
        else:
            x = g("Conv", x, inputs[1].transpose(3, 0, 1, 2), inputs[2], group=shape[3], **window)
    limits = LIMITS.get(options.FusedActivationFunction())
    return g("Clip", x, *limits) if limits else x
