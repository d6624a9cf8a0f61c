"""The views of `inference.athletes` inside a graph. Tracking and optical flow stay outside it."""

from typing import Any

import numpy as np

from sportlens.athletes.optical_flow import (
    DIRECTIONS,
    FLOW_SIDE,
    SLICES,
    cell_weights,
    slice_weights,
)
from sportlens.core.arrays import Floats
from sportlens.model.clip_encoder import (
    BOTH,
    MOMENTS,
    POSE_SLICES,
    SCENE_MOMENTS,
    AthleteEncoder,
    Footage,
    motion_views,
)
from sportlens.model.exporting.backbones import features
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.with_torch.tracing import traced


def footage_inputs(footage: Footage) -> dict[str, Any]:
    motion = np.concatenate([values.ravel() for values in motion_views(footage).values()])
    return {
        "scenes": np.stack(footage.scenes),
        "crops": footage.crops,
        "flows": footage.flows.astype(np.float32),
        "motion": motion.astype(np.float32),
    }


def view_features(g: Graph, encoder: AthleteEncoder) -> str:
    """1 x D, for one clip."""
    size, whole = (each.backbone.info.preprocessing for each in (encoder, encoder.scenes))
    moments, crop = MOMENTS // 2, [size.height, size.width, 3]
    scenes = g.input("scenes", np.uint8, [len(SCENE_MOMENTS), whole.height, whole.width, 3])
    crops = g.input("crops", np.uint8, ["movers", moments, *crop])
    flows = g.input("flows", np.float32, ["movers", MOMENTS, FLOW_SIDE, FLOW_SIDE, DIRECTIONS])
    motion = g.input("motion", np.float32, ["values"])

    def mean(x: str, *axes: int) -> str:
        return g("ReduceMean", x, axes)

    def in_slices(x: str, count: int, rest: str) -> str:
        weights: Floats = slice_weights(moments, count)
        return g.unit(g("Einsum", weights, x, equation=f"st,mt{rest}->ms{rest}"))

    network = traced(encoder.backbone, patches=True)
    width = network.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    cells, depth = (d.dim_value for d in network.graph.output[1].type.tensor_type.shape.dim[1:])
    pooled, patches = g.include(network, g("Reshape", crops, [-1, *crop]))
    poses = g("Gather", g("Reshape", g.unit(pooled), [-1, moments, width]), BOTH)
    patches = g("Reshape", patches, [-1, moments, cells, depth])
    patches = g("Sub", patches, mean(patches, 1, 2))

    grid = cell_weights(FLOW_SIDE, round(cells**0.5))
    weights = g("Einsum", grid, flows, equation="ay,mtyxk->mtaxk")
    weights = g("Einsum", grid, weights, equation="bx,mtaxk->mtabk")
    weights = g("Reshape", weights, [0, moments, -1, cells, DIRECTIONS])
    weights = g("Sqrt", g("ReduceMean", weights, [2], keepdims=0))
    parts = g("Einsum", weights, patches, equation="mtpk,mtpd->mtkd")

    scenes = g.unit(features(g, encoder.scenes, scenes))
    views = [
        g.unit(mean(scenes, 0)),
        g("Sub", g("Gather", scenes, 1), g("Gather", scenes, 0)),
        g.unit(mean(poses, 0, 1)),
        in_slices(poses, POSE_SLICES, "d"),
        g("Gather", in_slices(parts, SLICES, "kd"), BOTH),
        motion,
    ]
    return g("Concat", *(g("Reshape", view, [1, -1]) for view in views), axis=1)
