"""Decides whether timed labels are learnt by spotting, and makes that model from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import median

import numpy as np

from sportlens.athletes.steps import RATE
from sportlens.core.arrays import Floats, unit
from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.core.errors import DataError, UsageError
from sportlens.core.messages import counted, log, note
from sportlens.core.options import DEFAULT_BACKBONE
from sportlens.data.dataset import content_digest
from sportlens.data.moments import holds_moments, middle_s
from sportlens.data.readers.mediaeval import NEGATIVE, task_folder
from sportlens.data.readers.missing_media import video_length
from sportlens.data.samples import Sample, by_path, class_indices, name_key
from sportlens.evaluation.moments import Judged, evaluate_moments, score_moments
from sportlens.evaluation.results import Evaluation
from sportlens.evaluation.unchecked import not_held_out
from sportlens.jobs.athletes import athletes_of
from sportlens.media.digests import file_digest
from sportlens.model.encoders import make_encoder
from sportlens.model.folder import Description, ModelParts, fingerprint
from sportlens.model.gate import Gate
from sportlens.model.head_file import gate_tensors
from sportlens.model.moment_encoder import scene_features
from sportlens.model.predictor import Model
from sportlens.model.spotter import SpotterSettings, spotter_backbone
from sportlens.networks.backbone import Backbone, find_backbone
from sportlens.training.job import Job
from sportlens.training.moments.lessons import Lesson, in_folds, lessons_of
from sportlens.training.moments.spotting import FittedSpotter, fit_spotter
from sportlens.training.no_action import UNKNOWN_LABELS
from sportlens.training.profiles import fit_gate

LONGEST_SPAN_S = 3.0  # longer spans are scenes and not strokes
LEAST_WITH_ATHLETES = 0.8  # of the spans; with fewer, they are learnt as clips
LEAST_TAGS = 3
MOST_SCENES = 32


class MomentModel(Model):
    """A model of moments that has just been trained."""

    history = ()

    def __init__(
        self,
        parts: ModelParts,
        fitted: FittedSpotter,
        name: str,
        samples: Sequence[Sample],
        job: Job,
    ) -> None:
        super().__init__(parts, make_encoder(parts.backbone, job.runtime))
        self._fitted, self._name, self._samples, self._notes = fitted, name, samples, job.notes

    @cached_property
    def evaluation(self) -> Evaluation:
        """The figures for a test or val split, or else for moments that were held out."""
        for split in ("test", "val"):
            if any(sample.split == split for sample in self._samples):
                return evaluate_moments(self, self._name, self._samples, split, self._notes)
        kind = self._fitted.held_out_kind
        basis = (
            f"moments in {kind} that were held out" if kind else "moments that it was trained on"
        )
        judged = [
            Judged(
                lesson.path,
                [tag.sample for tag in lesson.tags],
                lesson.unsure,
                found,
                lesson.tracks,
            )
            for lesson, found in self._fitted.held_out
        ]
        # A class was tried only if two folds have it: one to learn from while the other is scored.
        videos = list(by_path(sample for sample in self._samples if sample.split == "train"))
        lessons = sorted(
            (lesson for lesson, _ in self._fitted.held_out), key=lambda s: videos.index(s.path)
        )
        folds = in_folds(lessons)[0] if kind in ("groups", "videos") else [[s] for s in lessons]
        spread = Counter(
            label
            for fold in folds
            for label in {name_key(tag.sample.label) for lesson in fold for tag in lesson.tags}
        )
        tried = [label for label, count in spread.items() if count > 1]
        tagged = [sample for each in judged for sample in each.samples]
        unchecked = not_held_out(tagged, tried, "moment", self._notes)
        description = self.parts.description
        return score_moments(self._name, basis, description, judged, self._notes, unchecked)

    def tidy(self) -> None:
        """Nothing is kept for resuming but the tracks, which stay in the cache."""


def train_moments(
    name: str, samples: Sequence[Sample], job: Job, *, gaps: bool
) -> MomentModel | None:
    """Train a spotter. `None` means that the samples are to be learnt as images or clips."""
    no_action = (name_key(NEGATIVE), *UNKNOWN_LABELS)
    own = [s for s in samples if s.split == "train" and name_key(s.label) not in no_action]
    recipe, are_moments = job.recipe, holds_moments(samples)
    is_plain = not (recipe.stages or recipe.backbone or recipe.frames or job.extend)
    if are_moments and not is_plain:
        raise UsageError(f"{name}: its labels are moments, which only the default recipe learns")
    if not are_moments and not (is_plain and gaps and _are_short_spans(name, own)):
        return None
    if are_moments and len(own) < LEAST_TAGS:
        raise DataError(
            f"{name}: it has {counted(len(own), 'moment')} to train on. Tag more: at least "
            f"{LEAST_TAGS} are needed, and about 35 are enough to find the rest."
        )

    lessons = _lessons(own, samples, job)
    tags = [tag for lesson in lessons for tag in lesson.tags]
    seen = sum(bool(tag.candidates) for tag in tags)
    if not are_moments and seen < max(LEAST_WITH_ATHLETES * len(tags), LEAST_TAGS):
        log.info("Too few of the spans show an athlete's pose, so they are learnt as clips")
        return None
    if seen < LEAST_TAGS:
        raise DataError(
            f"{name}: an athlete was found at {seen} of {counted(len(tags), 'training moment')}, "
            f"and {LEAST_TAGS} are needed. Moments are learnt from the poses of one to four "
            "people. For other footage, give each label a start and an end."
        )
    if unseen := [tag.sample for tag in tags if not tag.candidates]:
        count = counted(len(unseen), "label")
        note(job.notes, f"Not learnt, as no athlete was found there: {count}, such as {unseen[0]}.")
    log.info(
        "Training on %s in %s",
        counted(seen, "moment"),
        counted(len({s.path for s in own}), "video"),
    )

    fitted = fit_spotter(lessons, recipe.balance, job.seed)
    scene = find_backbone(DEFAULT_BACKBONE)
    gate = _scene_gate(scene, [tag.sample for tag in tags if tag.actor], job)
    backbone = spotter_backbone(fitted.settings, fitted.tensors | gate_tensors(gate)).with_scene(
        scene
    )
    labels = class_indices(own, fitted.classes)
    description = Description(
        classes=fitted.classes,
        training_counts=np.bincount(labels[labels >= 0], minlength=len(fitted.classes)).tolist(),
        backbone=backbone.info,
        recipe={**recipe.model_dump(exclude={"backbone"}), "seed": job.seed, "spotting": True},
    )
    used = frozenset(fingerprint(content_digest(tag.sample)) for tag in tags)
    return MomentModel(
        ModelParts(description, backbone, fitted.head, used), fitted, name, samples, job
    )


def _are_short_spans(name: str, samples: Sequence[Sample]) -> bool:
    """True for strokes marked within longer videos. MediaEval's classification task gives spans."""
    if not samples or any(s.end_s is None for s in samples) or task_folder(Path(name)):
        return False
    lengths_s = [(s.end_s or 0) - (s.start_s or 0) for s in samples]
    total_s = sum(video_length(path) or 0 for path in {sample.path for sample in samples})
    return median(lengths_s) <= LONGEST_SPAN_S and sum(lengths_s) < 0.9 * total_s


