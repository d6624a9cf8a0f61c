"""Runs the training loop over a stage's steps, and can resume from any epoch."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sportlens.core.arrays import Ints
from sportlens.core.errors import TrainingError
from sportlens.core.messages import counted, log, note
from sportlens.core.options import Balance, Precision
from sportlens.core.progress import Advance, progress
from sportlens.evaluation.history import Epoch, best_epoch, kept_epoch
from sportlens.training.balancing import Phase, phases
from sportlens.training.finetune.batches import Batch, BatchSource, Examples, split_into_batches
from sportlens.training.finetune.checkpoint import Checkpoint, State
from sportlens.training.finetune.classifier import TrainableClassifier
from sportlens.training.finetune.erasing import feature_loss_sum
from sportlens.training.finetune.memory import Passes
from sportlens.training.finetune.processes import World
from sportlens.training.finetune.schedules import learning_rate
from sportlens.training.finetune.transfers import Tensors, snapshot, to_device
from sportlens.training.finetune.validation import is_far_below, judged, monitored
from sportlens.training.job import Job
from sportlens.training.recipe import TrainingStep

DIVERGED_LOSS = 1e4  # guessing among a thousand classes gives 7
SECOND_PHASE_RATE = 0.001  # at most: imbalance fitting ends by fine-tuning, also from scratch
UNCHECKED_BATCHES = 50  # at most: reading a loss makes the processor wait for a GPU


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

    Randomness depends only on seed, step and epoch, so resuming changes nothing. Nor does it depend
    on how a batch is split into passes.
    """

    def __init__(
        self,
        classifier: TrainableClassifier,
        plan: StagePlan,
        job: Job,
        world: World,
        timed: Callable[[float], None],
    ) -> None:
        """After each epoch, `timed` is told the seconds that a forward pass of a sample took."""
        self._classifier, self._plan, self._recipe = classifier, plan, job.recipe
        self._seed, self._world, self._timed = job.seed, world, timed
        self._notes, self._shown_passes = job.notes, ""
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
            if position.split_batch_norm:
                self._note_split_batch_norm()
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
            state.weights = snapshot(self._classifier.state_dict(), self._world.device)
        with checkpoint, progress(name, self._images_left(state)) as advance:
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
        optimizer, device = self._optimizer(step, state.optimizer), self._world.device
        share = math.ceil(min(self._recipe.batch_size, len(phase.rows)) / self._world.size)
        passes, self._shown_passes = classifier.training_passes(step, share), ""
        done = [epoch for epoch in position.epochs if epoch.step == number]
        while position.step == number:
            start = time.monotonic()
            self._show(passes, number, share)
            loss = self._train_epoch(number, done, optimizer, passes, advance)
            validation, seconds = self._validate(), time.monotonic() - start
            is_setback = is_far_below(validation[1], position.accuracy_to_hold, labels)
            figures = (seconds, loss, *validation, monitored(step, labels), is_setback)
            done.append(Epoch(number, len(phase.rows), *figures))
            position.epochs.append(done[-1])
            position.scaler = self._scaler.state_dict()
            self._show(passes, number, share)
            if self._splits_batch_norm(step, passes) and not position.split_batch_norm:
                position.split_batch_norm = True
                self._note_split_batch_norm()

            since_best, kept = len(done) - 1 - best_epoch(done), kept_epoch(done)
            state.best = {} if kept == len(done) - 1 else state.best or state.weights
            state.weights = snapshot(classifier.state_dict(), device)
            if len(done) == step.epochs or since_best >= step.patience:
                state.weights, state.best, state.optimizer = state.best or state.weights, {}, {}
                classifier.load_state_dict(state.weights)
                if kept is not None:
                    accuracy = done[kept].validation_accuracy or 0
                    position.accuracy_to_hold = max(position.accuracy_to_hold, accuracy)
                position.step += 1
                advance(-(step.epochs - len(done)) * len(phase.rows))
            else:
                state.optimizer = snapshot(_optimizer_tensors(optimizer), device)
            checkpoint.write(state)  # This comes first, so Ctrl+C loses no epoch that was shown.
            self._log(number, done)
            self._timed(done[-1].seconds / (len(phase.rows) * step.passes))

    def _show(self, passes: Passes, number: int, share: int) -> None:
        """Say how a step's batches are split, at its start and whenever that has changed."""
        text = f"{counted(passes.size(share), 'sample')} in each pass"
        text += ", with gradient checkpointing" * passes.checkpointing
        if text != self._shown_passes:
            self._shown_passes = text
            log.info("%s: step %d has %s", self._plan.name, number + 1, text)

    def _splits_batch_norm(self, step: TrainingStep, passes: Passes) -> bool:
        """Tell whether any process had too little memory to show batch norm its whole share."""
        learns = step.layers == "all" and self._classifier.batch_norms.layers
        if not learns or self._recipe.micro_batch:
            return False
        splitting = torch.tensor(float(passes.is_splitting), device=self._world.device)
        self._world.add_up([splitting])
        return bool(splitting)

    def _note_split_batch_norm(self) -> None:
        note(
            self._notes,
            f"Whole batches of the {self._plan.name} stage did not fit in memory, so batch norm "
            "learnt from parts of them. The result may differ with more or less memory, unless "
            "--micro-batch is given.",
        )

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
        self,
        number: int,
        done: list[Epoch],
        optimizer: torch.optim.Optimizer,
        passes: Passes,
        advance: Advance,
    ) -> float:
        classifier, world = self._classifier, self._world
        (step, phase), epoch = self._steps[number], len(done)
        order = np.random.default_rng([self._seed, number, epoch]).permutation(len(phase.rows))
        rng = np.random.default_rng([self._seed, number, epoch, world.rank + 1])
        parameters = optimizer.param_groups[0]["params"]
        batches = split_into_batches(order, self._recipe.batch_size, world.size)
        weights = phase.weights[self._plan.train.labels[phase.rows]]
        classifier.train()
        classifier.network.train(step.layers == "all")
        total, unchecked = 0.0, []
        source = BatchSource(classifier, self._plan.train, self._recipe, world)
        for index, batch in enumerate(source.loaded(step, phase, batches, rng)):
            place = (epoch + (index + 0.5) / len(batches)) / step.epochs
            optimizer.param_groups[0]["lr"] = learning_rate(step, place, done)
            loss = self._gradients(batch, number, optimizer, passes)
            world.add_up([loss, *(p.grad for p in parameters if p.grad is not None)])
            if step.most_gradient:
                self._scaler.unscale_(optimizer)
                # One limit for all batches would undo the weight of a batch with a rare sample.
                weight = weights[batches[index]].mean() / weights.mean()
                torch.nn.utils.clip_grad_norm_(parameters, step.most_gradient * float(weight))
            self._scaler.step(optimizer)
            self._scaler.update()
            unchecked.append((loss, batch.size))
            is_due = world.device.type == "cpu" or len(unchecked) == UNCHECKED_BATCHES
            if is_due or index == len(batches) - 1:
                for loss, size in unchecked:
                    self._check(float(loss) / phase.weights.max(), DIVERGED_LOSS)
                    total += float(loss) * size
                unchecked.clear()
            advance(batch.size)
        if step.layers == "all":  # each process has kept batch-norm statistics of its own share
            world.add_up([buffer.div_(world.size) for buffer in classifier.batch_norms.statistics])
        return total / len(order)

    def _gradients(
        self, batch: Batch, number: int, optimizer: torch.optim.Optimizer, passes: Passes
    ) -> Tensor:
        """Add up a batch's gradients pass by pass, and return its loss."""
        is_frozen = self._steps[number][0].layers == "head"
        undo, count = None if is_frozen else self._classifier.batch_norms.save(), len(batch.pixels)
        tries = 0

        def attempt(size: int) -> Tensor:
            nonlocal tries
            if tries and undo:  # The attempt that ran out of memory must leave no trace.
                undo()
            tries += 1
            optimizer.zero_grad()
            parts = (slice(first, first + size) for first in range(0, count, size))
            losses = [self._backward(batch, rows, number, passes.checkpointing) for rows in parts]
            return torch.stack(losses).sum()

        return passes.run(count, attempt)

    def _backward(self, batch: Batch, rows: slice, number: int, checkpointing: bool) -> Tensor:
        """Run one pass, forward and backward, and return its part of the batch's loss."""
        classifier, erasing, low = (
            self._classifier,
            self._recipe.background_erasing,
            self._low_precision,
        )
        (step, phase), pixels = self._steps[number], batch.pixels[rows]
        weights, offsets = (
            to_device(each, pixels.device, pixels.dtype) for each in (phase.weights, phase.offsets)
        )
        alpha, beta = erasing.alpha, erasing.beta
        if self._recipe.paper_loss:
            alpha, beta = alpha * classifier.network.width, beta * batch.size / len(weights)
        # Batch norm cannot learn from a single image.
        classifier.batch_norms.learn(step.layers == "all" and (len(pixels) > 1 or pixels.ndim == 5))

        def features_of(part: Tensor) -> Tensor:
            # A clip and its blend drop the same layers, so that only the background differs.
            classifier.masks.start_pass(batch.seed, rows.start, len(part), len(batch.pixels))
            features: Tensor = classifier.network(part)
            return features

        with torch.autocast(pixels.device.type, low) if low else nullcontext():
            features = features_of(pixels)
            mixed = None if batch.blended is None else features_of(batch.blended[rows])
            logits = classifier.logits(features)
        loss = beta * balanced_loss_sum(logits, batch.targets[rows], weights, offsets)
        if mixed is not None:
            loss = loss + alpha * feature_loss_sum(features, mixed)
        # Checkpointing repeats the forward pass, which batch norm would count as new samples.
        undo = classifier.batch_norms.save() if checkpointing else None
        self._scaler.scale(loss / batch.size).backward()
        if undo:
            undo()
        return loss.detach() / batch.size

    @torch.no_grad()
    def _validate(self) -> tuple[float | None, float | None]:
        """Return the loss and the accuracy on the validation samples."""
        examples, world, classifier = self._plan.validation, self._world, self._classifier
        if not examples.sources:
            return None, None
        share = slice(world.rank, None, world.size)
        features = classifier.features(examples.sources[share])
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


def _optimizer_tensors(optimizer: torch.optim.Optimizer) -> Tensors:
    state = optimizer.state_dict()["state"]
    return {f"{i}.{key}": t for i in state for key, t in state[i].items() if t is not None}
