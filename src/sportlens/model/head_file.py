"""A head as the tensors of `head.safetensors`. docs/formats.md lists them."""

from typing import Any

import numpy as np

from sportlens.model.gate import Gate
from sportlens.model.head import Head

GATE = "gate_"
FLAGS = ("unit_length", "rivals_share")
GATE_NUMBERS = ("order", "slope", "least")


def head_tensors(head: Head) -> dict[str, Any]:
    own = {
        name: np.ascontiguousarray(value, np.int64 if name == "owners" else np.float32)
        for name, value in vars(head).items()
        if value is not None and name != "gate"
    }
    return own | (gate_tensors(head.gate) if head.gate else {})


def gate_tensors(gate: Gate) -> dict[str, Any]:
    return {
        GATE + name: np.ascontiguousarray(value, np.float32)
        for name, value in vars(gate).items()
        if value is not None
    }


def head_from(tensors: dict[str, Any]) -> Head:
    """A missing or unknown tensor raises `TypeError`."""
    fields = {name: value for name, value in tensors.items() if not name.startswith(GATE)}
    fields |= {name: bool(fields[name].item()) for name in FLAGS if name in fields}
    return Head(**fields, gate=gate_from(tensors))


def gate_from(tensors: dict[str, Any]) -> Gate | None:
    fields = {n.removeprefix(GATE): value for n, value in tensors.items() if n.startswith(GATE)}
    fields |= {name: fields[name].item() for name in GATE_NUMBERS if name in fields}
    return Gate(**fields) if fields else None
