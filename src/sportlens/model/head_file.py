"""A head as the tensors of `head.safetensors`. docs/formats.md lists them."""

from typing import Any

import numpy as np

from sportlens.model.gate import Gate
from sportlens.model.head import Head

GATE = "gate_"
FLAGS = ("unit_length", "rivals_share")
GATE_NUMBERS = ("order", "slope", "least")


def head_tensors(head: Head) -> dict[str, Any]:
    of_gate = {GATE + name: value for name, value in vars(head.gate).items()} if head.gate else {}
    return {
        name: np.ascontiguousarray(value, np.int64 if name == "owners" else np.float32)
        for name, value in (vars(head) | of_gate).items()
        if value is not None and name != "gate"
    }


def head_from(tensors: dict[str, Any]) -> Head:
    """A missing or unknown tensor raises `TypeError`."""
    fields = {name: value for name, value in tensors.items() if not name.startswith(GATE)}
    fields |= {name: bool(fields[name].item()) for name in FLAGS if name in fields}
    if gate := {n.removeprefix(GATE): value for n, value in tensors.items() if n.startswith(GATE)}:
        numbers = {name: gate[name].item() for name in GATE_NUMBERS if name in gate}
        fields["gate"] = Gate(**gate | numbers)
    return Head(**fields)
