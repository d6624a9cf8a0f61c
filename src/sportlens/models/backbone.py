"""A backbone as files: a folder in timm's or transformers' layout, and how to feed it.

Nothing here needs torch, so that the fast path starts without it.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from sportlens.arrays import Pixels
from sportlens.errors import ModelError
from sportlens.media.images import ImageSource, read_image
from sportlens.models.hub import WEIGHTS, fetch
from sportlens.storage import cache_get, cache_put, digest

GRAPH_FILE = "model.onnx"
TEXT_TOWER_TYPES = ("siglip", "clip")
_TEXT_TENSORS = ("text_model.", "text_projection.", "logit_scale", "logit_bias")

Triple = tuple[float, float, float]


class Settings(BaseModel):
    """Stored or user-written settings. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def first_problem(error: ValidationError) -> str:
    """Such as `stages.0.steps.1.epochs: Field required`. A misspelt key goes before its effects."""
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    message = "no such key" if first["type"] == "extra_forbidden" else first["msg"]
    return f"{'.'.join(map(str, first['loc']))}: {message}".removeprefix(": Value error, ")


class Preprocessing(Settings):
    """The whole frame is squashed to this size, never cropped: sport happens at the edges too."""

    width: int = Field(gt=0, le=4096)
    height: int = Field(gt=0, le=4096)
    resample: Literal["bilinear", "bicubic"]
    mean: Triple
    std: Triple

    def pixels(self, source: ImageSource) -> Pixels:
        """Height x width x 3. The encoder applies `mean` and `std`."""
        resample = Image.Resampling[self.resample.upper()]
        return np.asarray(read_image(source, (self.width, self.height), resample))


class BackboneInfo(Settings):
    name: str
    library: Literal["timm", "transformers"]
    licence: str
    digest: str = Field(pattern="^[0-9a-f]{64}$")
    """Of the image tower's tensors. It keys the caches, and admits to the fast path."""
    preprocessing: Preprocessing


@dataclass(frozen=True)
class Backbone:
    folder: Path
    info: BackboneInfo
    temporary: TemporaryDirectory[str] | None = None
    """Keeps `folder` in being, for weights that are not saved yet."""

    @property
    def config(self) -> dict[str, Any]:
        return _read_json(self.folder / "config.json")

    @property
    def has_text_tower(self) -> bool:
        return self.config.get("model_type") in TEXT_TOWER_TYPES and any(
            (self.folder / name).exists() for name in ("tokenizer.json", "vocab.json")
        )

    @property
    def logit_scale(self) -> float:
        """What a backbone with a text tower multiplies cosine similarities by."""
        [(_, value)] = _tensors(self.folder, lambda name: name == "logit_scale")
        return float(np.exp(value.item()))

    def tensors(self) -> Iterator[tuple[str, Any]]:
        """The image tower's tensors, as NumPy arrays."""
        return _image_tensors(self.folder)

    def copy_to(self, folder: Path) -> None:
        """Write the image tower alone, in the layout that it came in."""
        folder.mkdir()
        shutil.copyfile(self.folder / "config.json", folder / "config.json")
        weights = folder / "model.safetensors"
        try:
            save_file(dict(self.tensors()), weights, metadata={"format": "pt"})
        except SafetensorError as error:
            raise OSError(str(error)) from error
        shutil.copymode(folder / "config.json", weights)  # safetensors makes its files private
        if (self.folder / GRAPH_FILE).exists():
            shutil.copyfile(self.folder / GRAPH_FILE, folder / GRAPH_FILE)


