"""Augments images as Keras' `ImageDataGenerator` does: one warp about the centre, then flips."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sportlens.core.arrays import Floats
from sportlens.training.finetune.transfers import to_device
from sportlens.training.recipe import Augmentation


@dataclass(frozen=True)
class Draw:
    """The random choices for N images. Pairs are (vertical, horizontal), as in Keras."""

    rotation_degrees: Floats
    shift: Floats  # shares of the height and the width
    shear_degrees: Floats
    zoom: Floats  # above one zooms out
    flip: Floats  # -1 flips
    colour: Floats  # factors for brightness, contrast and saturation


def draw(settings: Augmentation, count: int, rng: np.random.Generator) -> Draw:
    def within(limit: float, *shape: int) -> Floats:
        return rng.uniform(-limit, limit, (count, *shape))

    may_flip = np.array([settings.flip_vertical, settings.flip_horizontal])
    return Draw(
        rotation_degrees=within(settings.rotation_degrees),
        shift=within(settings.shift, 2),
        shear_degrees=within(settings.shear_degrees),
        zoom=1 + within(settings.zoom, 2),
        flip=np.where(may_flip & (rng.random((count, 2)) < 0.5), -1.0, 1.0),
        colour=1 + within(settings.colour, 3),
    )


def augment(pixels: Tensor, choices: Draw) -> Tensor:
    """Change N x 3 x H x W floats from 0 to 255. Beyond the border, edge pixels repeat.

    Clips are N x T x 3 x H x W, and all frames of one are changed in the same way.
    """
    if pixels.ndim == 5:
        return torch.stack([augment(frames, choices) for frames in pixels.unbind(1)], dim=1)
    beside_pixels = partial(to_device, device=pixels.device, dtype=pixels.dtype)
    warp = beside_pixels(_warps(choices, *pixels.shape[2:]))
    # Clamping the grid is the same as padding_mode="border", which MPS lacks.
    limit = beside_pixels([1 - 1 / side for side in reversed(pixels.shape[2:])])
    grid = functional.affine_grid(warp, list(pixels.shape), align_corners=False)
    pixels = functional.grid_sample(pixels, grid.clamp(-limit, limit), align_corners=False)
    if (choices.colour == 1).all():
        return pixels
    brightness, contrast, saturation = beside_pixels(choices.colour.T)[..., None, None, None]
    pixels = torch.lerp(pixels.mean(1, keepdim=True), pixels, saturation)
    pixels = torch.lerp(pixels.mean((1, 2, 3), keepdim=True), pixels, contrast)
    return torch.clamp(pixels * brightness, 0, 255)


def _warps(choices: Draw, height: int, width: int) -> Floats:
    """Return N x 2 x 3 matrices from output to input positions, as `affine_grid` takes them.

    They combine rotation, shift, shear and zoom, in that order.
    """
    turn, shear = np.radians(choices.rotation_degrees), np.radians(choices.shear_degrees)
    one, zero = np.ones_like(turn), np.zeros_like(turn)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]).transpose(
        2, 0, 1
    )
    shearing = np.array([[one, -np.sin(shear)], [zero, np.cos(shear)]]).transpose(2, 0, 1)
    size = np.array([height, width])
    linear = rotation @ shearing * (choices.zoom * choices.flip)[:, None, :]
    offset = rotation @ (choices.shift * size)[..., None]
    # Rows and columns in pixels become x and y from -1 to 1.
    linear, offset = linear * size / size[:, None], 2 * offset / size[:, None]
    return np.concatenate([linear[:, ::-1, ::-1], offset[:, ::-1]], axis=2)
