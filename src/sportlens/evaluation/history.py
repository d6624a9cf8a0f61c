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


@dataclass(frozen=True)
class StageHistory:
    name: str
    seconds: float
    """For a stage that was reused, the time that it first took."""
    epochs: list[Epoch] = field(default_factory=list)


def best_epoch(epochs: list[Epoch]) -> int:
    """The place of the least validation loss; with no validation images, the last."""
    losses = [epoch.validation_loss for epoch in epochs]
    return (
        len(epochs) - 1 if None in losses else min(range(len(epochs)), key=lambda i: losses[i] or 0)
    )


def stage_order(timings: Iterable[Mapping[str, float]]) -> list[str]:
    """The stages that any of several runs had, with the target last."""
    names = dict.fromkeys(stage for run in timings for stage in run)
    return sorted(names, key=lambda stage: stage == "target")
