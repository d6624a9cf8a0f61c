"""A backbone as files: a folder in timm's or transformers' layout, and how to feed it.

Nothing here needs torch, so that the fast path starts without it.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image
from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.core.errors import ModelError
from sportlens.core.settings import Settings
from sportlens.core.storage import Scratch, file_state
from sportlens.networks.hub import WEIGHTS, fetch
from sportlens.networks.preprocessing import Preprocessing

GRAPH_FILE = "model.onnx"
SCENE_FOLDER = "scene"
TEXT_TOWER_TYPES = ("siglip", "clip")
_TEXT_TENSORS = ("text_model.", "text_projection.", "logit_scale", "logit_bias")

CHECKPOINT_SUFFIXES = (".pth", ".pt", ".safetensors")
VIDEO_SWIN = Preprocessing(
    width=224,
    height=224,
    resample="bilinear",
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
    frames=32,
)


class BackboneInfo(Settings):
    name: str
    library: Literal["timm", "transformers", "torchvision"]
    licence: str
    digest: str = Field(pattern="^[0-9a-f]{64}$")
    """Of the image tower's tensors. It keys the caches, and admits to the fast path."""
    preprocessing: Preprocessing
    scene: "BackboneInfo | None" = None
    """For clips: a second backbone, which sees the whole frame where this one sees the athletes."""


@dataclass(frozen=True)
class Backbone:
    folder: Path
    info: BackboneInfo
    temporary: Scratch | None = None
    """Keeps `folder` in being, for weights that are not saved yet."""
    scene: "Backbone | None" = None
    has_graph: bool = False
    """Whether `GRAPH_FILE` is there, and was made for this preprocessing."""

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

    def with_preprocessing(self, **changes: Any) -> "Backbone":
        preprocessing = self.info.preprocessing.model_copy(update=changes)
        return replace(self, info=self.info.model_copy(update={"preprocessing": preprocessing}))

    def with_scene(self, scene: "Backbone") -> "Backbone":
        return replace(self, scene=scene, info=self.info.model_copy(update={"scene": scene.info}))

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
        if self.has_graph:
            shutil.copyfile(self.folder / GRAPH_FILE, folder / GRAPH_FILE)
        if self.scene:
            self.scene.copy_to(folder / SCENE_FOLDER)


def find_backbone(name: str, *, pretrained: bool = True) -> Backbone:
    """Resolve a Hugging Face or timm name, a Video Swin, or a local folder or checkpoint."""
    folder, name, temporary = _locate(name, pretrained)
    if pretrained and not any(folder.glob(WEIGHTS)):
        raise ModelError(f"{name}: it has no model.safetensors, and pickled weights are not loaded")
    config = _read_json(folder / "config.json")
    library: Literal["timm", "transformers", "torchvision"]
    try:
        if "video_swin" in config:
            library, preprocessing = "torchvision", VIDEO_SWIN
        elif "pretrained_cfg" in config:
            library, preprocessing = "timm", _timm_preprocessing(config["pretrained_cfg"])
        elif (path := folder / "preprocessor_config.json").exists():
            library, preprocessing = "transformers", _transformers_preprocessing(_read_json(path))
        else:
            raise ModelError(f"{name}: not an image backbone: it has no preprocessor_config.json")
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{name}: its preprocessing settings cannot be used: {error}") from error
    info = BackboneInfo(
        name=name,
        library=library,
        licence=_licence(folder) if pretrained else "none: trained from random weights",
        digest=weights_digest(folder),
        preprocessing=preprocessing,
    )
    return Backbone(folder, info, temporary)


def _locate(name: str, pretrained: bool) -> tuple[Path, str, Scratch | None]:
    """The folder, and the name to record, which is never a path on this machine."""
    path = Path(name)
    if (path / "config.json").is_file():
        return path.resolve(), path.resolve().name, None
    is_checkpoint = path.suffix.lower() in CHECKPOINT_SUFFIXES or path.is_file()
    if is_checkpoint or name.lower().startswith("video-swin"):
        from sportlens.networks.with_torch.swin_weights import parse_name, swin_folder
        from sportlens.networks.with_torch.video_swin import SIZES, architecture

        if pretrained or is_checkpoint:
            return swin_folder(name), path.name, None
        config = architecture(*SIZES[parse_name(name)[0]])
    elif "/" in name or pretrained:
        name = name if "/" in name else _timm_repository(name)
        return fetch(name), name, None
    else:  # timm has the architecture, so there is nothing to download
        described = _timm_config(name).to_dict(remove_source=True, remove_null=True)
        config = {"architecture": name.split(".")[0], "pretrained_cfg": described}
    temporary = Scratch()
    (temporary.path / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return temporary.path, name, temporary


def weights_digest(folder: Path) -> str:
    files = sorted(folder.resolve().glob(WEIGHTS))
    key = digest("weights", *(f"{path}:{file_state(path)}" for path in files))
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
