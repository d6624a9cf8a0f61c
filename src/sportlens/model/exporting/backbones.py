"""Turning pixels into features inside a graph, by the same route as the encoder in use."""

from collections.abc import Callable

import onnx

from sportlens.model.encoders import (
    QUICK_MERGES,
    Encoder,
    FastSiglipEncoder,
    StoredGraphEncoder,
    TowerEncoder,
)
from sportlens.model.exporting.pixels import resized, resized_exactly, sampled
from sportlens.networks.backbone import GRAPH_FILE
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.graphs.image_towers import tower_on_batch
from sportlens.networks.graphs.siglip import WIDTH, tail, trunk


def features(
    g: Graph, encoder: Encoder, pixels: str, is_close: Callable[[str], str] | None = None
) -> str:
    """Turn N images or clips of any size into N x D features.

    The fast path stops after its quick pass, unless `is_close` says to go on.
    """
    if isinstance(encoder, FastSiglipEncoder):
        return _fast_features(g, encoder, pixels, is_close)
    size = encoder.backbone.info.preprocessing
    ready = (sampled if size.frames else resized)(g, pixels, size)
    if isinstance(encoder, StoredGraphEncoder):
        stored = onnx.load(encoder.backbone.folder / GRAPH_FILE, load_external_data=False)
        return g.include(stored, ready)[0]
    if isinstance(encoder, TowerEncoder):
        images = g("Reshape", ready, [-1, size.height, size.width, 3])
        rows = patch_features(g, encoder, images)[0]
        by_clip = g("Concat", [-1, size.frames or 1], g("Shape", rows, start=1), axis=0)
        return g("ReduceMean", g("Reshape", rows, by_clip), [1], keepdims=0)
    from sportlens.networks.with_torch.tracing import traced

    return g.include(traced(encoder.backbone), ready)[0]


def patch_features(g: Graph, encoder: Encoder, images: str) -> list[str]:
    """Give the features of images that have the backbone's size, and those of their patches."""
    if isinstance(encoder, TowerEncoder):
        tokens = tower_on_batch(g, encoder.backbone, images, int8=encoder.int8)
        return [g("Gather", tokens, 0, axis=1), g("Slice", tokens, [1], [2**31], [1])]
    from sportlens.networks.with_torch.tracing import traced

    return g.include(traced(encoder.backbone, patches=True), images)


def _fast_features(
    g: Graph, encoder: Encoder, pixels: str, is_close: Callable[[str], str] | None
) -> str:
    weights, size = encoder.backbone.checked_tensors(), encoder.backbone.info.preprocessing

    def image(index: str) -> tuple[str, bool]:
        tokens = trunk(g, weights, resized_exactly(g, g("Gather", pixels, index), size))

        def attempt(number: str) -> tuple[str, str | bool]:
            row = tail(g, weights, tokens, g("Mul", QUICK_MERGES, g("Sub", 1, number)))
            return row, is_close(row) if is_close else False

        return g("Gather", g.loop(2, attempt), -1), True

    rows = g.loop(g("Gather", g("Shape", pixels), 0), image)
    return g("Reshape", rows, [-1, WIDTH])
