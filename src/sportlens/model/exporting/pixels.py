"""Does what `Preprocessing.pixels` does, inside a graph."""

import numpy as np
from onnx import TensorProto

from sportlens.networks.graphs.builder import Graph
from sportlens.networks.preprocessing import Preprocessing

ONE = 2**22  # Pillow filters in fixed point
MODES = {"bilinear": "linear", "bicubic": "cubic"}


def resized(g: Graph, pixels: str, size: Preprocessing) -> str:
    """Resize N x H x W x 3 as Pillow does, but for one value in a thousand that is off by one."""
    (width, height), (left, top) = size.uncropped, size.corner()
    x = g("Transpose", pixels, perm=[0, 3, 1, 2])
    filters = {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    for sides in ([g("Shape", pixels, start=1, end=2), [width]], [[height, width]]):
        shape = g("Concat", g("Shape", x, end=2), *sides, axis=0)
        x = g("Resize", x, "", "", shape, mode=MODES[size.resample], **filters)
    x = g("Slice", x, [top, left], [top + size.height, left + size.width], [2, 3])
    return g("Transpose", x, perm=[0, 2, 3, 1])


def resized_exactly(g: Graph, image: str, size: Preprocessing) -> str:
    """Resize one image exactly as Pillow's bilinear filter does. int8 magnifies any difference."""
    for count in (size.width, size.height):
        image = _first_axis(g, g("Transpose", image, perm=[1, 0, 2]), count)
    return image


def sampled(g: Graph, clips: str, size: Preprocessing) -> str:
    """Pick and resize the frames of N x T x H x W x 3, which have a steady rate."""
    assert size.frames
    middles = g("Mul", g("Shape", clips, start=1, end=2), 2 * np.arange(size.frames) + 1)
    chosen = g("Gather", clips, g("Div", middles, 2 * size.frames), axis=1)
    frames = g("Reshape", chosen, g("Concat", [-1], g("Shape", clips, start=2), axis=0))
    return g("Reshape", resized(g, frames, size), [-1, size.frames, size.height, size.width, 3])


def _first_axis(g: Graph, x: str, count: int) -> str:
    def double(value: object) -> str:
        return g("Cast", value, to=TensorProto.DOUBLE)

    length = g("Gather", g("Shape", x), 0)
    scale = g("Div", double(length), double(count))
    reach = g("Max", scale, double(1))  # shrinking widens the filter
    middles = g("Mul", double(np.arange(count)[:, None] + 0.5), scale)
    first = g("Floor", g("Add", g("Sub", middles, reach), double(0.5)))
    taps = g("Range", double(0), g("Ceil", g("Add", reach, reach)), double(1))
    places = g("Add", first, taps)
    distances = g("Abs", g("Div", g("Add", g("Sub", places, middles), double(0.5)), reach))
    places = g("Cast", places, to=TensorProto.INT64)
    inside = g("Clip", places, 0, g("Sub", length, 1))
    weights = g("Max", g("Sub", double(1), distances), double(0))
    weights = g("Mul", weights, double(g("Equal", places, inside)))
    weights = g("Mul", g("Div", weights, g("ReduceSum", weights, [1])), double(ONE))
    whole = g("Cast", g("Unsqueeze", g("Add", weights, double(0.5)), [1]), to=TensorProto.INT32)

    rows = g("Cast", g("Gather", g("Flatten", x), inside), to=TensorProto.INT32)
    sums = g("Div", g("Add", g("MatMul", whole, rows), np.int32(ONE // 2)), np.int32(ONE))
    values = g("Cast", g("Clip", sums, np.int32(0), np.int32(255)), to=TensorProto.UINT8)
    return g("Reshape", values, g("Concat", [count], g("Shape", x, start=1), axis=0))
