"""Keeps a stage's state after its last whole epoch, as one safetensors file in the cache."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from safetensors.torch import load, save
from torch import Tensor

from sportlens.core.cache import cache_folder, find_entry, remove_entry, store_entry
from sportlens.evaluation.history import Epoch
from sportlens.training.finetune.processes import World

FILE = "state.safetensors"

Tensors = dict[str, Tensor]


class Position(BaseModel):
    step: int = 0
    """This is the step under way, or one past the last when the stage is finished."""
    epochs: list[Epoch] = []
    accuracy_to_hold: float = 0
    """This is the highest validation accuracy that a step has started from."""
    scaler: dict[str, int | float] = {}
    """This is the state of the gradient scaler, which float16 needs."""


@dataclass
class State:
    position: Position = field(default_factory=Position)
    weights: Tensors = field(default_factory=dict)
    best: Tensors = field(default_factory=dict)
    """These are the weights to keep if the step ended now, or empty if those are the latest."""
    optimizer: Tensors = field(default_factory=dict)


class Checkpoint:
    """A stage's saved state. `key` digests all that it depends on, so the same command finds it."""

    def __init__(self, key: str, world: World) -> None:
        self._name = f"stages/{key[:24]}"
        self.path: Path = cache_folder() / self._name / FILE
        self._world = world

    def read(self) -> State:
        state = State()
        if content := self._world.from_first(self._content):
            tensors = load(content)
            state.position = Position.model_validate_json(bytes(tensors.pop("at").numpy()))
            for name, tensor in tensors.items():
                part, _, key = name.partition("/")
                getattr(state, part)[key] = tensor
        return state

    def _content(self) -> bytes:
        """Return the file's bytes, or none if it is missing or damaged."""
        with suppress(OSError):
            if folder := find_entry(self._name):
                return (folder / FILE).read_bytes()
        return b""

    def write(self, state: State) -> None:
        if not self._world.is_first:
            return
        position = np.frombuffer(state.position.model_dump_json().encode(), np.uint8)
        tensors = {"at": torch.tensor(position)}
        for part in ("weights", "best", "optimizer"):
            tensors |= {f"{part}/{key}": t for key, t in getattr(state, part).items()}
        store_entry(self._name, {FILE: save(tensors)})

    def remove(self) -> None:
        if self._world.is_first:
            remove_entry(self.path.parent)
