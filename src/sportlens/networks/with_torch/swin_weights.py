"""Video Swin's weights, from any of their publishers' layouts to torchvision's."""

import json
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from sportlens.core.cache import Files, private_entry
from sportlens.core.errors import ModelError, first_line
from sportlens.core.messages import log
from sportlens.core.storage import Scratch
from sportlens.media.digests import file_digest
from sportlens.networks.hub import fetch
from sportlens.networks.with_torch.video_swin import PATCH, SIZES, WINDOW, architecture, build

OFFICIAL = "https://github.com/SwinTransformer/storage/releases/download/v1.0.4"
TORCHVISION = "https://download.pytorch.org/models"
# The first source of each size is its default.
SOURCES = {
    "b": {
        "kinetics600": f"{OFFICIAL}/swin_base_patch244_window877_kinetics600_22k.pth",
        "kinetics400": f"{TORCHVISION}/swin3d_b_22k-7c6ae6fa.pth",
        "imagenet": "timm/swin_base_patch4_window7_224.ms_in22k_ft_in1k",
    },
    "s": {
        "kinetics400": f"{TORCHVISION}/swin3d_s-da41c237.pth",
        "imagenet": "timm/swin_small_patch4_window7_224.ms_in1k",
    },
    "t": {
        "kinetics400": f"{TORCHVISION}/swin3d_t-7615ae03.pth",
        "imagenet": "timm/swin_tiny_patch4_window7_224.ms_in1k",
    },
}
LICENCES = {"kinetics600": "apache-2.0", "kinetics400": "bsd-3-clause", "imagenet": "mit"}
_UNUSED = re.compile(r"^(cls_)?head\.|relative_position_index|attn_mask")

Tensors = dict[str, Tensor]


def swin_folder(name: str) -> Path:
    """Return a backbone folder for `video-swin-SIZE[:SOURCE]` or for a checkpoint file."""
    is_file = Path(name).is_file()
    size, source = ("", "") if is_file else parse_name(name)
    key = file_digest(Path(name))[:24] if is_file else f"video-swin-{size}-{source}"

    def converted() -> Files:
        tensors = convert(read_tensors(Path(name)) if is_file else _download(size, source), name)
        return {
            "config.json": json.dumps(_checked_architecture(tensors, name)).encode(),
            "model.safetensors": save(tensors),
            "README.md": f"---\nlicense: {LICENCES[source]}\n---\n".encode() if source else b"",
        }

    return private_entry(f"backbones/{key}", converted)


def parse_name(name: str) -> tuple[str, str]:
    size, _, source = name.lower().removeprefix("video-swin-").partition(":")
    if size not in SOURCES or (source and source not in SOURCES[size]):
        known = ", ".join(f"video-swin-{size}:{s}" for size in SOURCES for s in SOURCES[size])
        raise ModelError(f"{name}: not a checkpoint file, nor one of {known}")
    return size, source or next(iter(SOURCES[size]))


def _download(size: str, source: str) -> Tensors:
    address = SOURCES[size][source]
    if source == "imagenet":
        return read_tensors(fetch(address) / "model.safetensors")
    log.info("Downloading %s (once)", address)
    stated_hash = re.search(r"-([0-9a-f]{8})\.pth$", address)
    with Scratch() as folder:
        path = folder / address.rpartition("/")[2]
        try:
            torch.hub.download_url_to_file(
                address, str(path), stated_hash and stated_hash[1], False
            )
        except (OSError, RuntimeError) as error:
            raise ModelError(
                f"{address}: the download failed ({first_line(error)}). Fetch the file elsewhere "
                f"and pass `--backbone FILE`, or start from image weights with "
                f"`--backbone video-swin-{size}:imagenet`."
            ) from error
        return read_tensors(path)


class _Inert:
    """Stands in for whatever else a training framework put in the file, such as its logs."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_tensors(path: Path) -> Tensors:
    """Only tensors and plain values are built. No code that the file names is imported or run."""
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else []
        with torch.serialization.safe_globals([(type("_", (_Inert,), {}), n) for n in named]):
            content: Any = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(f"{path}: not a checkpoint that loads without running code") from error
    except (OSError, RuntimeError, ValueError, EOFError, LookupError, SafetensorError) as error:
        raise ModelError(
            f"{path}: not a checkpoint that can be read: {first_line(error)}"
        ) from error
    for wrapper in ("state_dict", "model"):
        content = content.get(wrapper, content) if isinstance(content, Mapping) else {}
    items = content.items() if isinstance(content, Mapping) else ()
    return {str(key): value for key, value in items if isinstance(value, Tensor)}


def convert(tensors: Tensors, name: str) -> Tensors:
    """Convert the official, MMAction2, torchvision or 2D layout (official or timm)."""
    tensors = {re.sub(r"^(module\.)?(backbone\.)?", "", k): t for k, t in tensors.items()}
    kernel = tensors.get("patch_embed.proj.weight")
    if kernel is None or kernel.ndim not in (4, 5):
        raise ModelError(f"{name}: it does not hold the weights of a Swin or a Video Swin")
    late = "layers.0.downsample.norm.weight" not in tensors  # timm keeps it in the next stage
    renamed = {}
    for key, tensor in tensors.items():
        if _UNUSED.search(key):
            continue
        key = re.sub(r"^layers\.(\d)\.blocks", lambda m: f"features.{2 * int(m[1])}", key)
        key = re.sub(
            r"^layers\.(\d)\.downsample", lambda m: f"features.{2 * (int(m[1]) - late) + 1}", key
        )
        key = re.sub(r"^norm3\.", "norm.", key).replace(".fc1.", ".0.").replace(".fc2.", ".3.")
        renamed[key] = (_inflated(key, tensor) if kernel.ndim == 4 else tensor).float().contiguous()
    return renamed


def _inflated(key: str, tensor: Tensor) -> Tensor:
    """So that a clip of one repeated picture gets the 2D network's features for that picture."""
    if key == "patch_embed.proj.weight":
        return tensor[:, :, None].repeat(1, 1, PATCH[0], 1, 1) / PATCH[0]
    if not key.endswith("relative_position_bias_table"):
        return tensor
    side, wanted = round(len(tensor) ** 0.5), 2 * WINDOW[1] - 1
    table = tensor.T.reshape(1, -1, side, side).float()
    if side != wanted:
        table = torch.nn.functional.interpolate(table, (wanted, wanted), mode="bicubic")
    return table.reshape(-1, wanted**2).T.repeat(2 * WINDOW[0] - 1, 1)


def _checked_architecture(tensors: Tensors, name: str) -> dict[str, Any]:
    """The shape that the tensors have. Every weight must be there: none is left random."""
    blocks = {tuple(key.split(".")[1:3]) for key in tensors if ".attn.qkv.weight" in key}
    depths = [sum(stage == str(2 * index) for stage, _ in blocks) for index in range(4)]
    table = tensors.get("features.0.0.attn.relative_position_bias_table", torch.zeros(0))
    frames = max((len(table) // (2 * WINDOW[1] - 1) ** 2 + 1) // 2, 1)
    width = len(tensors["patch_embed.proj.weight"])
    config = architecture(width, depths if all(depths) else SIZES["t"][1], frames)
    with torch.device("meta"):
        wanted = {k: t for k, t in build(config).state_dict().items() if not _UNUSED.search(k)}
    for key in sorted(wanted.keys() | tensors.keys()):
        if key not in tensors:
            raise ModelError(f"{name}: its weights lack {key}")
        if key not in wanted or wanted[key].shape != tensors[key].shape:
            raise ModelError(f"{name}: {key} does not fit a Video Swin with 7 x 7 windows")
    return config
