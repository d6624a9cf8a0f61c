"""SigLIP 2 B/16 at 224 px as two int8 ONNX graphs, each for one image.

The trunk runs the first blocks. The tail runs the rest, and takes the number of tokens to merge
away in each of its first blocks. Neither needs calibration data.
"""

from collections.abc import Mapping

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.networks.graphs.builder import CONTRIB, FLOAT, Graph

GRID, PATCH, WIDTH, HEADS, BLOCKS = 14, 16, 768, 12, 12
TOKENS, HEAD_WIDTH = GRID * GRID, WIDTH // HEADS
TRUNK_BLOCKS = 5  # merging any earlier costs the most accuracy
MERGE_BLOCKS = 5

# Without VNNI, x86 sums two 8-bit products in 16 bits. 2 x 255 x 64 fits; 2 x 255 x 127 does not.
WEIGHT_STEPS = 64
# A few tokens carry the whole image's summary and draw most attention. Nothing merges into them.
SUMMARY_TOKENS = 4
FAR = 9.0  # more than any cosine distance


def trunk_graph(weights: Mapping[str, Floats]) -> bytes:
    g = Graph()
    pixels = g.input("pixels", np.uint8, [GRID * PATCH, GRID * PATCH, 3])
    return g.serialise(trunk(g, weights, pixels))


def tail_graph(weights: Mapping[str, Floats]) -> bytes:
    g = Graph()
    tokens = g.input("tokens", np.float32, [TOKENS, WIDTH])
    return g.serialise(tail(g, weights, tokens, g.input("merges", np.int64, [MERGE_BLOCKS])))


def trunk(g: Graph, weights: Mapping[str, Floats], pixels: str) -> str:
    """From one image (224 x 224 x 3, uint8) to tokens."""
    net = _Siglip(g, weights)
    x = net.embed(pixels)
    for block in range(TRUNK_BLOCKS):
        x = net.feed_forward(net.attend(x, block, None)[0], block)
    return x


def tail(g: Graph, weights: Mapping[str, Floats], x: str, merges: str) -> str:
    """From tokens, and a count for each merging block, to the image's features."""
    net = _Siglip(g, weights)
    sizes = g("Identity", np.ones((TOKENS, 1)))  # how many patches each token stands for
    for step, block in enumerate(range(TRUNK_BLOCKS, BLOCKS)):
        x, keys, attention = net.attend(x, block, sizes)
        if step < MERGE_BLOCKS:
            pooling = net.pooling_attention(net.norm(x, "post_layernorm"), sizes)
            importance = g(
                "Add",
                g("ReduceMean", attention, [0, 1], keepdims=0),
                g("ReduceMean", pooling, [0], keepdims=0),
            )
            x, sizes = _merge(g, x, sizes, keys, importance, g("Gather", merges, [step]))
        x = net.feed_forward(x, block)
    return net.pool(x, sizes)


def _merge(g: Graph, x: str, sizes: str, keys: str, importance: str, count: str) -> tuple[str, str]:
    """Fold the `count` most redundant tokens into their nearest survivors.

    A token is redundant when little attention goes to it and a more important token has nearly
    the same keys. The idea is Token Merging (Bolya et al., 2023), ranked here by attention.
    """

    def penalty(condition: str) -> str:
        return g("Where", condition, FAR, 0.0)

    importance = g("Add", importance, 1e-9)
    column = g("Reshape", importance, [-1, 1])
    keys = g("LpNormalization", keys)
    distance = g("Sub", 1.0, g("Gemm", keys, keys, transB=1))
    upward = g("Add", distance, penalty(g("LessOrEqual", importance, column)))
    cost = g("Mul", g("ReduceMin", upward, [1], keepdims=0), importance)
    total = g("Shape", cost)
    order = g.several(2, "TopK", cost, total, largest=0)[1]
    folded, kept = g("Slice", order, [0], count), g("Slice", order, count, total)

    summary = g("ReduceMin", g.several(2, "TopK", importance, [SUMMARY_TOKENS])[0])
    distance = g("Add", distance, penalty(g("GreaterOrEqual", importance, summary)))
    nearest = g("Gather", g("ArgMin", g("Gather", distance, kept, axis=1), axis=1), folded)

    def summed(values: str) -> str:
        survivors, others = g("Gather", values, kept), g("Gather", values, folded)
        return g("ScatterND", survivors, nearest, others, reduction="add")

    return g("Div", summed(g("Mul", x, column)), summed(column)), summed(sizes)


