"""Option values shared by the library and the command. Imports nothing heavy."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar, get_args

from sportlens.core.errors import UsageError

DEFAULT_BACKBONE = "google/siglip2-base-patch16-224"
DEFAULT_CLIP_BACKBONE = "facebook/dinov2-small"
DEFAULT_STEP_S = 4.0
DEFAULT_TOLERANCE_S = 0.2
EDITOR_FORMATS = ("otio", "edl", "fcpxml")
DEFAULT_LIMIT = 20
DEFAULT_PORT = 8000
DEFAULT_STORE = "sportlens-store"

T = TypeVar("T")
PathLike = str | os.PathLike[str]

AreaSource = str | Sequence[Sequence[float]] | None
"""Corners in pixels: as pairs, or as a text such as `"100,700 1180,700 900,200 380,200"`."""

Balance = Literal[
    "none",
    "weight",
    "log-weight",
    "oversample",
    "undersample",
    "imbalance-fit",
    "logit-adjust",
    "balanced-loss",
]
Split = Literal["train", "val", "test"]
TimeUnit = Literal["seconds", "frames"]
SeveralLabels = Literal["first", "skip"]
Precision = Literal["auto", "fp32"]
"""`auto` takes the fast path where it has been shown to agree with `fp32`."""


@dataclass(frozen=True)
class Runtime:
    """Where and how a backbone runs."""

    device: str = "auto"
    precision: Precision = "auto"
    ray: str | None = None
    """The address of a cluster."""

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, Precision)


def several(values: PathLike | Sequence[T]) -> list[T | str]:
    """One name or path may stand for a list of one."""
    return [os.fspath(values)] if isinstance(values, str | os.PathLike) else list(values)


def check_choice(option: str, value: str, choices: object) -> None:
    """Refuse a value that is not in the `Literal` type `choices`."""
    if value not in get_args(choices):
        raise UsageError(f"{option} must be one of {', '.join(get_args(choices))}, not {value!r}")
