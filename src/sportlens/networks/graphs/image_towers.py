"""The backbones that have a graph of ours, and so need no torch."""

from collections.abc import Mapping

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.networks.backbone import DINOV2_DIGEST, Backbone
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.graphs.dinov2 import dinov2_features
from sportlens.networks.graphs.siglip import fp32_features


def tower(
    g: Graph, backbone: Backbone, weights: Mapping[str, Floats], pixels: str, *, int8: bool
) -> tuple[str, str]:
    """Turn one image (H x W x 3, uint8) into its features (1 x D) and its patches' (P x D)."""
    if backbone.info.digest == DINOV2_DIGEST:
        size = backbone.info.preprocessing
        return dinov2_features(g, weights, backbone.config, size, pixels, int8=int8)
    return fp32_features(g, weights, pixels)


def tower_graph(backbone: Backbone, *, int8: bool) -> bytes:
    g, size = Graph(), backbone.info.preprocessing
    pixels = g.input("pixels", np.uint8, [size.height, size.width, 3])
    return g.serialise(*tower(g, backbone, backbone.checked_tensors(), pixels, int8=int8))


def tower_on_batch(g: Graph, backbone: Backbone, images: str, *, int8: bool) -> str:
    """Give each of N images' features and then its P patches', as N x (1 + P) x D."""
    weights = backbone.checked_tensors()

    def one(index: str) -> tuple[str, bool]:
        outputs = tower(g, backbone, weights, g("Gather", images, index), int8=int8)
        return g("Concat", *outputs, axis=0), True

    return g.loop(g("Gather", g("Shape", images), 0), one)