class _Siglip:
    def __init__(self, g: Graph, weights: Mapping[str, Floats]) -> None:
        self.g = g
        self._weights = weights

    def _tensor(self, name: str) -> Floats:
        return self._weights[f"vision_model.{name}"]

    def _layer(self, name: str) -> tuple[Floats, Floats]:
        return self._tensor(f"{name}.weight"), self._tensor(f"{name}.bias")

    def _exact(self, x: str, weight: Floats, bias: Floats) -> str:
        return self.g("Add", self.g("MatMul", x, weight.T), bias)

    def _int8(self, x: str, weight: Floats, bias: Floats, peak: str | None = None) -> str:
        """A linear layer with a scale for each output channel and, given their `peak`, each token.

        Summary tokens reach values a hundred times those of the others. With one scale for the
        whole tensor, as ONNX Runtime has it, the others round to zero.
        """
        g = self.g
        step = np.abs(weight).max(axis=1).clip(1e-12) / WEIGHT_STEPS
        rounded = np.rint(weight.T / step).astype(np.int8)
        if peak is None:
            return g("DynamicQuantizeMatMul", x, rounded, step, "", bias, domain=CONTRIB)
        product = g("DynamicQuantizeMatMul", g("Div", x, peak), rounded, step, domain=CONTRIB)
        return g("Add", g("Mul", product, peak), bias)

    def _normed_int8(self, x: str, norm: str, weight: Floats, bias: Floats) -> str:
        x = self.norm(x, norm)
        return self._int8(x, weight, bias, self.g("ReduceMax", self.g("Abs", x), [-1]))

    def norm(self, x: str, name: str) -> str:
        return self.g("LayerNormalization", x, *self._layer(name), epsilon=1e-6)

    def embed(self, pixels: str) -> str:
        g = self.g
        rows = g("Reshape", g("Cast", pixels, to=FLOAT), [GRID, PATCH, GRID, PATCH * 3])
        patches = g("Reshape", g("Transpose", rows, perm=[0, 2, 1, 3]), [TOKENS, -1])
        kernel, bias = self._layer("embeddings.patch_embedding")
        kernel = kernel.transpose(0, 2, 3, 1).reshape(WIDTH, -1)
        positions = self._tensor("embeddings.position_embedding.weight")
        # The normalisation, pixel / 127.5 - 1, is folded into the layer.
        return self._exact(patches, kernel / 127.5, bias - kernel.sum(axis=1) + positions)

    def _softmax(self, scores: str, sizes: str | None) -> str:
        """A merged token draws the attention of all the patches that it stands for."""
        g = self.g
        if sizes:
            scores = g("Add", scores, g("Reshape", g("Log", sizes), [-1]))
        return g("Softmax", scores)

    def attend(self, x: str, block: int, sizes: str | None) -> tuple[str, str, str]:
        """The tokens after self-attention, their keys, and the attention weights."""
        g, name = self.g, f"encoder.layers.{block}"
        (wq, bq), (wk, bk), (wv, bv) = (self._layer(f"{name}.self_attn.{c}_proj") for c in "qkv")
        scale = HEAD_WIDTH**-0.5
        joined = self._normed_int8(
            x,
            f"{name}.layer_norm1",
            np.concatenate([wq * scale, wk, wv]),
            np.concatenate([bq * scale, bk, bv]),
        )
        heads = g("Transpose", g("Reshape", joined, [-1, 3 * HEADS, HEAD_WIDTH]), perm=[1, 0, 2])
        q, k, v = g.several(3, "Split", heads, num_outputs=3)
        attention = self._softmax(g("FusedMatMul", q, k, transB=1, domain=CONTRIB), sizes)
        mixed = g("Reshape", g("Transpose", g("MatMul", attention, v), perm=[1, 0, 2]), [-1, WIDTH])
        x = g("Add", x, self._int8(mixed, *self._layer(f"{name}.self_attn.out_proj")))
        return x, g("Slice", joined, [WIDTH], [2 * WIDTH], [1]) if sizes else "", attention

    def feed_forward(self, x: str, block: int) -> str:
        g, name = self.g, f"encoder.layers.{block}"
        hidden = self._normed_int8(x, f"{name}.layer_norm2", *self._layer(f"{name}.mlp.fc1"))
        hidden = g("FastGelu", hidden, domain=CONTRIB)
        peak = g("Max", g("ReduceMax", hidden, [-1]), 0.5)  # GELU goes no lower than -0.17
        return g("Add", x, self._int8(hidden, *self._layer(f"{name}.mlp.fc2"), peak))

    def _pooling_projection(self, part: int) -> tuple[Floats, Floats]:
        """The pooling head's query (0), key (1) or value (2) layer, split by head."""
        weight = self._tensor("head.attention.in_proj_weight").reshape(3, HEADS, HEAD_WIDTH, WIDTH)
        bias = self._tensor("head.attention.in_proj_bias").reshape(3, HEADS, HEAD_WIDTH)
        return weight[part], bias[part]

    def pooling_attention(self, normed: str, sizes: str) -> str:
        # The query is a constant, so it folds into the key layer: 12 outputs in place of 768.
        (wq, bq), (wk, _) = self._pooling_projection(0), self._pooling_projection(1)
        query = (wq @ self._tensor("head.probe").ravel() + bq) * HEAD_WIDTH**-0.5
        folded = np.einsum("hd,hdc->hc", query, wk)
        # Head by head: one product's rounding would depend on an exported graph's threads.
        scores = self.g("MatMul", normed, folded[..., None])
        return self._softmax(self.g("Squeeze", scores, [2]), sizes)

    def pool(self, x: str, sizes: str) -> str:
        g = self.g
        x = self.norm(x, "post_layernorm")
        pooled = g("Reshape", g("MatMul", self.pooling_attention(x, sizes), x), [HEADS, 1, WIDTH])
        wv, bv = self._pooling_projection(2)
        values = g("Add", g("MatMul", pooled, wv.transpose(0, 2, 1)), bv[:, None])
        x = self._exact(g("Reshape", values, [1, WIDTH]), *self._layer("head.attention.out_proj"))
        hidden = self._exact(self.norm(x, "head.layernorm"), *self._layer("head.mlp.fc1"))
        hidden = g("FastGelu", hidden, domain=CONTRIB)
        return g("Add", x, self._exact(hidden, *self._layer("head.mlp.fc2")))
