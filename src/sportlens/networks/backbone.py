"""A backbone as files: a folder in timm's or transformers' layout, and how to feed it.

Nothing here needs torch, so that the fast path starts without it.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image
from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from sportlens.core.arrays import Floats, Ints
from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.core.errors import ModelError
from sportlens.core.options import DEFAULT_BACKBONE, DEFAULT_CLIP_BACKBONE
from sportlens.core.settings import Settings
from sportlens.core.storage import Scratch, file_state
from sportlens.media.digests import file_digest
from sportlens.networks.hub import WEIGHTS, fetch, licence_of
from sportlens.networks.pose import POSE_FILE, find_pose_weights
from sportlens.networks.preprocessing import Preprocessing
from sportlens.networks.torch_extra import require_torch

GRAPH_FILE = "model.onnx"
SCENE_FOLDER = "scene"
TEXT_TOWER_TYPES = ("siglip", "clip")
TOKENIZER_FILES = ("tokenizer.model", "tokenizer.json", "vocab.json", "spiece.model")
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


# The default weights, for which we have graphs of our own.
SIGLIP_DIGEST = "80e00de525bd3e1b068f87f836b747449d3e61ec211065c5441feb4a89226c9c"
SIGLIP_TEXT_DIGEST = "86a9dcb8569a5c8f03900e4c5d316f1b7392aad41dbf47f8735e33ee649546b1"
DINOV2_DIGEST = "3a697b872089933d345fd71087af86e85ff31886cf1e2654763dc1884ef2af27"
DINOV2_PATCH = 14
SIGLIP_PREPROCESSING = Preprocessing(
    width=224, height=224, resample="bilinear", mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)
)


class BackboneInfo(Settings):
    name: str
    library: Literal["timm", "transformers", "torchvision", "spotter"]
    licence: str
    digest: str = Field(pattern="^[0-9a-f]{64}$")
    """The SHA-256 of the image tower's tensors. It keys the caches, and picks the graph."""
    preprocessing: Preprocessing
    scene: "BackboneInfo | None" = None
    """A clip model's second backbone, which sees the whole frame while this one sees athletes."""
    pose: bool = False
    """Whether the model also has the pose network."""
    int8: bool = False
    """Whether DINOv2 runs in int8 on a CPU. A head that was not fitted so keeps to fp32."""

    @property
    def has_tower_graph(self) -> bool:
        """Whether one of our own graphs runs these weights at this size."""
        size = self.preprocessing
        if self.digest == SIGLIP_DIGEST:
            return (size.width, size.height, size.mean, size.std) == (224, 224, *[(0.5,) * 3] * 2)
        return self.digest == DINOV2_DIGEST and min(size.width, size.height) >= DINOV2_PATCH


