"""Reads the pixels that a backbone takes from an image or a clip."""

from sportlens.core.arrays import Pixels
from sportlens.media.clips import Source
from sportlens.networks.backbone import Backbone


def framed(backbone: Backbone, source: Source) -> Source:
    """Give the source itself, or its athlete's close-ups if the backbone was trained on those."""
    size = backbone.info.preprocessing
    if not (size.close_up and size.frames and backbone.pose):
        return source
    from sportlens.clip_features.close_ups import close_ups  # it imports OpenCV
    from sportlens.networks.pose import PoseNetwork

    return close_ups(PoseNetwork(backbone.pose), source, size.frames, max(size.uncropped))


def input_pixels(backbone: Backbone, source: Source) -> Pixels:
    return backbone.info.preprocessing.pixels(framed(backbone, source))
