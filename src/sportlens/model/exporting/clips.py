"""A clip's features inside the exported graph. Tracking and optical flow stay outside it."""

from typing import Any

import numpy as np

from sportlens.athletes.footage import SCENE_MOMENTS, Footage
from sportlens.model.clip_encoder import ClipEncoder
from sportlens.model.clip_views import CROPS, FLOWS_SHAPE, network_views
from sportlens.model.exporting.backbones import features, patch_features
from sportlens.networks.graphs.builder import Graph


def footage_inputs(footage: Footage) -> dict[str, Any]:
    motion = np.concatenate([values.ravel() for values in footage.motion.values()])
    arrays = {"scenes": footage.scenes, "crops": footage.crops, "flows": footage.flows}
    return arrays | {"motion": motion.astype(np.float32)}


def clip_features(g: Graph, encoder: ClipEncoder) -> str:
    """Declare the graph's inputs, and give one clip's features as 1 x D."""
    size, whole = (each.backbone.info.preprocessing for each in (encoder, encoder.scenes))
    crop = [size.height, size.width, 3]
    scenes = g.input("scenes", np.uint8, [len(SCENE_MOMENTS), whole.height, whole.width, 3])
    crops = g.input("crops", np.uint8, ["movers", CROPS, *crop])
    flows = g.input("flows", np.float32, FLOWS_SHAPE)
    motion = g.input("motion", np.float32, ["values"])
    pooled, patches = patch_features(g, encoder.crops, g("Reshape", crops, [-1, *crop]))
    count = encoder.crops.encode_patches(np.zeros((1, *crop), np.uint8))[1].shape[1]
    views = network_views(g, features(g, encoder.scenes, scenes), pooled, patches, flows, count)
    return g("Concat", *(g("Reshape", x, [1, -1]) for x in (*views.values(), motion)), axis=1)