@dataclass(frozen=True)
class Backbone:
    folder: Path
    info: BackboneInfo
    temporary: Scratch | None = None
    """Keeps `folder` in being, for weights that are not saved yet."""
    scene: "Backbone | None" = None
    pose: Path | None = None
    """The pose network's file."""
    has_graph: bool = False
    """Whether `GRAPH_FILE` is there, and was made for this preprocessing."""

    @property
    def config(self) -> dict[str, Any]:
        return _read_json(self.folder / "config.json")

    @property
    def has_text_tower(self) -> bool:
        return self.config.get("model_type") in TEXT_TOWER_TYPES and any(
            (self.folder / name).exists() for name in TOKENIZER_FILES
        )

    @cached_property
    def text_digest(self) -> str:
        """A name for the text tower, made from the files of the weights and of the tokenizer."""
        tokenizer = next(filter(Path.exists, (self.folder / name for name in TOKENIZER_FILES)))
        return digest(*map(_published_digest, [*sorted(self.folder.glob(WEIGHTS)), tokenizer]))

    @cached_property
    def logit_scale(self) -> float:
        """What a backbone with a text tower multiplies cosine similarities by."""
        return float(np.exp(self.tensor("logit_scale").item()))

    def with_preprocessing(self, **changes: Any) -> "Backbone":
        preprocessing = self.info.preprocessing.model_copy(update=changes)
        return replace(self, info=self.info.model_copy(update={"preprocessing": preprocessing}))

    def with_scene(self, scene: "Backbone") -> "Backbone":
        return replace(self, scene=scene, info=self.info.model_copy(update={"scene": scene.info}))

    def with_pose(self) -> "Backbone":
        info = self.info.model_copy(update={"pose": True})
        return replace(self, pose=find_pose_weights(), info=info)

    def tensors(self) -> Iterator[tuple[str, Any]]:
        """The image tower's tensors, as NumPy arrays."""
        return _image_tensors(self.folder)

    def checked_tensors(self) -> dict[str, Any]:
        """The same, for a graph. Cached graphs are shared by digest, so damage must not get in."""
        if weights_digest(self.folder) != self.info.digest:
            raise ModelError(f"{self.folder}: the weights are damaged")
        return dict(self.tensors())

    def tensor(self, name: str) -> Floats:
        """Read one tensor of either tower."""
        value: Floats = dict(_tensors(self.folder, name.__eq__))[name]
        return value

    def tensor_rows(self, name: str, rows: Ints) -> Floats:
        """Read only some rows of a large tensor in the default backbone's one file."""
        with safe_open(self.folder / "model.safetensors", "numpy") as file:
            table = file.get_slice(name)
            return np.concatenate([table[row : row + 1] for row in rows.tolist()])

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
        if self.pose:
            shutil.copyfile(self.pose, folder / POSE_FILE)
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
        licence=licence_of(folder) if pretrained else "none: trained from random weights",
        digest=weights_digest(folder),
        preprocessing=preprocessing,
    )
    return Backbone(folder, info, temporary)


def needs_torch(name: str) -> bool:
    """Tell by its name alone, before any download. A folder may hold a default backbone."""
    is_default = name.partition("@")[0].lower() in (DEFAULT_BACKBONE, DEFAULT_CLIP_BACKBONE)
    return not is_default and not Path(name).is_dir()


def _locate(name: str, pretrained: bool) -> tuple[Path, str, Scratch | None]:
    """Find the folder, and the name to record, which is never a path on this machine."""
    path = Path(name)
    if (path / "config.json").is_file():
        return path.resolve(), path.resolve().name, None
    is_checkpoint = path.suffix.lower() in CHECKPOINT_SUFFIXES or path.is_file()
    if needs_torch(name):
        require_torch(f"The backbone {name}")
    if "/" in name and not is_checkpoint:
        return fetch(name), name, None
    if is_checkpoint or name.lower().startswith("video-swin"):
        from sportlens.networks.with_torch.swin_weights import parse_name, swin_folder
        from sportlens.networks.with_torch.video_swin import SIZES, architecture

        if pretrained or is_checkpoint:
            return swin_folder(name), path.name, None
        config = architecture(*SIZES[parse_name(name)[0]])
    else:
        from sportlens.networks.with_torch.timm_names import timm_config, timm_repository

        if pretrained:
            return fetch(repository := timm_repository(name)), repository, None
        # timm has the architecture, so there is nothing to download.
        described = timm_config(name).to_dict(remove_source=True, remove_null=True)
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


def _published_digest(path: Path) -> str:
    """A file's SHA-256. Hugging Face's cache names large files by it, which spares reading them."""
    stored = path.resolve()
    is_named_so = stored.parent.name == "blobs" and len(stored.name) == 64
    return stored.name if is_named_so else file_digest(path)


def _image_tensors(folder: Path) -> Iterator[tuple[str, Any]]:
    return _tensors(folder, lambda name: not name.startswith(_TEXT_TENSORS))


def _tensors(folder: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Any]]:
    for path in sorted(folder.glob(WEIGHTS)):
        try:
            with safe_open(path, "numpy") as file:
                for name in filter(wanted, sorted(file.keys())):
                    if file.get_slice(name).get_dtype() == "BF16":
                        # This teaches NumPy the type. It takes up to 0.7 s to load.
                        import ml_dtypes  # noqa: F401
                    yield name, file.get_tensor(name)
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{path}: the weights are damaged: {error}") from error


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


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: cannot be read: {error}") from error
