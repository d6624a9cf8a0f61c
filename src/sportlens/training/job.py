"""What any recipe is given, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sportlens.core.arrays import Floats
from sportlens.core.errors import UsageError
from sportlens.core.options import Runtime
from sportlens.data.dataset import Dataset, DataSource
from sportlens.evaluation.history import StageHistory
from sportlens.evaluation.metrics import Answers
from sportlens.model.head import Head
from sportlens.networks.backbone import Backbone, needs_torch
from sportlens.networks.torch_extra import require_torch
from sportlens.training.calibration import Calibration
from sportlens.training.recipe import Recipe

MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    bridges: Sequence[DataSource]
    seed: int
    runtime: Runtime
    notes: list[str] = field(default_factory=list)
    extend: bool = False
    """Whether the model also keeps the built-in sports."""
    forecast: Callable[[float], None] = lambda _: None
    """After the first epoch, it is told the seconds that the run takes if no step stops early."""

    def __post_init__(self) -> None:
        name = self.recipe.name
        if self.extend and (self.recipe.stages or self.recipe.onnx):
            raise UsageError(f"--extend keeps the backbone as it is, so it takes no {name} recipe")
        if self.recipe.stages:
            require_torch(f"The {name} recipe")
        elif self.recipe.backbone and needs_torch(self.recipe.backbone):
            require_torch(f"The backbone {self.recipe.backbone}")
        if not 0 <= self.seed <= MAX_SEED:
            raise UsageError(f"--seed must be from 0 to {MAX_SEED}")
        if self.recipe.needs_bridge and not self.bridges:
            raise UsageError(f"the {name} recipe needs --bridge DATA")
        if self.bridges and not self.recipe.takes_bridge:
            raise UsageError(
                f"the {name} recipe takes no --bridge; two-stage, distill and video-swin do"
            )


@dataclass(frozen=True)
class Checked:
    """A trained model's answers for some of the data that it was given."""

    basis: str
    data: Dataset
    answers: Answers
    features: Floats


@dataclass(frozen=True)
class Trained:
    backbone: Backbone
    head: Head
    calibration: Calibration
    checked: Checked
    counts: list[int]
    """How many of each class's images it was fitted on."""
    choices: dict[str, Any] = field(default_factory=dict)
    history: list[StageHistory] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)
    """The digests of the files that it was fitted or tuned on."""
    tidy: Callable[[], None] = lambda: None
    """Drops what was kept only for resuming."""
