"""Records what happened in training, for the learning curves and the timings."""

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
    """This is the plain validation accuracy, if the step chooses its best epoch by that."""


@dataclass(frozen=True)
class StageHistory:
    name: str
    seconds: float
    """A stage that was reused keeps the time that it first took."""
    epochs: list[Epoch] = field(default_factory=list)


def best_epoch(epochs: list[Epoch]) -> int:
    """Return the index of the best epoch, by top-1 accuracy if it was kept and then by loss.

    Without validation, the last epoch is the best.
    """
    if epochs[0].validation_loss is None:
        return len(epochs) - 1
    ranks = [(-(epoch.top1 or 0), epoch.validation_loss or 0) for epoch in epochs]
    return ranks.index(min(ranks))


def stage_order(timings: Iterable[Mapping[str, float]]) -> list[str]:
    """List the stages that any of several runs had, with the target last."""
    names = dict.fromkeys(stage for run in timings for stage in run)
    return sorted(names, key=lambda stage: stage == "target")
