"""A stage's state after its last whole epoch: one safetensors file in the cache."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from sportlens.cache import cache_folder
from sportlens.errors import TrainingError
from sportlens.evaluation.history import Epoch
from sportlens.storage import atomic, remove_drafts
from sportlens.training.world import World

Tensors = dict[str, Tensor]


class Position(BaseModel):
    step: int = 0
    """The step under way; one past the last when the stage is finished."""
    epochs: list[Epoch] = []


@dataclass
class State:
    position: Position = field(default_factory=Position)
    weights: Tensors = field(default_factory=dict)
    best: Tensors = field(default_factory=dict)
    """The weights of this step's best epoch. Empty when that is the latest one."""
    optimizer: Tensors = field(default_factory=dict)


class Checkpoint:
    """`key` names everything that a stage's result depends on, so the same command finds it."""

    def __init__(self, key: str, world: World) -> None:
        self.path: Path = cache_folder() / "stages" / key[:24] / "state.safetensors"
        self._world = world

    def read(self) -> State:
        state = State()
        if content := self._world.from_first(self._content):
            try:
                tensors = load(content)
                state.position = Position.model_validate_json(bytes(tensors.pop("at").numpy()))
            except (SafetensorError, KeyError, ValueError) as error:
                message = f"{self.path}: the checkpoint is damaged. Delete it to start again."
                raise TrainingError(message) from error
            for name, tensor in tensors.items():
                part, _, key = name.partition("/")
                getattr(state, part)[key] = tensor
        return state

    def _content(self) -> bytes:
        remove_drafts(self.path.parent)
        return self.path.read_bytes() if self.path.exists() else b""

    def write(self, state: State) -> None:
        if not self._world.is_first:
            return
        position = np.frombuffer(state.position.model_dump_json().encode(), np.uint8)
        tensors = {"at": torch.tensor(position)}
        for part in ("weights", "best", "optimizer"):
            tensors |= {f"{part}/{key}": t for key, t in getattr(state, part).items()}
        with atomic(self.path) as draft:
            draft.write_bytes(save(tensors))

    def remove(self) -> None:
        if self._world.is_first:
            shutil.rmtree(self.path.parent, ignore_errors=True)
