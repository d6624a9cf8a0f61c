"""Looking up a model by its name in timm."""

from typing import Any

import timm

from sportlens.core.errors import ModelError


def timm_config(name: str) -> Any:
    try:
        return timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        raise ModelError(
            f"{name}: not a timm model, nor a backbone folder. "
            "A Hugging Face name has the form owner/model."
        ) from error


def timm_repository(name: str) -> str:
    if not (repository := timm_config(name).hf_hub_id):
        raise ModelError(f"{name}: timm publishes no weights for it on Hugging Face")
    return str(repository)
