"""A clip's features inside the exported graph. Tracking, poses and optical flow stay outside it."""

from typing import Any

import numpy as np

from sportlens.clip_features.footage import Footage
from sportlens.clip_features.views import CROPS, FLOWS_SHAPE, network_views
from sportlens.model.clip_encoder import BLANK_CLIP, ClipEncoder
from sportlens.model.exporting.backbones import features, patch_features
from sportlens.networks.graphs.builder import Graph


def footage_inputs(footage: Footage) -> dict[str, Any]:
    if not footage.motion:
        return footage.inputs
    motion = np.concatenate([values.ravel() for values in footage.motion.values()])
    return footage.inputs | {"motion": motion.astype(np.float32)}


def clip_features(g: Graph, encoder: ClipEncoder) -> str:
    """Declare the inputs that the model's views need, and give one clip's features as 1 x D."""
    example = footage_inputs(encoder.prepare(BLANK_CLIP))
    tensors, patch_count = {}, 0
    if "scenes" in example:
        scenes = g.input("scenes", np.uint8, list(example["scenes"].shape))
        tensors["scenes"] = features(g, encoder.scenes, scenes)
    if "crops" in example:
        crop = example["crops"].shape[2:]
        crops = g("Reshape", g.input("crops", np.uint8, ["movers", CROPS, *crop]), [-1, *crop])
        tensors["pooled"], tensors["patches"] = patch_features(g, encoder.crops, crops)
    if "flows" in example:
        tensors["flows"] = g.input("flows", np.float32, FLOWS_SHAPE)
        patch_count = encoder.crops.encode_patches(example["crops"][0, :1])[1].shape[1]
    views = network_views(g, tensors, patch_count)
    parts = [views[name] for name in encoder.view_names if name in views]
    if "motion" in example:
        parts.append(g.input("motion", np.float32, ["values"]))
    return g("Concat", *(g("Reshape", part, [1, -1]) for part in parts), axis=1)
