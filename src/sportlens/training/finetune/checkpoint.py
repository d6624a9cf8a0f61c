"""Keeps a stage's state after a whole epoch, as one safetensors file in the cache."""

import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from safetensors.torch import load, save

from sportlens.core.cache import cache_folder, find_entry, remove_entry, store_entry
from sportlens.core.errors import first_line
from sportlens.core.messages import log
from sportlens.evaluation.history import Epoch
from sportlens.training.finetune.processes import World
from sportlens.training.finetune.transfers import Tensors

FILE = "state.safetensors"
# After a write, the next waits this many times as long as it took. So writing takes a twentieth of
# the time at most, and a small network is saved more often than a large one.
REST_FACTOR = 20
LONGEST_REST_S = 60.0


class Position(BaseModel):
    step: int = 0
    """This is the step under way, or one past the last when the stage is finished."""
    epochs: list[Epoch] = []
    accuracy_to_hold: float = 0
    """This is the highest validation accuracy that a step has started from."""
    scaler: dict[str, int | float] = {}
    """This is the state of the gradient scaler, which float16 needs."""
    split_batch_norm: bool = False
    """Whether batch norm learnt from parts of batches for lack of memory, which gets a note."""


@dataclass
class State:
    position: Position = field(default_factory=Position)
    weights: Tensors = field(default_factory=dict)
    best: Tensors = field(default_factory=dict)
    """These are the weights to keep if the step ended now, or empty if those are the latest."""
    optimizer: Tensors = field(default_factory=dict)


class Checkpoint:
    """A stage's saved state. `key` digests all that it depends on, so the same command finds it.

    Write inside a `with` block. However the block ends, the latest state is stored before it does.
    """

    def __init__(self, key: str, world: World) -> None:
        self._name = f"stages/{key[:24]}"
        self.path: Path = cache_folder() / self._name / FILE
        self._world = world
        self._writer = ThreadPoolExecutor(1)
        self._writes: deque[Future[None]] = deque()
        self._unwritten: deque[State] = deque(maxlen=1)  # A later state replaces one that waits.
        self._closing = threading.Event()
        self._due = 0.0

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._closing.set()
        try:
            while self._writes:
                self._writes.popleft().result()
        except Exception as failure:
            if error is None:
                raise
            log.warning("The last epochs were not saved: %s", first_line(failure))
        finally:
            self._writer.shutdown()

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
        """Have `state` stored in the background when the next write is due.

        Its tensors must never change afterwards. This raises the error of an earlier write.
        """
        if not self._world.is_first:
            return
        self._unwritten.append(replace(state, position=state.position.model_copy(deep=True)))
        self._writes.append(self._writer.submit(self._store_when_due))
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()

    def _store_when_due(self) -> None:
        if self._unwritten:
            self._closing.wait(max(self._due - time.monotonic(), 0))
            start = time.monotonic()
            self._store(self._unwritten.pop())
            end = time.monotonic()
            self._due = end + min(REST_FACTOR * (end - start), LONGEST_REST_S)

    def _store(self, state: State) -> None:
        position = np.frombuffer(state.position.model_dump_json().encode(), np.uint8)
        tensors = {"at": torch.tensor(position)}
        for part in ("weights", "best", "optimizer"):
            tensors |= {f"{part}/{key}": t for key, t in getattr(state, part).items()}
        store_entry(self._name, {FILE: save(tensors)})

    def remove(self) -> None:
        if self._world.is_first:
            remove_entry(self.path.parent)
