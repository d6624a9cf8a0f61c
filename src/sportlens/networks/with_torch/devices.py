"""Finds a device on which torch works."""

import warnings
from contextlib import suppress

import torch

from sportlens.core.errors import UsageError


def pick_device(name: str) -> torch.device:
    """Give the named device. `auto` is the first of CUDA, MPS and the CPU that works."""
    for candidate in ("cuda", "mps", "cpu") if name == "auto" else (name,):
        # A card that is too old for this build of torch is listed, and fails only on a kernel.
        failures = (RuntimeError, AssertionError, ImportError)
        with suppress(*failures), warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, device=candidate)
            if (ones @ ones).sum().item() == 8:
                return ones.device
    raise UsageError(f"the device {name!r} is not available here; try auto or cpu")
