"""Runs the training loop over a stage's steps, and can resume from any epoch."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sportlens.core.arrays import Floats, Ints
from sportlens.core.errors import TrainingError
from sportlens.core.messages import log
from sportlens.core.options import Balance, Precision
from sportlens.core.parallel import prefetched
from sportlens.core.progress import Advance, progress
from sportlens.evaluation.history import Epoch, best_epoch, kept_epoch
from sportlens.media.clips import Source
from sportlens.training.balancing import Phase, phases
from sportlens.training.finetune.augment import augment, draw
from sportlens.training.finetune.checkpoint import Checkpoint, State, Tensors
from sportlens.training.finetune.classifier import Classifier
from sportlens.training.finetune.erasing import distracted, feature_loss_sum
from sportlens.training.finetune.processes import World
from sportlens.training.finetune.schedules import learning_rate
from sportlens.training.finetune.validation import is_far_below, judged, monitored
from sportlens.training.job import Job
from sportlens.training.recipe import Augmentation, TrainingStep

DIVERGED_LOSS = 1e4  # guessing among a thousand classes gives 7
SECOND_PHASE_RATE = 0.001  # at most: imbalance fitting ends by fine-tuning, also from scratch


@dataclass(frozen=True)
class Examples:
    sources: list[Source]
    labels: Ints
    scores: Floats | None = None
    """A teacher's score for each class, learnt in place of `labels`."""


@dataclass(frozen=True)
class StagePlan:
    name: str
    classes: list[str]
    train: Examples
    validation: Examples
    balance: Balance
    steps: list[TrainingStep]
    content: str
    """A digest of the examples."""
    offset_counts: Ints | None = None
    """The classes' sizes, if rare classes get an offset after training."""

    def phased_steps(self, seed: int) -> list[tuple[TrainingStep, Phase]]:
        """A later phase repeats the last step, which is the one that trains all layers."""
        first, *later = phases(self.balance, self.train.labels, len(self.classes), seed)
        rate = min(self.steps[-1].learning_rate, SECOND_PHASE_RATE)
        again = self.steps[-1].model_copy(update={"learning_rate": rate})
        return [(step, first) for step in self.steps] + [(again, phase) for phase in later]


def low_precision(device: torch.device, precision: Precision) -> torch.dtype | None:
    """Give the type for mixed precision, where the device computes in it and so gains."""
    if device.type == "cpu" and precision == "auto":
        able = torch.cpu.get_capabilities()
        return torch.bfloat16 if able.get("avx512_bf16") or able.get("amx_bf16") else None
    if device.type == "cuda" and precision == "auto":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bfloat16 else torch.float16
    return None


