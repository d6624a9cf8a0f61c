"""Trains the network through each stage of a recipe, and then calibrates it."""

import json
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from sportlens.core.arrays import Floats, Ints
from sportlens.core.cache import digest
from sportlens.core.errors import TrainingError
from sportlens.core.messages import note
from sportlens.core.progress import progress
from sportlens.data.dataset import Dataset, concatenate, read_samples, scan
from sportlens.data.splits import with_validation
from sportlens.evaluation.history import StageHistory, kept_epoch
from sportlens.evaluation.metrics import Answers
from sportlens.networks.backbone import Backbone
from sportlens.networks.with_torch.network import out_of_memory_as
from sportlens.networks.with_torch.saving import as_backbone
from sportlens.training.calibration import (
    calibrate,
    rare_class_offsets,
    uncalibrated,
    uncalibrated_head,
)
from sportlens.training.finetune.batches import Examples
from sportlens.training.finetune.checkpoint import Checkpoint
from sportlens.training.finetune.classifier import TrainableClassifier, layer_arrays
from sportlens.training.finetune.memory import DeviceFullError
from sportlens.training.finetune.plans import bridge_data, examples_of, labelled_plan, without_leaks
from sportlens.training.finetune.processes import World, joined
from sportlens.training.finetune.teacher import read_pool, teacher_scores
from sportlens.training.finetune.trainer import StagePlan, Trainer, low_precision
from sportlens.training.job import Checked, Job, Trained
from sportlens.training.linear import Linear
from sportlens.training.recipe import Stage

CALIBRATION_IMAGES = 100  # a class's mean features come from at most this many images


def fine_tune(data: Dataset, job: Job) -> Trained:
    """Train on the target `data`. Its test split only serves to keep copies out of the bridges."""
    recipe = job.recipe
    backbone = recipe.find_backbone(clips=data.has_clips)
    full = out_of_memory_as(DeviceFullError())
    with joined(job.runtime.device) as world, torch.random.fork_rng(devices=[]), full:
        torch.manual_seed(job.seed)
        low = low_precision(world.device, job.runtime.precision)
        classifier = TrainableClassifier(backbone, world.device, recipe, low)
        target = with_validation(data.where(~data.in_split("test")), job.seed)
        is_validation = target.in_split("val")
        held_out = concatenate([target.where(is_validation), data.where(~data.in_split("train"))])
        plans, seen, history = _plans(target, held_out, job, world)

        key, timed = _first_key(backbone, job), _forecaster(plans, job)
        for plan in plans:
            steps = [step.model_dump_json() for step in plan.steps]
            key = digest(key, plan.name, plan.content, plan.balance, *plan.classes, *steps)
            world.check_same(key)
            checkpoint = Checkpoint(key, world)
            torch.manual_seed(job.seed + len(history) + 1)
            classifier.set_classes(plan.classes)
            epochs = Trainer(classifier, plan, job, world, timed).run(checkpoint)
            history.append(StageHistory(plan.name, sum(e.seconds for e in epochs), epochs))
            _note_undone_steps(history[-1], job.notes)

        trained = _calibrated(classifier, backbone, target, plans[-1].offset_counts)
    choices = {"epochs": {stage.name: len(stage.epochs) for stage in history if stage.epochs}}
    # Bridge stages stay in the cache for other targets. The last goes once the model is safe.
    return replace(trained, choices=choices, history=history, seen=seen, tidy=checkpoint.remove)


def _note_undone_steps(stage: StageHistory, notes: list[str]) -> None:
    for step in sorted({epoch.step for epoch in stage.epochs}):
        epochs = [epoch for epoch in stage.epochs if epoch.step == step]
        if kept_epoch(epochs) is None:
            highest = max(epoch.validation_accuracy or 0 for epoch in epochs)
            note(
                notes,
                f"Step {step + 1} of the {stage.name} stage was undone: it validated at "
                f"{highest:.0%} at best, well below the network before it. More epochs, or a "
                "lower learning_rate in the recipe, may let it help.",
            )


def _forecaster(plans: list[StagePlan], job: Job) -> Callable[[float], None]:
    """Make the function that passes the first epoch's pace on to the job's forecast."""
    steps = (pair for plan in plans for pair in plan.phased_steps(job.seed))
    passes = [sum(step.epochs * step.passes * len(phase.rows) for step, phase in steps)]
    return lambda pass_seconds: job.forecast(pass_seconds * passes.pop()) if passes else None


def _first_key(backbone: Backbone, job: Job) -> str:
    shared = job.recipe.model_dump_json(exclude={"name", "backbone", "balance", "onnx", "stages"})
    info = backbone.info.model_dump_json(include={"digest", "preprocessing"})
    run = (str(job.seed), job.runtime.precision)
    return digest("stage-3", info, json.dumps(backbone.config), shared, *run)


