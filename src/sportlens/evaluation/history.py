"""What happened in training, for the curves and the timings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Epoch:
    step: int
    images: int
    seconds: float
    training_loss: float
    validation_loss: float | None
    validation_accuracy: float | None
    top1: float | None = None
    """The plain validation accuracy, in a step that goes by it."""


@dataclass(frozen=True)
class StageHistory:
    name: str
    seconds: float
    """For a stage that was reused, the time that it first took."""
    epochs: list[Epoch] = field(default_factory=list)


def best_epoch(epochs: list[Epoch]) -> int:
    """By top-1 accuracy if the step goes by it, then by validation loss; with neither, the last."""
    if epochs[0].validation_loss is None:
        return len(epochs) - 1
    ranks = [(-(epoch.top1 or 0), epoch.validation_loss or 0) for epoch in epochs]
    return ranks.index(min(ranks))


def stage_order(timings: Iterable[Mapping[str, float]]) -> list[str]:
    """The stages that any of several runs had, with the target last."""
    names = dict.fromkeys(stage for run in timings for stage in run)
    return sorted(names, key=lambda stage: stage == "target")
