"""The views of a clip that come from the networks' features, as a graph.

The library and the export both run this graph. A stored model's head depends on every step here,
so a change needs a new version.
"""

from collections.abc import Mapping

from sportlens.clip_features.footage import BOTH, MOMENTS
from sportlens.clip_features.optical_flow import (
    DIRECTIONS,
    FLOW_SIDE,
    SLICES,
    cell_weights,
    slice_weights,
)
from sportlens.networks.graphs.builder import Graph, Shape

CROPS = MOMENTS // 2  # of each athlete
CROP_SLICES = 3
FLOWS_SHAPE: Shape = ["movers", MOMENTS, FLOW_SIDE, FLOW_SIDE, DIRECTIONS]


def network_views(g: Graph, tensors: Mapping[str, str], patch_count: int) -> dict[str, str]:
    """Give the tensor of each view that can be made from `tensors`, by name.

    `scenes` has the features of two whole frames. `pooled` (crops x D) has those of the athletes'
    crops, athlete after athlete. `flows` comes with `patches` (crops x `patch_count` x D).
    """
    views = {}
    if "scenes" in tensors:
        scenes = g.unit(tensors["scenes"])
        views["scene"] = g.unit(g("ReduceMean", scenes, [0]))
        views["scene in time"] = g("Sub", g("Gather", scenes, 1), g("Gather", scenes, 0))
    if "pooled" in tensors:
        looks = g("Gather", _by_athlete(g, g.unit(tensors["pooled"])), BOTH)
        views["athletes"] = g.unit(g("ReduceMean", looks, [0, 1]))
        views["athletes in time"] = _in_slices(g, looks, CROP_SLICES, "d")
    if "flows" in tensors:
        views["moving parts"] = _moving_parts(g, tensors["patches"], tensors["flows"], patch_count)
    return views


def _moving_parts(g: Graph, patches: str, flows: str, patch_count: int) -> str:
    """Describe what moves in each direction: a racket, a forearm, a knee.

    Taking off the mean over the whole track erases what never changes, such as the hall and the
    shirt's colour.
    """
    patches = _by_athlete(g, patches)
    patches = g("Sub", patches, g("ReduceMean", patches, [1, 2]))
    grid = cell_weights(FLOW_SIDE, round(patch_count**0.5))
    rows = g("MatMul", grid, g("Reshape", flows, [-1, FLOW_SIDE, FLOW_SIDE * DIRECTIONS]))
    weights = g("MatMul", grid, g("Reshape", rows, [-1, FLOW_SIDE, DIRECTIONS]))
    weights = g("Reshape", weights, [-1, CROPS, MOMENTS // CROPS, patch_count, DIRECTIONS])
    weights = g("Sqrt", g("ReduceMean", weights, [2], keepdims=0))
    parts = g("Einsum", weights, patches, equation="mtpk,mtpd->mtkd")
    return g("Gather", _in_slices(g, parts, SLICES, "kd"), BOTH)


def _by_athlete(g: Graph, x: str) -> str:
    return g("Reshape", x, g("Concat", [-1, CROPS], g("Shape", x, start=1), axis=0))


def _in_slices(g: Graph, x: str, count: int, rest: str) -> str:
    weights = slice_weights(CROPS, count)
    return g.unit(g("Einsum", weights, x, equation=f"st,mt{rest}->ms{rest}"))