def find_backbone(name: str, image_size: int | None = None, *, pretrained: bool = True) -> Backbone:
    """Resolve a Hugging Face name, a timm name such as `resnet18`, or a local folder."""
    temporary = None
    if (Path(name) / "config.json").is_file():
        folder, name = Path(name).resolve(), Path(name).resolve().name
    elif "/" in name:
        folder = fetch(name)
    elif pretrained:
        name = _timm_repository(name)
        folder = fetch(name)
    else:  # timm has the architecture, so there is nothing to download
        temporary = TemporaryDirectory(prefix="sportlens-")
        folder = Path(temporary.name)
        described = _timm_config(name).to_dict(remove_source=True, remove_null=True)
        text = json.dumps({"architecture": name.split(".")[0], "pretrained_cfg": described})
        (folder / "config.json").write_text(text, encoding="utf-8")
    if pretrained and not any(folder.glob(WEIGHTS)):
        raise ModelError(f"{name}: it has no model.safetensors, and pickled weights are not loaded")
    config = _read_json(folder / "config.json")
    is_timm = "pretrained_cfg" in config
    if not is_timm and not (folder / "preprocessor_config.json").exists():
        raise ModelError(f"{name}: not an image backbone: it has no preprocessor_config.json")
    try:
        preprocessing = (
            _timm_preprocessing(config["pretrained_cfg"])
            if is_timm
            else _transformers_preprocessing(_read_json(folder / "preprocessor_config.json"))
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{name}: its preprocessing settings cannot be used: {error}") from error
    if image_size:
        preprocessing = preprocessing.model_copy(update={"width": image_size, "height": image_size})
    info = BackboneInfo(
        name=name,
        library="timm" if is_timm else "transformers",
        licence=_licence(folder) if pretrained else "none: trained from random weights",
        digest=weights_digest(folder),
        preprocessing=preprocessing,
    )
    return Backbone(folder, info, temporary)


def weights_digest(folder: Path) -> str:
    files = {path: path.stat() for path in sorted(folder.glob(WEIGHTS))}
    key = digest("weights", *(f"{p}:{s.st_size}:{s.st_ctime_ns}" for p, s in files.items()))
    if known := cache_get([key]):
        return known[key].decode()
    state = hashlib.sha256()
    for name, tensor in _image_tensors(folder):
        state.update(name.encode())
        state.update(tensor.tobytes())
    cache_put({key: state.hexdigest().encode()})
    return state.hexdigest()


def _image_tensors(folder: Path) -> Iterator[tuple[str, Any]]:
    return _tensors(folder, lambda name: not name.startswith(_TEXT_TENSORS))


def _tensors(folder: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Any]]:
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)

    for path in sorted(folder.glob(WEIGHTS)):
        try:
            with safe_open(path, "numpy") as file:
                for name in filter(wanted, sorted(file.keys())):
                    yield name, file.get_tensor(name)
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{path}: the weights are damaged: {error}") from error


def _timm_config(name: str) -> Any:
    import timm

    try:
        return timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        raise ModelError(
            f"{name}: not a timm model, nor a backbone folder. "
            "A Hugging Face name has the form owner/model."
        ) from error


def _timm_repository(name: str) -> str:
    if not (repository := _timm_config(name).hf_hub_id):
        raise ModelError(f"{name}: timm publishes no weights for it on Hugging Face")
    return str(repository)


def _timm_preprocessing(config: dict[str, Any]) -> Preprocessing:
    _, height, width = config["input_size"]
    return Preprocessing(
        width=width,
        height=height,
        resample="bicubic" if config.get("interpolation") == "bicubic" else "bilinear",
        mean=config["mean"],
        std=config["std"],
    )


def _transformers_preprocessing(config: dict[str, Any]) -> Preprocessing:
    size = config.get("crop_size") if config.get("do_center_crop", True) else None
    size = size or config.get("size", 224)
    if isinstance(size, dict):
        side: Any = size.get("shortest_edge")
        width, height = size.get("width", side), size.get("height", side)
    else:
        width = height = size
    normalises = config.get("do_normalize", True) and config.get("image_mean")
    return Preprocessing(
        width=width,
        height=height,
        resample="bicubic" if config.get("resample") == Image.Resampling.BICUBIC else "bilinear",
        mean=config["image_mean"] if normalises else (0, 0, 0),
        std=config["image_std"] if normalises else (1, 1, 1),
    )


def _licence(folder: Path) -> str:
    card = folder / "README.md"
    text = card.read_text(encoding="utf-8", errors="replace") if card.exists() else ""
    stated = re.search(r"^license:\s*-?\s*(\S+)", text, re.MULTILINE)
    return stated[1] if stated else "not stated"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: cannot be read: {error}") from error
