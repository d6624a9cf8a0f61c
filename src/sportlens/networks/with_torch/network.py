"""A backbone as a torch module: pixels in, one feature vector for each image or clip out."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sportlens.core.errors import ModelError, SportlensError, UsageError, first_line
from sportlens.networks.backbone import Backbone
from sportlens.networks.with_torch.video_swin import build as build_video_swin


class Network(nn.Module):
    """Takes N x 3 x H x W, or N x T x 3 x H x W for clips, with values from 0 to 255."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, *, pretrained: bool = True) -> None:
        super().__init__()
        for name in ("mean", "std"):
            values = torch.tensor(getattr(backbone.info.preprocessing, name)).view(3, 1, 1)
            self.register_buffer(name, 255 * values, persistent=False)
        self._library = backbone.info.library
        with loading(backbone):
            self.body = _BUILDERS[self._library](backbone, pretrained).eval()
        size = backbone.info.preprocessing
        try:
            with torch.no_grad():
                self.width: int = self(torch.zeros(1, 1, 3, size.height, size.width)).shape[1]
        except (RuntimeError, AssertionError, ValueError, TypeError) as error:
            problem = f"cannot take an image size of {size.width} x {size.height}"
            raise UsageError(f"{backbone.info.name} {problem}: {first_line(error)}") from error

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = (pixels - self.mean) / self.std
        if self._library == "torchvision":
            features: Tensor = self.body(pixels.transpose(1, 2))
            return features
        # An image network sees a clip's frames one by one, and their features are averaged.
        frames = pixels.flatten(0, 1) if pixels.ndim == 5 else pixels
        pooled = self._pooled(self.body(frames.contiguous(memory_format=layout(frames.device))))
        return pooled.unflatten(0, pixels.shape[:2]).mean(1) if pixels.ndim == 5 else pooled

    def patches(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Give square images' features, and N x P x D for the P cells of a grid, row by row."""
        pixels = (pixels - self.mean) / self.std
        if self._library == "timm":
            hidden = self.body.forward_features(pixels)
            pooled = self.body.forward_head(hidden)
        else:
            output = self.body(pixels)
            hidden, pooled = output.last_hidden_state, self._pooled(output)
        if hidden.ndim == 4:
            channels_last = getattr(self.body, "output_fmt", None) == "NHWC"
            return pooled, hidden.flatten(1, 2) if channels_last else hidden.flatten(2).mT
        return pooled, hidden[:, -(math.isqrt(hidden.shape[1]) ** 2) :]  # class tokens come first

    def dense_layers(self) -> list[nn.Module]:
        """List the pretrained fully connected layers after the convolutions, which VGG has."""
        return [layers for name, layers in self.body.named_children() if name == "pre_logits"]

    def save_memory(self, on: bool = True) -> None:
        """Compute each block's activations again in the backward pass, and do not keep them."""
        try:
            if self._library == "timm":
                self.body.set_grad_checkpointing(on)
            elif self._library == "torchvision":
                for block in (b for stage in self.body.features[::2] for b in stage):
                    plain = partial(type(block).forward, block)
                    block.forward = partial(checkpoint, plain, use_reentrant=False) if on else plain
            else:
                with quiet_transformers():  # Later versions warn that these get new names.
                    if on:
                        self.body.gradient_checkpointing_enable({"use_reentrant": False})
                    else:
                        self.body.gradient_checkpointing_disable()
        except (AssertionError, AttributeError, ValueError) as error:
            if on:
                raise UsageError("this backbone cannot use gradient_checkpointing") from error

    def _pooled(self, output: Any) -> Tensor:
        if isinstance(output, Tensor):
            return output
        for name in ("image_embeds", "pooler_output"):
            if (pooled := output.get(name)) is not None:
                return torch.flatten(pooled, 1)
        hidden: Tensor = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        has_class_token = hasattr(getattr(self.body, "embeddings", None), "cls_token")
        return hidden[:, 0] if has_class_token else hidden.mean(1)


def layout(device: torch.device) -> torch.memory_format:
    """Channels last is faster, but on MPS it corrupts batch norm's gradients."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


@contextmanager
def out_of_memory_as(replacement: SportlensError) -> Iterator[None]:
    """CUDA has an exception of its own for this, while MPS raises a plain RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error):
            raise replacement from error
        raise


def _video_swin_body(backbone: Backbone, pretrained: bool) -> Any:
    body = build_video_swin(backbone.config)
    if pretrained:
        body.load_state_dict(load_file(backbone.folder / "model.safetensors"))
    return body


def _timm_body(backbone: Backbone, pretrained: bool) -> Any:
    import timm

    return timm.create_model(f"local-dir:{backbone.folder}", pretrained=pretrained, num_classes=0)


def _transformers_body(backbone: Backbone, pretrained: bool) -> Any:
    import transformers

    towers = {
        "siglip": "SiglipVisionModel",
        "clip": "CLIPVisionModelWithProjection",
        "clip_vision_model": "CLIPVisionModelWithProjection",
    }
    config = backbone.config
    kind = config.get("model_type", "")
    # A CLIP file keeps the width of its projection outside the settings of either tower.
    extra = {"projection_dim": config.get("projection_dim", 512)} if kind == "clip" else {}
    body = load_pretrained(getattr(transformers, towers.get(kind, "AutoModel")), backbone, **extra)
    if body.main_input_name != "pixel_values":
        raise ModelError(f"{backbone.info.name}: a {kind} model is not an image backbone")
    return body if pretrained else type(body)(body.config)


_BUILDERS = {
    "timm": _timm_body,
    "transformers": _transformers_body,
    "torchvision": _video_swin_body,
}


def load_pretrained(model_class: Any, backbone: Backbone, **settings: Any) -> Any:
    """Load a transformers model, and refuse one that would be left with random weights."""
    model, report = model_class.from_pretrained(
        backbone.folder,
        dtype=torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        **settings,
    )
    missing = sorted(report["missing_keys"])
    if missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None  # classifiers such as ViT's are published without it
    elif missing:
        raise ModelError(f"{backbone.info.name}: its weights lack {missing[0]}")
    return model.eval()


@contextmanager
def loading(backbone: Backbone) -> Iterator[None]:
    """Turn any failure to load into an error that names the backbone."""
    try:
        with quiet_transformers() if backbone.info.library == "transformers" else nullcontext():
            yield
    except SportlensError:
        raise
    except Exception as error:  # each architecture fails in its own way
        raise ModelError(
            f"{backbone.folder}: cannot load {backbone.info.name}: {first_line(error)}"
        ) from error


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """It would list every tensor of the other tower as unexpected."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
