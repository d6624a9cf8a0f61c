"""Records what happened in training, for the learning curves and the timings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Monitor = Literal["loss", "top1", "training loss"]
"""The figure that tells the best epoch. The first two are measured on the validation samples."""


@dataclass(frozen=True)
class Epoch:
    """One pass over the training samples. `step` says which step of its stage it belongs to."""

    step: int
    images: int
    seconds: float
    training_loss: float
    validation_loss: float | None
    validation_accuracy: float | None
    monitor: Monitor = "loss"
    is_setback: bool = False
    """Whether it validated far below a network that was kept before. It is then never kept."""

    @property
    def rank(self) -> tuple[float, float]:
        """The lower it is, the better the epoch: by the monitored figure, and then by loss."""
        if self.monitor == "training loss":
            return 0, self.training_loss
        return -(self.validation_accuracy or 0) * (
            self.monitor == "top1"
        ), self.validation_loss or 0


@dataclass(frozen=True)
class StageHistory:
    """How long one stage of a training took, and its epochs if it fine-tuned."""

    name: str
    seconds: float
    """A stage that was reused keeps the time that it first took."""
    epochs: list[Epoch] = field(default_factory=list)


def best_epoch(epochs: list[Epoch]) -> int:
    """Return the index of the best epoch. Without validation, that is the last one."""
    if epochs[0].validation_loss is None:
        return len(epochs) - 1
    ranks = [epoch.rank for epoch in epochs]
    return ranks.index(min(ranks))


def kept_epoch(epochs: list[Epoch]) -> int | None:
    """Return the index of the epoch whose weights a step keeps, or None if the step is undone."""
    sound = [index for index, epoch in enumerate(epochs) if not epoch.is_setback]
    return sound[best_epoch([epochs[index] for index in sound])] if sound else None


def stage_order(timings: Iterable[Mapping[str, float]]) -> list[str]:
    """List the stages that any of several runs had, with the target last."""
    names = dict.fromkeys(stage for run in timings for stage in run)
    return sorted(names, key=lambda stage: stage == "target")
