"""The image tower of SigLIP 2 B/16 as ONNX graphs, each for one image.

The fast path has two int8 graphs, which need no calibration data. The trunk runs the first blocks.
The tail runs the rest, and takes the number of tokens to merge away in each of its first blocks.
"""

from collections.abc import Mapping

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.graphs.transformer import Block, Layer, Tensors, Transformer

GRID, PATCH, WIDTH, HEADS, BLOCKS = 14, 16, 768, 12, 12
TOKENS, HEAD_WIDTH = GRID * GRID, WIDTH // HEADS
TRUNK_BLOCKS = 5  # merging any earlier costs the most accuracy
MERGE_BLOCKS = 5
# A few tokens carry the whole image's summary and draw most attention. Nothing merges into them.
SUMMARY_TOKENS = 4
FAR = 9.0  # more than any cosine distance
BLOCK_LAYERS = (
    "layer_norm1 self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.out_proj "
    "layer_norm2 mlp.fc1 mlp.fc2"
).split()


def block_weights(tensors: Tensors, number: int) -> Block:
    """One block of either tower."""
    return Block(*(Layer.named(tensors, f"encoder.layers.{number}.{n}") for n in BLOCK_LAYERS))


def trunk_graph(weights: Mapping[str, Floats]) -> bytes:
    g = Graph()
    pixels = g.input("pixels", np.uint8, [GRID * PATCH, GRID * PATCH, 3])
    return g.serialise(trunk(g, weights, pixels))


def tail_graph(weights: Mapping[str, Floats]) -> bytes:
    g = Graph()
    tokens = g.input("tokens", np.float32, [TOKENS, WIDTH])
    return g.serialise(tail(g, weights, tokens, g.input("merges", np.int64, [MERGE_BLOCKS])))


def fp32_features(g: Graph, weights: Mapping[str, Floats], pixels: str) -> tuple[str, str]:
    """Turn one image (224 x 224 x 3, uint8) into its features, and those of its patches."""
    tower = _ImageTower(g, weights, int8=False)
    tokens = tower.first_blocks(pixels, BLOCKS)
    return tower.pool(tokens, None), tower.last_norm(tokens)


def trunk(g: Graph, weights: Mapping[str, Floats], pixels: str) -> str:
    """Turn one image (224 x 224 x 3, uint8) into tokens."""
    return _ImageTower(g, weights, int8=True).first_blocks(pixels, TRUNK_BLOCKS)


def tail(g: Graph, weights: Mapping[str, Floats], x: str, merges: str) -> str:
    """Turn tokens into the image's features. `merges` has a count for each merging block."""
    tower = _ImageTower(g, weights, int8=True)
    sizes = g("Identity", np.ones((TOKENS, 1)))  # how many patches each token stands for
    for step, number in enumerate(range(TRUNK_BLOCKS, BLOCKS)):
        block = block_weights(tower.tensor, number)
        x, projections, attention = tower.net.attend(x, block, sizes)
        if step < MERGE_BLOCKS:
            pooling = tower.pooling_attention(tower.last_norm(x), sizes)
            importance = g(
                "Add",
                g("ReduceMean", g("Squeeze", attention, [0]), [0, 1], keepdims=0),
                g("ReduceMean", pooling, [0], keepdims=0),
            )
            keys = g("Slice", projections, [WIDTH], [2 * WIDTH], [1])
            x, sizes = _merge(g, x, sizes, keys, importance, g("Gather", merges, [step]))
        x = tower.net.feed_forward(x, block)
    return tower.pool(x, sizes)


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


class _ImageTower:
    def __init__(self, g: Graph, weights: Mapping[str, Floats], *, int8: bool) -> None:
        self.net, self._weights = Transformer(g, HEADS, int8=int8), weights

    def tensor(self, name: str) -> Floats:
        return self._weights[f"vision_model.{name}"]

    def _layer(self, name: str) -> Layer:
        return Layer.named(self.tensor, name)

    def first_blocks(self, pixels: str, count: int) -> str:
        kernel, bias = self._layer("embeddings.patch_embedding")
        bias = bias - kernel.transpose(0, 2, 3, 1).reshape(WIDTH, -1).sum(axis=1)
        positions = self.tensor("embeddings.position_embedding.weight")
        # The normalisation, pixel / 127.5 - 1, is folded into the layer.
        x = self.net.embed_patches(pixels, GRID, GRID, kernel / 127.5)
        x = self.net.g("Add", x, bias + positions)
        for number in range(count):
            x = self.net.block(x, block_weights(self.tensor, number))
        return x

    def last_norm(self, x: str) -> str:
        return self.net.norm(x, self._layer("post_layernorm"))

    def _pooling_projection(self, part: int) -> Layer:
        """The pooling head's query (0), key (1) or value (2) layer, split by head."""
        weight = self.tensor("head.attention.in_proj_weight").reshape(3, HEADS, HEAD_WIDTH, WIDTH)
        bias = self.tensor("head.attention.in_proj_bias").reshape(3, HEADS, HEAD_WIDTH)
        return Layer(weight[part], bias[part])

    def pooling_attention(self, normed: str, sizes: str | None) -> str:
        # The query is a constant, so it folds into the key layer: 12 outputs in place of 768.
        g, (wq, bq), (wk, _) = self.net.g, self._pooling_projection(0), self._pooling_projection(1)
        query = (wq @ self.tensor("head.probe").ravel() + bq) * HEAD_WIDTH**-0.5
        folded = np.einsum("hd,hdc->hc", query, wk)
        # It goes head by head, as one product's rounding would depend on the number of threads.
        scores = g("MatMul", normed, folded[..., None])
        return self.net.softmax(g("Squeeze", scores, [2]), sizes)

    def pool(self, x: str, sizes: str | None) -> str:
        net, g, x = self.net, self.net.g, self.last_norm(x)
        pooled = g("Reshape", g("MatMul", self.pooling_attention(x, sizes), x), [HEADS, 1, WIDTH])
        wv, bv = self._pooling_projection(2)
        values = g("Add", g("MatMul", pooled, wv.transpose(0, 2, 1)), bv[:, None])
        x = g("Reshape", values, [1, WIDTH])
        x = net.fp32_linear(x, self._layer("head.attention.out_proj"))
        normed = net.norm(x, self._layer("head.layernorm"))
        hidden = net.gelu(net.fp32_linear(normed, self._layer("head.mlp.fc1")))
        return g("Add", x, net.fp32_linear(hidden, self._layer("head.mlp.fc2")))