def _plans(
    target: Dataset, held_out: Dataset, job: Job, world: World
) -> tuple[list[StagePlan], list[str], list[StageHistory]]:
    """Return every stage's plan, the digests of all files used, and any time spent labelling."""
    recipe = job.recipe
    last = labelled_plan("target", target, recipe.stages[-1], recipe)
    plans: list[StagePlan] = []
    seen, history = list(target.digests), []
    for stage in recipe.stages[:-1]:
        if stage.data == "pool" and job.bridges:
            start = time.monotonic()
            pool = without_leaks(read_pool(job.bridges), held_out, job.notes)
            plans.append(_pool_plan(pool, target, last, stage, job, world))
            history.append(StageHistory("labelling", time.monotonic() - start))
            seen += pool.digests
            continue
        for source in job.bridges:
            found = scan(*read_samples(source), clips=target.has_clips)
            bridge = bridge_data(found, held_out, job.seed, job.notes)
            plans.append(labelled_plan(f"bridge {len(plans) + 1}", bridge, stage, recipe))
            seen += bridge.digests
    return [*plans, last], seen, history


def _pool_plan(
    pool: Dataset, target: Dataset, last: StagePlan, stage: Stage, job: Job, world: World
) -> StagePlan:
    """Plan a stage on the pool with the teacher's scores, and on the target's training samples."""
    classes, own = last.classes, target.where(target.in_split("train"))
    firsts = {content: row for row, content in reversed(list(enumerate(pool.digests)))}
    pool = pool.where(np.array(sorted(firsts[c] for c in firsts.keys() - own.digests), int))
    if not len(pool):
        raise TrainingError("the unlabelled pool has no image that the target lacks")
    content = world.from_first(
        lambda: teacher_scores(target, classes, pool, job.seed, job.runtime).tobytes()
    )
    taught = np.frombuffer(content, np.float32).reshape(len(pool), len(classes))
    scores = np.concatenate([taught, np.eye(len(classes), dtype=np.float32)[last.train.labels]])
    sources = [*(sample.source for sample in pool.samples), *last.train.sources]
    return replace(
        last,
        name="pool",
        train=Examples(sources, scores.argmax(axis=1), scores),
        balance=stage.balance or job.recipe.balance,
        steps=stage.steps,
        content=digest(last.content, *pool.digests),
    )


def _calibrated(
    classifier: TrainableClassifier, start: Backbone, target: Dataset, counts: Ints | None
) -> Trained:
    labels, is_train = examples_of(target, classifier.classes).labels, target.in_split("train")
    members = [np.flatnonzero(is_train & (labels == c)) for c in range(len(classifier.classes))]
    own = np.concatenate([rows[:: -(-len(rows) // CALIBRATION_IMAGES)] for rows in members])
    validation = np.flatnonzero(~is_train)
    features = _features(classifier, target.where(np.concatenate([own, validation])))
    own_features, features = features[: len(own)], features[len(own) :]

    with torch.no_grad():
        inputs = classifier.last_layer_inputs(torch.tensor(own_features, device=classifier.device))
    # The scores ignore what all logits have in common, so training leaves that part arbitrary.
    linear = Linear(*(part - part.mean(axis=0) for part in layer_arrays(classifier.head)))
    head = uncalibrated_head(linear, inputs.cpu().numpy(), labels[own], unit_length=False)
    head.likeness_bias[0] = linear.bias  # a network learns its examples by heart: none needs a lift
    if classifier.hidden:
        weight, bias = layer_arrays(classifier.hidden)
        head = replace(head, hidden_weight=weight, hidden_bias=bias)
    if len(validation) >= 2:
        if counts is not None:
            offsets = rare_class_offsets(head.logits(features), labels[validation], counts)
            head = replace(head, bias=head.bias + offsets)
        likeness = head.likeness(features).max(axis=2)
        calibration = calibrate(head.logits(features), likeness, labels[validation], skewed=True)
        basis, rows = f"validation {target.noun}s", validation
    else:
        calibration = uncalibrated(head, own_features, has_prior=False)
        basis, rows, features = f"{target.noun}s that it was trained on", own, own_features
    head = calibration.apply(head)
    answers = Answers(labels[rows], head.scores(features), head.known(features))
    return Trained(
        as_backbone(classifier.network, start),
        head,
        calibration,
        Checked(basis, target.where(rows), answers, features),
        [len(rows) for rows in members],
    )


def _features(classifier: TrainableClassifier, data: Dataset) -> Floats:
    parts = []
    with progress("Calibrating", len(data)) as advance:
        for part in classifier.features([s.source for s in data.samples]):
            parts.append(part.cpu().numpy())
            advance(len(part))
    return np.concatenate(parts)