def balanced_loss_sum(logits: Tensor, targets: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
    """Sum the weighted losses. The caller divides by the batch size, as Keras does.

    PyTorch's own mean divides by the sum of the weights, which cancels them in a batch of one.
    """
    return functional.cross_entropy(logits.float() + offsets, targets, weights, reduction="sum")


class Trainer:
    """Trains one stage.

    Randomness depends only on seed, step and epoch, so resuming changes nothing.
    """

    def __init__(
        self,
        classifier: Classifier,
        plan: StagePlan,
        job: Job,
        world: World,
        timed: Callable[[float], None],
    ) -> None:
        """After each epoch, `timed` is told the seconds that a forward pass of a sample took."""
        self._classifier, self._plan, self._recipe = classifier, plan, job.recipe
        self._seed, self._world, self._timed = job.seed, world, timed
        self._steps = plan.phased_steps(job.seed)
        self._low_precision = low_precision(world.device, job.runtime.precision)
        needs_scaling = self._low_precision == torch.float16
        self._scaler = torch.amp.GradScaler(world.device.type, enabled=needs_scaling)

    def run(self, checkpoint: Checkpoint) -> list[Epoch]:
        """Train the stage, leave its best weights in the classifier, and return its epochs."""
        state = checkpoint.read()
        position, name = state.position, self._plan.name
        if state.weights:
            self._classifier.load_state_dict(state.weights)
            if position.step == len(self._steps):
                log.info("%s: reusing the finished stage", name)
                return position.epochs
            log.info("%s: resuming after epoch %d", name, len(position.epochs))
        if position.scaler:
            self._scaler.load_state_dict(position.scaler)
        self._classifier.keep_decoded(self._plan.train.sources + self._plan.validation.sources)
        if not state.weights and self._classifier.has_trained_rows:
            # The stage before left a working network, and this one must not end far below it.
            position.accuracy_to_hold = self._validate()[1] or 0
            state.weights = _copy(self._classifier.state_dict())
        with progress(name, self._images_left(state)) as advance:
            while position.step < len(self._steps):
                self._run_step(state, checkpoint, advance)
        return position.epochs

    def _images_left(self, state: State) -> int:
        """Count the images that are left to train on. Early stopping may make it fewer."""
        step = state.position.step
        total = sum(s.epochs * len(phase.rows) for s, phase in self._steps[step:])
        return total - sum(epoch.images for epoch in state.position.epochs if epoch.step == step)

    def _run_step(self, state: State, checkpoint: Checkpoint, advance: Advance) -> None:
        classifier, position = self._classifier, state.position
        number, labels = position.step, self._plan.validation.labels
        step, phase = self._steps[number]
        optimizer = self._optimizer(step, state.optimizer)
        done = [epoch for epoch in position.epochs if epoch.step == number]
        while position.step == number:
            start = time.monotonic()
            loss = self._train_epoch(number, done, optimizer, advance)
            validation, seconds = self._validate(), time.monotonic() - start
            is_setback = is_far_below(validation[1], position.accuracy_to_hold, labels)
            figures = (seconds, loss, *validation, monitored(step, labels), is_setback)
            done.append(Epoch(number, len(phase.rows), *figures))
            position.epochs.append(done[-1])
            position.scaler = self._scaler.state_dict()
            self._log(number, done)
            self._timed(done[-1].seconds / (len(phase.rows) * step.passes))

            since_best, kept = len(done) - 1 - best_epoch(done), kept_epoch(done)
            state.best = {} if kept == len(done) - 1 else state.best or state.weights
            state.weights = _copy(classifier.state_dict())
            state.optimizer = _copy(_optimizer_tensors(optimizer))
            if len(done) == step.epochs or since_best >= step.patience:
                state.weights, state.best, state.optimizer = state.best or state.weights, {}, {}
                classifier.load_state_dict(state.weights)
                if kept is not None:
                    accuracy = done[kept].validation_accuracy or 0
                    position.accuracy_to_hold = max(position.accuracy_to_hold, accuracy)
                position.step += 1
                advance(-(step.epochs - len(done)) * len(phase.rows))
            checkpoint.write(state)

    def _optimizer(self, step: TrainingStep, saved: Tensors) -> torch.optim.Optimizer:
        self._classifier.network.requires_grad_(step.layers == "all")
        for layers in self._classifier.network.dense_layers():
            layers.requires_grad_()
        parameters = [p for p in self._classifier.parameters() if p.requires_grad]
        optimizer: torch.optim.Optimizer
        if step.optimizer == "sgd":
            optimizer = torch.optim.SGD(
                parameters, step.learning_rate, step.momentum, 0, step.weight_decay, foreach=True
            )
        else:
            optimizer = torch.optim.AdamW(
                parameters, step.learning_rate, (step.momentum, 0.999), 1e-8, step.weight_decay
            )
        restored = optimizer.state_dict()
        for name, tensor in saved.items():
            index, _, key = name.partition(".")
            restored["state"].setdefault(int(index), {})[key] = tensor.clone()
        optimizer.load_state_dict(restored)
        return optimizer

    def _train_epoch(
        self, number: int, done: list[Epoch], optimizer: torch.optim.Optimizer, advance: Advance
    ) -> float:
        classifier, world = self._classifier, self._world
        (step, phase), epoch = self._steps[number], len(done)
        order = np.random.default_rng([self._seed, number, epoch]).permutation(len(phase.rows))
        rng = np.random.default_rng([self._seed, number, epoch, world.rank + 1])
        torch.manual_seed(int(rng.integers(2**62)))
        parameters = optimizer.param_groups[0]["params"]
        batches = _split_into_batches(order, self._recipe.batch_size, world.size)
        total, weights = 0.0, phase.weights[self._plan.train.labels[phase.rows]]
        for index, (pixels, targets) in enumerate(self._batches(phase, batches, rng)):
            place = (epoch + (index + 0.5) / len(batches)) / step.epochs
            optimizer.param_groups[0]["lr"] = learning_rate(step, place, done)
            optimizer.zero_grad()
            loss = self._backward(pixels, targets, number, len(batches[index]), rng)
            world.add_up([loss, *(p.grad for p in parameters if p.grad is not None)])
            self._check(float(loss) / phase.weights.max(), DIVERGED_LOSS)
            if step.most_gradient:
                self._scaler.unscale_(optimizer)
                # One limit for all batches would undo the weight of a batch with a rare sample.
                weight = weights[batches[index]].mean() / weights.mean()
                torch.nn.utils.clip_grad_norm_(parameters, step.most_gradient * float(weight))
            self._scaler.step(optimizer)
            self._scaler.update()
            total += float(loss) * len(batches[index])
            advance(len(batches[index]))
        if step.layers == "all":  # each process has kept batch-norm statistics of its own share
            statistics = [b for name, b in classifier.named_buffers() if ".running_" in name]
            world.add_up([buffer.div_(world.size) for buffer in statistics])
        return total / len(order)

    def _backward(
        self, pixels: Tensor, targets: Tensor, number: int, size: int, rng: np.random.Generator
    ) -> Tensor:
        """Add up the gradients of this process's share of a batch of `size`, part by part."""
        classifier, erasing = self._classifier, self._recipe.background_erasing
        step, phase = self._steps[number]
        weights, offsets = (pixels.new_tensor(values) for values in (phase.weights, phase.offsets))
        alpha = erasing.alpha if step.layers == "all" else 0  # a frozen backbone cannot learn it
        beta, low = erasing.beta, self._low_precision
        blended = distracted(pixels, erasing, rng) if alpha else pixels
        if self._recipe.paper_loss:
            alpha, beta = alpha * classifier.network.width, beta * size / len(weights)
        most, total = self._recipe.micro_batch or len(pixels), pixels.new_zeros(())
        parts = (each.split(most) for each in (pixels, blended, targets))
        for part, blend, truth in zip(*parts, strict=True):
            classifier.train()
            classifier.network.train(step.layers == "all")
            if len(part) == 1 and part.ndim == 4:  # batch norm cannot learn from a single image
                for module in classifier.network.modules():
                    module.training &= not hasattr(module, "running_mean")
            with torch.autocast(pixels.device.type, low) if low else nullcontext():
                # Both passes drop the same layers, so that only the background differs.
                seed = int(rng.integers(2**62)) if alpha else None
                features = self._features(part, seed)
                mixed = self._features(blend, seed) if seed else None
                logits = classifier.logits(features)
            loss = beta * balanced_loss_sum(logits, truth, weights, offsets)
            if mixed is not None:
                loss = loss + alpha * feature_loss_sum(features, mixed)
            self._scaler.scale(loss / size).backward()
            total += loss.detach() / size
        return total

    def _features(self, pixels: Tensor, seed: int | None) -> Tensor:
        if seed is not None:
            torch.manual_seed(seed)
        features: Tensor = self._classifier.network(pixels)
        return features

    def _batches(
        self, phase: Phase, batches: list[Ints], rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield this process's share of each batch, augmented.

        Two batches are in memory at once.
        """
        examples, world, settings = self._plan.train, self._world, self._recipe.augmentation
        if self._classifier.preprocessing.frames and not settings.flip_clips:
            settings = settings.model_copy(
                update={"flip_horizontal": False, "flip_vertical": False}
            )
        targets = examples.labels if examples.scores is None else examples.scores
        changed = phase.is_copy | (not settings.copies_only and settings != Augmentation())
        places = rng.spawn(1)[0].random((len(phase.rows), 2))  # of the crops

        def load(batch: Ints) -> tuple[Ints, Tensor]:
            share = batch[world.rank :: world.size]
            sources = [examples.sources[row] for row in phase.rows[share]]
            return share, self._classifier.load(sources, places[share].tolist())

        for share, images in prefetched(load, batches):
            pixels = images.to(world.device).float()
            if len(chosen := np.flatnonzero(changed[share])):
                pixels[chosen] = augment(pixels[chosen], draw(settings, len(chosen), rng))
            yield pixels, torch.from_numpy(targets[phase.rows[share]]).to(world.device)

    @torch.no_grad()
    def _validate(self) -> tuple[float | None, float | None]:
        """Return the loss and the accuracy on the validation samples."""
        examples, world, classifier = self._plan.validation, self._world, self._classifier
        if not examples.sources:
            return None, None
        share = slice(world.rank, None, world.size)
        features = classifier.features(examples.sources[share], self._recipe.pass_size)
        logits = torch.zeros(len(examples.sources), len(self._plan.classes), device=world.device)
        if parts := [classifier.logits(part) for part in features]:
            logits[share] = torch.cat(parts)
        world.add_up([logits])
        self._check(float(logits.abs().max()), math.inf)
        return judged(logits.cpu().numpy(), examples.labels, self._plan.offset_counts)

    def _check(self, loss: float, limit: float) -> None:
        if not loss < limit:  # NaN fails this too
            raise TrainingError(
                f"{self._plan.name}: the loss diverged ({loss:.3g}). Lower the recipe's "
                "learning_rate, or choose a gentler --balance such as log-weight."
            )

    def _log(self, number: int, done: list[Epoch]) -> None:
        step, epoch = self._steps[number][0], done[-1]
        text = (
            f"{self._plan.name}, step {number + 1} ({step.layers}), "
            f"epoch {len(done)}/{step.epochs}: loss {epoch.training_loss:.3f}"
        )
        if epoch.validation_loss is not None:
            text += f", validation {epoch.validation_loss:.3f} ({epoch.validation_accuracy:.1%})"
        log.info("%s", text)


def _split_into_batches(order: Ints, batch_size: int, processes: int) -> list[Ints]:
    """Cut `order` into batches. A last one that is too short joins the one before.

    It is too short if it has one image, or fewer than there are processes.
    """
    cuts = list(range(batch_size, len(order), batch_size))
    if cuts and len(order) - cuts[-1] < min(max(2, processes), batch_size):
        cuts.pop()
    batches = np.split(order, cuts)
    if len(batches[0]) < processes:
        raise TrainingError(f"a batch of {len(batches[0])} is too few for {processes} processes")
    return batches


def _copy(tensors: Mapping[str, Tensor]) -> Tensors:
    plain = torch.contiguous_format
    return {k: t.detach().to("cpu", copy=True, memory_format=plain) for k, t in tensors.items()}


def _optimizer_tensors(optimizer: torch.optim.Optimizer) -> Tensors:
    state = optimizer.state_dict()["state"]
    return {f"{i}.{key}": t for i in state for key, t in state[i].items() if t is not None}
