"""The model folder. docs/formats.md describes it; released versions must open for ever."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import Field, PositiveFloat, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from sportlens.core.errors import ModelError, OutputError
from sportlens.core.names import SYSTEM_NAME
from sportlens.core.options import PathLike
from sportlens.core.settings import Settings, first_problem
from sportlens.core.storage import atomic_folder, check_writable, file_state, is_empty
from sportlens.core.storage.scratch import PREFIX
from sportlens.model.head import Head, head_from, head_tensors
from sportlens.networks.backbone import GRAPH_FILE, SCENE_FOLDER, Backbone, BackboneInfo
from sportlens.networks.hub import NAME, fetch_model
from sportlens.networks.pose import POSE_FILE

S = TypeVar("S", bound=Settings)

FORMAT = "sportlens-model"
FORMAT_VERSION = 3  # A classifier is written as version 2, unless its unknown test has leans.
SPOTTER_FILE = "spotter.safetensors"
FILES = frozenset(
    {"model.json", "head.safetensors", "backbone"}
    | {"backbone/config.json", "backbone/model.safetensors"}
)
SCENE_FILES = {name.replace("backbone", f"backbone/{SCENE_FOLDER}") for name in FILES}
ALL_FILES = FILES | SCENE_FILES | {f"backbone/{GRAPH_FILE}", f"backbone/{POSE_FILE}", SPOTTER_FILE}


class Description(Settings):
    """The content of model.json."""

    format: Literal["sportlens-model"] = "sportlens-model"
    format_version: Literal[1, 2, 3] = 2
    classes: list[str] = Field(min_length=1)
    training_counts: list[int]
    backbone: BackboneInfo
    clip_seconds: tuple[PositiveFloat, PositiveFloat] | None = None
    """How long the training clips were: typically, and at the most. It sets a timeline's window."""
    recipe: dict[str, Any] = Field(default_factory=dict)
    """How it was trained, and what was chosen. A record: predicting reads none of it."""
    calibration: dict[str, Any] = Field(default_factory=dict)
    """A record too: the temperature and the thresholds are folded into the head."""


@dataclass(frozen=True)
class ModelParts:
    description: Description
    backbone: Backbone
    head: Head
    trained_on: frozenset[int] = frozenset()
    """The `fingerprint` of each file used in training, which `evaluate` leaves out."""

    @property
    def size_bytes(self) -> int:
        """The size of the weights."""
        backbones = filter(None, (self.backbone, self.backbone.scene))
        return sum(t.nbytes for b in backbones for _, t in b.tensors()) + self.head.weight.nbytes


def fingerprint(file_digest: str) -> int:
    return int(file_digest[:15], 16)


def check_output(folder: Path, *, overwrite: bool) -> dict[str, str | None]:
    """Accept only an empty folder or, with `overwrite`, a model with nothing else in it.

    Return the state of each of that model's files, for `write_model`.
    """
    check_writable(folder)
    if not folder.exists() or (folder.is_dir() and is_empty(folder)):
        return {}
    if not _is_model(folder):
        raise OutputError(f"{folder}: it exists and is not a sportlens model. Choose another name.")
    if not overwrite:
        raise OutputError(f"{folder}: a model is there. Pass --overwrite, or choose another name.")
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    if extra := [name for name in names if name not in ALL_FILES and not _is_litter(name)]:
        raise OutputError(
            f"{folder}: {folder / extra[0]} is not part of the model. Move that out first."
        )
    # model.json goes first, so that a folder with parts of two models never opens.
    own = (
        name
        for name in sorted(ALL_FILES, key=lambda name: name != "model.json")
        if (folder / name).is_file()
    )
    return {name: file_state(folder / name) for name in own}


def _is_litter(name: str) -> bool:
    parts = name.lower().split("/")
    return any(
        p.startswith((PREFIX, ".ds_store", "._")) if p[0] == "." else SYSTEM_NAME.fullmatch(p)
        for p in parts
    )


def _is_model(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / "model.json").read_bytes())["format"] == FORMAT)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def write_model(parts: ModelParts, folder: Path, replaces: Mapping[str, str | None]) -> None:
    """Save a classifier. `replaces` is what `check_output` returned, perhaps before training.

    Files that the user has saved in the folder since then stay, beside the model.
    """
    tensors = head_tensors(parts.head)
    trained_on = np.array(sorted(parts.trained_on), np.int64)
    with atomic_folder(folder, replaces) as draft:
        parts.backbone.copy_to(draft / "backbone")
        (draft / "head.safetensors").write_bytes(save({**tensors, "trained_on": trained_on}))
        newer = {"format_version": FORMAT_VERSION} if "gate_leans" in tensors else {}
        text = json.dumps(parts.description.model_dump() | newer, indent=2)
        (draft / "model.json").write_text(text + "\n", encoding="utf-8")


def find_model(name: PathLike) -> Path:
    """Return a model's folder, and fetch it if it is named as `OWNER/NAME[@REVISION]`.

    A name whose first part exists here is a path, so that a mistyped one is not sent to the Hub.
    """
    found = NAME.fullmatch(name) if isinstance(name, str) else None
    if not found or os.path.lexists(found[0].partition("/")[0]):
        return Path(name)
    return fetch_model(found[0], sorted(ALL_FILES))


def holds_spotter(folder: Path) -> bool:
    try:
        fields = json.loads((folder / "model.json").read_bytes())
        return bool(fields.get("kind") == "moments" or fields["backbone"]["library"] == "spotter")
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False  # `read_model` names the cause.


def read_model(folder: Path) -> ModelParts:
    if not folder.is_dir():
        raise ModelError(f"{folder}: no such model folder")
    check_whole(folder, FILES)
    description = read_description(folder / "model.json", Description)
    path = folder / "head.safetensors"
    try:
        tensors = load(path.read_bytes())
        trained_on = frozenset(tensors.pop("trained_on").tolist())
        head = head_from(tensors)
    except (OSError, SafetensorError, KeyError, TypeError) as error:
        raise ModelError(f"{path}: damaged: {error}") from error
    if not len(description.classes) == len(description.training_counts) == head.class_count:
        raise ModelError(f"{folder}: model.json and the head differ in their number of classes")
    if description.backbone.scene:
        check_whole(folder, SCENE_FILES)
    if description.backbone.pose:
        check_whole(folder, [f"backbone/{POSE_FILE}"])
    backbone = read_backbone(folder.resolve() / "backbone", description.backbone)
    return ModelParts(description, backbone, head, trained_on)


def read_backbone(folder: Path, info: BackboneInfo) -> Backbone:
    """Open what `Backbone.copy_to` wrote."""
    scene = Backbone(folder / SCENE_FOLDER, info.scene) if info.scene else None
    pose = folder / POSE_FILE if info.pose else None
    return Backbone(folder, info, scene=scene, pose=pose, has_graph=(folder / GRAPH_FILE).exists())


def check_whole(folder: Path, names: Iterable[str]) -> None:
    if missing := [name for name in sorted(names, reverse=True) if not (folder / name).exists()]:
        raise ModelError(f"{folder}: not a whole sportlens model: it has no {missing[0]}")


def read_description(path: Path, kind: type[S]) -> S:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise ModelError(f"{path}: written by a newer sportlens. Upgrade to open it.")
        return kind.model_validate(fields)
    except ValidationError as error:
        raise ModelError(f"{path}: {first_problem(error)}") from error
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ModelError(f"{path}: not a sportlens model description: {error}") from error
