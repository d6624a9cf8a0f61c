"""The transformer block that SigLIP's two towers and DINOv2 share, in fp32 or in int8."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.networks.graphs.builder import CONTRIB, FLOAT, Graph

# Without VNNI, x86 sums two 8-bit products in 16 bits. 2 x 255 x 64 fits; 2 x 255 x 127 does not.
WEIGHT_STEPS = 64
EPSILON = 1e-6

Tensors = Callable[[str], Floats]
"""Gives a network's tensor by its name."""


class Layer(NamedTuple):
    """The weights of a linear layer (outputs x inputs) or of a layer norm."""

    weight: Floats
    bias: Floats

    @classmethod
    def named(cls, tensors: Tensors, name: str) -> "Layer":
        return cls(tensors(f"{name}.weight"), tensors(f"{name}.bias"))

    def scaled(self, factors: Floats | float) -> "Layer":
        """The linear layer whose outputs are this one's times `factors`."""
        column = np.reshape(np.float32(factors), (-1, 1))
        return Layer(self.weight * column, self.bias * column.ravel())


class Block(NamedTuple):
    attention_norm: Layer
    query: Layer
    key: Layer
    value: Layer
    output: Layer
    feed_forward_norm: Layer
    widen: Layer
    narrow: Layer


class Attended(NamedTuple):
    tokens: str
    projections: str
    """Each token's queries, keys and values, side by side."""
    weights: str
    """The attention weights: sequences x heads x tokens x tokens."""


@dataclass(frozen=True)
class Transformer:
    """Appends layers to the graph `g`. Tokens are the rows of a matrix, sequence after sequence."""

    g: Graph
    heads: int
    length: int | None = None
    """The number of tokens in each sequence. With `None`, all rows are one sequence."""
    int8: bool = False
    exact_gelu: bool = False
    """Whether GELU is the exact one, or its approximation by tanh."""

    def block(self, x: str, block: Block) -> str:
        return self.feed_forward(self.attend(x, block).tokens, block)

    def attend(self, x: str, block: Block, sizes: str | None = None) -> Attended:
        """Self-attention. `sizes` says how many patches each token stands for, after merging."""
        g, width = self.g, len(block.query.bias)
        head_width = width // self.heads
        layers = block.query.scaled(head_width**-0.5), block.key, block.value
        together = Layer(*map(np.concatenate, zip(*layers, strict=True)))
        joined = self._after_norm(x, block.attention_norm, together)
        shape = [-1, self.length] if self.length else [1, -1]
        split = g("Reshape", joined, [*shape, 3 * self.heads, head_width])
        split = g("Transpose", split, perm=[0, 2, 1, 3])
        query, key, value = g.several(3, "Split", split, axis=1, num_outputs=3)
        if self.int8:
            scores = g("FusedMatMul", query, key, transB=1, domain=CONTRIB)
        else:  # an fp32 graph has standard operators alone
            scores = g("MatMul", query, g("Transpose", key, perm=[0, 1, 3, 2]))
        weights = self.softmax(scores, sizes)
        mixed = g("Transpose", g("MatMul", weights, value), perm=[0, 2, 1, 3])
        change = self._linear(g("Reshape", mixed, [-1, width]), block.output)
        return Attended(g("Add", x, change), joined, weights)

    def feed_forward(self, x: str, block: Block) -> str:
        g = self.g
        hidden = self.gelu(self._after_norm(x, block.feed_forward_norm, block.widen))
        # GELU goes no lower than -0.17, so the largest value is also the largest in size.
        peak = g("Max", g("ReduceMax", hidden, [-1]), 0.5) if self.int8 else None
        return g("Add", x, self._linear(hidden, block.narrow, peak))

    def gelu(self, x: str) -> str:
        if self.int8 and not self.exact_gelu:
            return self.g("FastGelu", x, domain=CONTRIB)
        return self.g("Gelu", x, approximate="none" if self.exact_gelu else "tanh")

    def norm(self, x: str, layer: Layer) -> str:
        return self.g("LayerNormalization", x, *layer, epsilon=EPSILON)

    def softmax(self, scores: str, sizes: str | None) -> str:
        """A merged token draws the attention of all the patches that it stands for."""
        g = self.g
        if sizes:
            scores = g("Add", scores, g("Reshape", g("Log", sizes), [-1]))
        return g("Softmax", scores)

    def fp32_linear(self, x: str, layer: Layer) -> str:
        if self.int8:  # Gemm rounds otherwise, and int8 layers magnify the least difference
            return self.g("Add", self.g("MatMul", x, layer.weight.T), layer.bias)
        return self.g("Gemm", x, *layer, transB=1)

    def embed_patches(self, pixels: str, rows: int, columns: int, kernel: Floats) -> str:
        """Turn one uint8 image of `rows` x `columns` patches into a token for each patch.

        The shapes are spelt out, so that ONNX Runtime fuses and rounds alike in an exported graph.
        """
        g, side = self.g, kernel.shape[-1]
        grid = g("Reshape", g("Cast", pixels, to=FLOAT), [rows, side, columns, side * 3])
        patches = g(
            "Reshape", g("Transpose", grid, perm=[0, 2, 1, 3]), [rows * columns, side * side * 3]
        )
        return g("MatMul", patches, kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)))

    def _after_norm(self, x: str, norm: Layer, layer: Layer) -> str:
        g, x = self.g, self.norm(x, norm)
        return self._linear(x, layer, g("ReduceMax", g("Abs", x), [-1]) if self.int8 else None)

    def _linear(self, x: str, layer: Layer, peak: str | None = None) -> str:
        """Apply a layer. In int8 each output channel has a scale and, with `peak`, each token.

        A few tokens reach values a hundred times those of the others. With one scale for the
        whole tensor, as ONNX Runtime has it, the others would round to zero.
        """
        if not self.int8:
            return self.fp32_linear(x, layer)
        g, (weight, bias) = self.g, layer
        step = np.abs(weight).max(axis=1).clip(1e-12) / WEIGHT_STEPS
        rounded = np.rint(weight / step[:, None]).astype(np.int8).T
        if peak is None:
            return g("DynamicQuantizeMatMul", x, rounded, step, "", bias, domain=CONTRIB)
        product = g("DynamicQuantizeMatMul", g("Div", x, peak), rounded, step, domain=CONTRIB)
        return g("Add", g("Mul", product, peak), bias)
