"""A backbone as a torch module: pixels in, one feature vector for each image out."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from sportlens.errors import ModelError, SportlensError, UsageError, first_line
from sportlens.models.backbone import Backbone


class Network(nn.Module):
    """Takes N x 3 x H x W with values from 0 to 255."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, *, pretrained: bool = True) -> None:
        super().__init__()
        for name in ("mean", "std"):
            values = torch.tensor(getattr(backbone.info.preprocessing, name)).view(3, 1, 1)
            self.register_buffer(name, 255 * values, persistent=False)
        with loading(backbone):
            build = _timm_body if backbone.info.library == "timm" else _transformers_body
            self.body = build(backbone, pretrained).eval()
        size = backbone.info.preprocessing
        try:
            with torch.no_grad():
                self.width: int = self(torch.zeros(1, 3, size.height, size.width)).shape[1]
        except (RuntimeError, AssertionError, ValueError, TypeError) as error:
            problem = f"cannot take an image size of {size.width} x {size.height}"
            raise UsageError(f"{backbone.info.name} {problem}: {first_line(error)}") from error

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.body((pixels - self.mean) / self.std)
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


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA or MPS when present, and otherwise the CPU."""
    if name == "auto":
        has_mps = torch.backends.mps.is_available()
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"the device {name!r} is not available here; try auto or cpu") from error