def _lessons(own: Sequence[Sample], samples: Sequence[Sample], job: Job) -> list[Lesson]:
    through = getattr(samples, "stretches", {})
    videos = by_path(own) | {path: [s for s in own if s.path == path] for path in through}
    unsure = by_path(
        (*getattr(samples, "left_out", ()), *(s for s in samples if s.split != "train"))
    )
    encoder = make_encoder(spotter_backbone(SpotterSettings(), {}), job.runtime)
    return [
        lesson
        for path, tracks in athletes_of(encoder, list(videos), job.notes).items()
        for lesson in lessons_of(
            path,
            videos[path],
            unsure.get(path, ()),
            tracks,
            video_length(path) or 0,
            through.get(path),
        )
    ]


def _scene_gate(scene: Backbone, samples: list[Sample], job: Job) -> Gate:
    """Learn what the scene looks like, so that people in other television give no strokes."""
    encoder = make_encoder(scene, replace(job.runtime, ray=None))
    # The choice goes by a digest, so that most of it stays the same when more is tagged.
    keyed = {
        digest("scene-2", encoder.name, file_digest(s.path), str(round(middle_s(s) * RATE))): s
        for s in samples
    }
    keys = sorted(keyed)[:MOST_SCENES]
    known = cache_get(keys)
    new = sorted((key for key in keys if key not in known), key=lambda key: middle_s(keyed[key]))
    for path in {keyed[key].path for key in new}:
        own = [key for key in new if keyed[key].path == path]
        rows = scene_features(encoder, path, [middle_s(keyed[key]) for key in own])
        cache_put(fresh := {key: row.tobytes() for key, row in zip(own, rows, strict=True)})
        known |= fresh
    features: Floats = unit(np.stack([np.frombuffer(known[key], np.float32) for key in keys]))
    return fit_gate(scene, features, np.zeros(len(keys), int), np.ones(len(keys), bool))[0]
