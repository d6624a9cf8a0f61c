"""A small way to write ONNX graphs as Python expressions."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

CONTRIB = "com.microsoft"  # ONNX Runtime's own fused operators


class Graph:
    """`graph("Add", x, 1.0)` appends a node and returns the name of its output.

    A string is a tensor's name (empty for an input left out). Anything else becomes a constant.
    """

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def input(self, name: str, dtype: type, shape: list[int]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        outputs = [f"t{len(self._nodes)}_{index}" for index in range(count)]
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return str(self._constants[-1].name)

    def serialise(self, output: str) -> bytes:
        result = helper.make_tensor_value_info(output, 1, None)
        graph = helper.make_graph(self._nodes, "sportlens", self._inputs, [result], self._constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(CONTRIB, 1)]
        return bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
        )
