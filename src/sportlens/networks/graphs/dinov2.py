"""DINOv2 as an ONNX graph for one image."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.graphs.transformer import Block, Layer, Tensors, Transformer
from sportlens.networks.preprocessing import Preprocessing


def dinov2_features(
    g: Graph,
    weights: Mapping[str, Floats],
    config: Mapping[str, Any],
    size: Preprocessing,
    pixels: str,
    *,
    int8: bool,
) -> tuple[str, str]:
    """Turn one image (H x W x 3, uint8) into its features (1 x D) and its patches' (P x D)."""
    net = Transformer(g, config["num_attention_heads"], int8=int8, exact_gelu=True)
    kernel, bias = Layer.named(weights.__getitem__, "embeddings.patch_embeddings.projection")
    side = kernel.shape[-1]
    rows, columns = size.height // side, size.width // side
    whole_patches = g("Slice", pixels, [0, 0], [rows * side, columns * side])
    # The normalisation, (pixel / 255 - mean) / std, is folded into the first layer.
    kernel = kernel / np.reshape(size.std, (3, 1, 1))
    bias = bias - (kernel * np.reshape(size.mean, (3, 1, 1))).sum(axis=(1, 2, 3))
    [positions] = weights["embeddings.position_embeddings"]
    x = g("Add", net.embed_patches(whole_patches, rows, columns, kernel / 255), bias)
    x = g("Add", x, _resized_positions(g, positions[1:], rows, columns))
    x = g("Concat", weights["embeddings.cls_token"][0] + positions[:1], x, axis=0)
    for number in range(config["num_hidden_layers"]):
        x = net.block(x, _block_weights(weights.__getitem__, number))
    x = net.norm(x, Layer.named(weights.__getitem__, "layernorm"))
    pooled, patches = g.several(2, "Split", x, [1, rows * columns])
    return pooled, patches


def _resized_positions(g: Graph, positions: Floats, rows: int, columns: int) -> str:
    """Stretch the square grid of position embeddings. ONNX's bicubic filter is torch's."""
    side, width = round(len(positions) ** 0.5), positions.shape[1]
    grid = positions.T.reshape(1, width, side, side)
    resized = g("Resize", grid, "", "", [1, width, rows, columns], mode="cubic")
    return g("Transpose", g("Reshape", resized, [width, -1]))


def _block_weights(tensors: Tensors, number: int) -> Block:
    """DINOv2 scales each branch's output by channel, which folds into the branch's last layer."""
    prefix = f"encoder.layer.{number}"

    def layer(name: str) -> Layer:
        return Layer.named(tensors, f"{prefix}.{name}")

    return Block(
        layer("norm1"),
        layer("attention.attention.query"),
        layer("attention.attention.key"),
        layer("attention.attention.value"),
        layer("attention.output.dense").scaled(tensors(f"{prefix}.layer_scale1.lambda1")),
        layer("norm2"),
        layer("mlp.fc1"),
        layer("mlp.fc2").scaled(tensors(f"{prefix}.layer_scale2.lambda1")),
    )
