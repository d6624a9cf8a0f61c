"""Video Swin, as torchvision builds it."""

from collections.abc import Sequence
from typing import Any

from torch import nn

PATCH, WINDOW, HEAD_WIDTH = [2, 4, 4], [8, 7, 7], 32
SIZES = {"t": (96, [2, 2, 6, 2]), "s": (96, [2, 2, 18, 2]), "b": (128, [2, 2, 18, 2])}


def architecture(width: int, depths: Sequence[int], window_frames: int = 8) -> dict[str, Any]:
    """The content of config.json."""
    return {"video_swin": {"width": width, "depths": list(depths), "window_frames": window_frames}}


def build(config: dict[str, Any]) -> nn.Module:
    """Build a network with random weights, from N x 3 x T x H x W to pooled features."""
    from torchvision.models.video.swin_transformer import SwinTransformer3d

    shape = config["video_swin"]
    network: Any = SwinTransformer3d(
        patch_size=PATCH,
        embed_dim=shape["width"],
        depths=shape["depths"],
        num_heads=[max(shape["width"] // HEAD_WIDTH, 1) * 2**stage for stage in range(4)],
        window_size=[shape["window_frames"], *WINDOW[1:]],
        stochastic_depth_prob=0.2 if shape["width"] >= 128 else 0.1,  # as officially trained
    )
    network.head = nn.Identity()
    for module in network.modules():  # these follow from the window, and need no storing
        if hasattr(module, "relative_position_index"):
            index = module.relative_position_index
            module.register_buffer("relative_position_index", index, persistent=False)
    body: nn.Module = network
    return body
