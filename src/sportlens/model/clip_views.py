"""The views of a clip that come from the networks' features, as a graph.

The library and the export both run this graph. A stored model's head depends on every step here,
so a change needs a new version.
"""

from sportlens.athletes.footage import BOTH, MOMENTS
from sportlens.athletes.optical_flow import (
    DIRECTIONS,
    FLOW_SIDE,
    SLICES,
    cell_weights,
    slice_weights,
)
from sportlens.networks.graphs.builder import Graph, Shape

CROPS = MOMENTS // 2  # of each athlete
POSE_SLICES = 3
FLOWS_SHAPE: Shape = ["movers", MOMENTS, FLOW_SIDE, FLOW_SIDE, DIRECTIONS]


def network_views(
    g: Graph, scenes: str, pooled: str, patches: str, flows: str, patch_count: int
) -> dict[str, str]:
    """Give each view's tensor by name.

    `scenes` has the features of two whole frames. `pooled` (crops x D) and `patches` (crops x
    `patch_count` x D) have those of the athletes' crops, athlete after athlete.
    """

    def mean(x: str, *axes: int) -> str:
        return g("ReduceMean", x, axes)

    def by_athlete(x: str) -> str:
        return g("Reshape", x, g("Concat", [-1, CROPS], g("Shape", x, start=1), axis=0))

    def in_slices(x: str, count: int, rest: str) -> str:
        weights = slice_weights(CROPS, count)
        return g.unit(g("Einsum", weights, x, equation=f"st,mt{rest}->ms{rest}"))

    # What moves in each direction: a racket, a forearm, a knee. Taking off the mean over the whole
    # track erases what never changes, such as the hall and the shirt's colour.
    patches = by_athlete(patches)
    patches = g("Sub", patches, mean(patches, 1, 2))
    grid = cell_weights(FLOW_SIDE, round(patch_count**0.5))
    rows = g("MatMul", grid, g("Reshape", flows, [-1, FLOW_SIDE, FLOW_SIDE * DIRECTIONS]))
    weights = g("MatMul", grid, g("Reshape", rows, [-1, FLOW_SIDE, DIRECTIONS]))
    weights = g("Reshape", weights, [-1, CROPS, MOMENTS // CROPS, patch_count, DIRECTIONS])
    weights = g("Sqrt", g("ReduceMean", weights, [2], keepdims=0))
    parts = g("Einsum", weights, patches, equation="mtpk,mtpd->mtkd")

    scenes, poses = g.unit(scenes), g("Gather", by_athlete(g.unit(pooled)), BOTH)
    return {
        "scene": g.unit(mean(scenes, 0)),
        "scene in time": g("Sub", g("Gather", scenes, 1), g("Gather", scenes, 0)),
        "athletes": g.unit(mean(poses, 0, 1)),
        "athletes in time": in_slices(poses, POSE_SLICES, "d"),
        "moving parts": g("Gather", in_slices(parts, SLICES, "kd"), BOTH),
    }
