"""Implements background erasing (Wang et al., 2021), which lays a still frame over a clip."""

import numpy as np
import torch
from torch import Tensor

from sportlens.training.recipe import BackgroundErasing


def distracted(clips: Tensor, settings: BackgroundErasing, rng: np.random.Generator) -> Tensor:
    """Blend one random frame k into all of each clip: x'[j] = (1 - share) x[j] + share x[k]."""
    share = float(rng.uniform(0, settings.most_share))
    chosen = rng.integers(clips.shape[1], size=len(clips)).tolist()
    stills = torch.stack([clip[frame] for clip, frame in zip(clips, chosen, strict=True)])
    if settings.frame_from == "another":  # the batch is in random order
        stills = stills.roll(1, dims=0)
    return torch.lerp(clips, stills[:, None], share)


def feature_loss_sum(plain: Tensor, mixed: Tensor) -> Tensor:
    """Return the mean squared difference of each clip's features, summed over the clips."""
    return (plain.float() - mixed.float()).square().mean(dim=1).sum()
