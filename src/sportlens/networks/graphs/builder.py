"""A small way to write ONNX graphs as Python expressions."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from onnx import ModelProto

CONTRIB = "com.microsoft"  # ONNX Runtime's own fused operators
OPSET = 20
FLOAT = 1  # ONNX's number for float32

Shape = Sequence[int | str]


class Graph:
    """`graph("Add", x, 1.0)` appends a node and returns the name of its output.

    A string is a tensor's name (empty for an input left out). Anything else becomes a constant.
    """

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._opsets = {"": OPSET}
        self._names = (f"t{number}" for number in count())

    def input(self, name: str, dtype: type, shape: Shape) -> str:
        self._inputs.append(_described(name, dtype, shape))
        return name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        outputs = [next(self._names) for _ in range(count)]
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self._nodes.append(_onnx().helper.make_node(operator, names, outputs, **attributes))
        self._opsets.setdefault(self._nodes[-1].domain, 1)
        return outputs

    def unit(self, x: str) -> str:
        """Scale each row to length one, as `arrays.unit` does."""
        return self("Div", x, self("Max", self("ReduceL2", x, [-1]), 1e-12))

    def loop(self, most: Any, step: Callable[[str], tuple[str, Any]]) -> str:
        """Stack what `step` gives for 0, 1, ... It returns a float tensor, and whether to go on."""
        outer, self._nodes = self._nodes, []
        index = _described(next(self._names), np.int64, [])
        running = _described(next(self._names), np.bool_, [])
        value, goes_on = (self("Identity", each) for each in step(index.name))
        results = [_described(goes_on, np.bool_, None), _described(value, np.float32, None)]
        body = _onnx().helper.make_graph(self._nodes, next(self._names), [index, running], results)
        self._nodes = outer
        return self("Loop", most, True, body=body)

    def include(self, model: "ModelProto", x: str) -> list[str]:
        """Apply another model to `x`, and give its outputs."""
        graph = _onnx().compose.add_prefix_graph(model.graph, f"{next(self._names)}/", inplace=True)
        self._nodes += [
            _onnx().helper.make_node("Identity", [x], [graph.input[0].name]),
            *graph.node,
        ]
        self._constants += graph.initializer
        return [output.name for output in graph.output]

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        self._constants.append(_onnx().numpy_helper.from_array(array, next(self._names)))
        return str(self._constants[-1].name)

    def model(self, outputs: Mapping[str, tuple[str, type, Shape | None]]) -> "ModelProto":
        """`outputs` has the tensor, the type and the shape for each name."""
        nodes = [
            _onnx().helper.make_node("Identity", [x], [name]) for name, (x, _, _) in outputs.items()
        ]
        results = [_described(name, dtype, shape) for name, (_, dtype, shape) in outputs.items()]
        graph = _onnx().helper.make_graph(
            self._nodes + nodes, "sportlens", self._inputs, results, self._constants
        )
        opsets = [_onnx().helper.make_opsetid(*pair) for pair in self._opsets.items()]
        model: ModelProto = _onnx().helper.make_model(graph, opset_imports=opsets, ir_version=9)
        return model

    def serialise(self, *outputs: str) -> bytes:
        """Write the graph with these float tensors as its outputs."""
        named = {f"output {number}": (x, np.float32, None) for number, x in enumerate(outputs)}
        return bytes(self.model(named).SerializeToString())


def _described(name: str, dtype: type, shape: Shape | None) -> Any:
    kind = _onnx().helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return _onnx().helper.make_tensor_value_info(name, kind, shape)


def _onnx() -> Any:
    """The library takes half a second to import, and a graph that is cached needs none of it."""
    import onnx

    return onnx
