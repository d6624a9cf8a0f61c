"""A spotter's model folder. docs/formats.md describes it; released versions must open for ever."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from sportlens.athletes.record import Record
from sportlens.core.errors import ModelError
from sportlens.core.options import Runtime
from sportlens.core.parallel import batched
from sportlens.core.settings import first_problem
from sportlens.core.storage import atomic_folder
from sportlens.media.clips import Source, open_clip
from sportlens.model.encoders import make_encoder
from sportlens.model.folder import (
    SPOTTER_FILE,
    ModelParts,
    check_whole,
    read_description,
    read_model,
    write_model,
)
from sportlens.model.head import unknown_test_from
from sportlens.networks.pose import POSE_FILE, find_pose_weights
from sportlens.spotting.describing import LABEL, Heads, Spotted
from sportlens.spotting.network import Weights
from sportlens.spotting.settings import SpotterDescription, SpotterSettings
from sportlens.spotting.spotter import Findings, Spotter

SCENE_S = 10  # One look at the scene serves an athlete's moments for this long.


def spotter_files(model: Spotter, precision: type = np.float32) -> dict[str, bytes]:
    """Give the content of each file but the pose network's."""
    tensors: dict[str, Any] = {
        f"network {number}: {name}": np.ascontiguousarray(value, precision)
        for number, network in enumerate(model.networks)
        for name, value in network.items()
    }
    for name, stem in _head_names(model.settings).items():
        weight, bias = (np.ascontiguousarray(each, np.float32) for each in model.heads[name])
        tensors |= {f"{stem} weight": weight, f"{stem} bias": bias}
    weights = save(tensors | {"trained_on": np.array(sorted(model.trained_on), np.int64)})
    fields = model.description.model_dump() | {"digest": hashlib.sha256(weights).hexdigest()}
    return {SPOTTER_FILE: weights, "model.json": (json.dumps(fields, indent=2) + "\n").encode()}


def write_spotter(model: Spotter, folder: Path, replaces: Mapping[str, str | None]) -> None:
    pose = model.pose or find_pose_weights()
    with atomic_folder(folder, replaces) as draft:
        (draft / "backbone").mkdir()
        shutil.copyfile(pose, draft / "backbone" / POSE_FILE)
        for name, content in spotter_files(model).items():
            (draft / name).write_bytes(content)


def read_spotter(folder: Path, runtime: Runtime, *, has_pose: bool = True) -> Spotter:
    if (folder / "head.safetensors").exists() and not (folder / SPOTTER_FILE).exists():
        return SpotterOfVersion2(read_model(folder), runtime)
    description = read_description(folder / "model.json", SpotterDescription)
    pose, path = f"backbone/{POSE_FILE}", folder / SPOTTER_FILE
    check_whole(folder, [SPOTTER_FILE, *[pose] * has_pose])
    try:
        if hashlib.sha256(content := path.read_bytes()).hexdigest() != description.digest:
            raise ValueError("it is not the file that model.json describes")
        tensors = load(content)
        heads = _heads(tensors, _head_names(description.settings))
        trained_on = frozenset(tensors["trained_on"].tolist())
    except (OSError, ValueError, SafetensorError, KeyError) as error:
        raise ModelError(f"{path}: damaged: {error}") from error
    own_pose = folder.resolve() / pose if has_pose else None
    return Spotter(description, _networks(tensors), heads, trained_on, own_pose, runtime.ray)


def _head_names(settings: SpotterSettings) -> dict[str, str]:
    return {LABEL: "label"} | {name: f"tag {number}" for number, name in enumerate(settings.tags)}


def _heads(tensors: Mapping[str, Any], names: Mapping[str, str]) -> Heads:
    return {name: (tensors[f"{s} weight"], tensors[f"{s} bias"]) for name, s in names.items()}


def _networks(tensors: Mapping[str, Any]) -> list[Weights]:
    networks: dict[str, Weights] = {}
    for name, tensor in sorted(tensors.items()):
        if name.startswith("network"):
            network, _, layer = name.partition(": ")
            networks.setdefault(network, {})[layer] = tensor.astype(np.float32)
    return list(networks.values())


class SpotterOfVersion2(Spotter):
    """Version 2 stored a spotter as a backbone and a head.

    Its networks never learnt what other television looks like. So a moment counts only in a scene
    like those of its training, which SigLIP judges.
    """

    def __init__(self, parts: ModelParts, runtime: Runtime) -> None:
        backbone, tensors = parts.backbone, parts.backbone.checked_tensors()
        try:
            versions = {"record_version": 1, "features_version": 1}
            settings = SpotterSettings.model_validate(backbone.config | versions)
        except ValidationError as error:
            raise ModelError(f"{backbone.folder}: {first_problem(error)}") from error
        about = parts.description.model_dump(include={"classes", "training_counts", "recipe"})
        # The head's last feature said whether there was a moment.
        label = {"label weight": parts.head.weight[:, :-1], "label bias": parts.head.bias}
        heads = _heads(tensors | label, _head_names(settings))
        description = SpotterDescription(**about, settings=settings)
        super().__init__(
            description, _networks(tensors), heads, parts.trained_on, backbone.pose, runtime.ray
        )
        self._parts, self._unknown_test = parts, unknown_test_from(tensors)
        self._scenes = backbone.scene and make_encoder(backbone.scene, replace(runtime, ray=None))

    def write(self, folder: Path, replaces: Mapping[str, str | None]) -> None:
        write_model(self._parts, folder, replaces)

    def spot(
        self, parts: Iterable[Record], video: Source, start_s: float = 0, end_s: float = np.inf
    ) -> Findings:
        findings, scenes, unknown_test = (
            super().spot(parts, video, start_s, end_s),
            self._scenes,
            self._unknown_test,
        )
        if not (scenes and unknown_test and findings.moments):
            return findings
        looks: dict[Spotted, Spotted] = {}  # for each moment, the one whose scene stands for it
        look = findings.moments[0]
        for before, each in zip([look, *findings.moments], findings.moments, strict=False):
            is_near = each.time_s - look.time_s < SCENE_S and each.time_s - before.time_s < 3
            looks[each] = look = look if is_near else each
        distinct = list(dict.fromkeys(looks.values()))
        with open_clip(video, 1280) as clip:
            frames = (scenes.prepare(clip.frame_at(each.time_s).image) for each in distinct)
            features = np.concatenate(
                [scenes.encode(some, lambda _: True) for some in batched(frames)]
            )
        passes = dict(
            zip(distinct, unknown_test.passes(unknown_test.evidence(features)), strict=True)
        )
        kept = [each for each in findings.moments if passes[looks[each]]]
        return replace(findings, moments=kept, nearest=findings.moments[0], is_other_scene=not kept)
