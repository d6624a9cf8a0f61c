"""Opens a stored model of either kind."""

from sportlens.core.errors import UsageError
from sportlens.core.options import PathLike, Precision, Runtime
from sportlens.model.base import Model
from sportlens.model.classifier import Classifier, zero_shot
from sportlens.model.encoders import make_encoder
from sportlens.model.folder import find_model, holds_spotter, read_model

ModelSource = Model | PathLike | None
"""This is a model, its folder or its Hugging Face name. `None` means the built-in sports."""


def load(
    model: PathLike, *, device: str = "auto", precision: Precision = "auto", ray: str | None = None
) -> Model:
    """Open a model that was trained before.

    Args:
        model: Its folder, which needs no network, or its Hugging Face name, with any `@REVISION`.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`. A GPU needs the `torch` extra.
        precision: `auto` runs int8 on a CPU where that agrees with fp32, and `fp32` never does.
        ray: The address of a Ray cluster, over which jobs on many files or streams are spread.

    Example:
        print(sportlens.load("model").predict("match.jpg").label)
    """
    runtime, folder = Runtime(device, precision, ray), find_model(model)
    found: Model
    if holds_spotter(folder):
        from sportlens.spotting.folder import read_spotter  # It imports OpenCV.

        found = read_spotter(folder, runtime)
    else:
        parts = read_model(folder)
        found = Classifier(parts, make_encoder(parts.backbone, runtime))
    found.folder = folder.resolve()
    return found


def as_model(model: ModelSource) -> Model:
    return model if isinstance(model, Model) else zero_shot() if model is None else load(model)


def as_image_model(model: ModelSource, purpose: str) -> Classifier:
    """`purpose` says why no model of clips will do, as in "watch classifies screenshots"."""
    if not isinstance(found := as_model(model), Classifier) or found.takes_clips:
        raise UsageError(f"{purpose}, so it needs a model of images")
    return found
