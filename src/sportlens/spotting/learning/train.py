"""Decides whether timed labels are learnt by spotting, and makes that model from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import median

import numpy as np

from sportlens.core.errors import DataError, TrainingError, UsageError
from sportlens.core.messages import counted, listed, log, note
from sportlens.data.dataset import content_digest
from sportlens.data.moments import holds_moments, tagged_stretches
from sportlens.data.readers.mediaeval import NEGATIVE, task_folder
from sportlens.data.readers.missing_media import video_length
from sportlens.data.samples import Sample, by_path, class_indices, name_key
from sportlens.evaluation.results import Evaluation
from sportlens.evaluation.unchecked import not_held_out
from sportlens.jobs.athletes import Following, tagged_records
from sportlens.model.base import Model
from sportlens.model.folder import fingerprint
from sportlens.spotting.built_in import starting_point
from sportlens.spotting.learning.correcting import SAME_S, Corrected, around, go_on
from sportlens.spotting.learning.excerpts import Excerpt, excerpts_of
from sportlens.spotting.learning.fitting import Fitted, fit_spotter
from sportlens.spotting.scoring import Judged, evaluate_moments, matched, score_moments
from sportlens.spotting.settings import SpotterDescription
from sportlens.spotting.spotter import Spotter
from sportlens.training.job import Job
from sportlens.training.no_action import UNKNOWN_LABELS

LONGEST_SPAN_S = 3.0  # longer spans are scenes and not strokes
LEAST_WITH_ATHLETES = 0.8  # of the spans; with fewer, they are learnt as clips
LEAST_TAGS = 3
NO_ACTION = (name_key(NEGATIVE), "no action", *UNKNOWN_LABELS)
SURE_HEIGHT, LEAST_UNTAGGED = 0.5, 3


class TrainedSpotter(Spotter):
    """A `Spotter` that `train` has just made from moments, with its figures in `evaluation`."""

    history = ()

    def __init__(
        self,
        fitted: Fitted,
        name: str,
        samples: Sequence[Sample],
        job: Job,
        earlier: Spotter | None = None,
    ) -> None:
        """`earlier` is the model that it went on from."""
        own = [tag.sample for fold in fitted.held_out for excerpt in fold for tag in excerpt.tags]
        labels, recipe = (
            class_indices(own, fitted.classes),
            job.recipe.model_dump(exclude={"backbone"}),
        )
        counts = np.bincount(labels[labels >= 0], minlength=len(fitted.classes))
        used = frozenset(fingerprint(content_digest(sample)) for sample in own)
        if earlier:
            counts[: len(earlier.classes)] += earlier.description.training_counts
            used |= earlier.trained_on
        description = SpotterDescription(
            classes=fitted.classes,
            training_counts=counts.tolist(),
            settings=fitted.settings,
            recipe={**recipe, "seed": job.seed},
        )
        super().__init__(description, fitted.networks, fitted.heads, used, ray=job.runtime.ray)
        self.pose = earlier.pose if earlier else None
        self._is_corrected = earlier is not None
        self._fitted, self._name, self._samples, self._notes = fitted, name, samples, job.notes

    @cached_property
    def evaluation(self) -> Evaluation:
        """The figures for a test or val split, or else for moments that were held out."""
        for split in ("test", "val"):
            if any(sample.split == split for sample in self._samples):
                return evaluate_moments(self, self._name, self._samples, split, self._notes)
        kind, folds = self._fitted.held_out_kind, self._fitted.held_out
        basis = (
            f"moments in {kind} that were held out" if kind else "moments that it was trained on"
        )
        judged = [
            Judged(each.path, [tag.sample for tag in each.tags], each.unsure, found, each.tracks)
            for fold in folds
            for each, found in fold.items()
        ]
        if self._is_corrected:
            return score_moments(
                self._name, "corrections", self.description, judged, self._notes, {}
            )
        # A class was tried only if two folds have it: one to learn from while the other is scored.
        spread = Counter(
            label
            for fold in folds
            for label in {name_key(tag.sample.label) for excerpt in fold for tag in excerpt.tags}
        )
        tried = [label for label, count in spread.items() if count > 1]
        tagged = [sample for each in judged for sample in each.samples]
        unchecked = not_held_out(tagged, tried, "moment", self._notes)
        return score_moments(self._name, basis, self.description, judged, self._notes, unchecked)

    def tidy(self) -> None:
        """Nothing is kept for resuming but the tracks, which stay in the cache."""


def train_moments(
    name: str, samples: Sequence[Sample], job: Job, *, gaps: bool
) -> TrainedSpotter | None:
    """Train a spotter. `None` means that the samples are to be learnt as images or clips."""
    own = [s for s in samples if s.split == "train" and name_key(s.label) not in NO_ACTION]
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

    excerpts = _excerpts(own, samples, job)
    tags = [tag for excerpt in excerpts for tag in excerpt.tags]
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

    fitted = fit_spotter(excerpts, recipe.balance, job.seed, start := starting_point())
    if not getattr(samples, "stretches", None) and _spare_untagged(fitted, excerpts, job.notes):
        fitted = fit_spotter(excerpts, recipe.balance, job.seed, start)
    return TrainedSpotter(fitted, name, samples, job)


def _spare_untagged(fitted: Fitted, excerpts: list[Excerpt], notes: list[str]) -> bool:
    """Where a video's tags seem to be only additions, mark its other clear moments as unsure.

    They were found by a network that had not seen that video. Tell whether there are any.
    """
    videos = []
    for excerpt, found in (pair for fold in fitted.held_out for pair in fold.items()):
        sure, tags = [m for m in found if m.height >= SURE_HEIGHT], [t.sample for t in excerpt.tags]
        known = {moment for _, moment in matched([*tags, *excerpt.unsure], sure, SAME_S)}
        untagged = [Sample(excerpt.path, "", time_s=m.time_s) for m in sure if m not in known]
        if len(untagged) >= max(LEAST_UNTAGGED, len(known) + 1) and excerpt in excerpts:
            excerpt.unsure.extend(untagged)
            videos.append(excerpt.path.name)
    if videos:
        note(
            notes,
            f"Most clear moments in {listed(sorted(set(videos)))} have no tag. They are not "
            'learnt as "no action". For a table of corrections alone, use --from MODEL.',
        )
    return bool(videos)


def train_from(model: Model, name: str, samples: Sequence[Sample], job: Job) -> TrainedSpotter:
    """Correct a model of moments. A row with a label such as `no action` marks a false moment."""
    if not isinstance(model, Spotter):
        raise UsageError("--from needs a model of moments. To add to the sports, use --extend")
    own = by_path(sample for sample in samples if sample.split == "train")
    if not own or not all(sample.is_timed for sample in samples):
        raise DataError(f"{name}: --from needs training rows, and a time in every row")
    stretches = {path: around(rows, video_length(path) or 0) for path, rows in own.items()}
    videos, unsure = [], _unsure(samples)
    for path, record in tagged_records(stretches, _following(samples, job, model.pose), job.notes):
        tags = [sample for sample in own[path] if name_key(sample.label) not in NO_ACTION]
        false = [sample for sample in own[path] if sample not in tags]
        videos.append(Corrected.of(model, path, record, stretches[path], tags, false))
    excerpts = [
        excerpt for video in videos for excerpt in video.excerpts(unsure.get(video.path, ()))
    ]
    if not any(tag.candidates for excerpt in excerpts for tag in excerpt.tags):
        raise DataError(f"{name}: no athlete was found at any of its moments")
    fitted = go_on(model, excerpts, job.seed)
    new = TrainedSpotter(fitted, name, samples, job, model)
    (before, standing), (after, kept) = (
        np.sum([video.right(each) for video in videos], axis=0) for each in (model, new)
    )
    rows = sum(len(video.tags) + len(video.false) for video in videos)
    outcome = (
        f"Right of {counted(rows, 'correction')}: {before} before, and {after} after. Of the "
        f"model's {counted(standing, 'other moment')} there, {kept} stay as they were."
    )
    if after + kept < before + standing:
        raise TrainingError(f"{name}: it would make the model worse, so none is saved. {outcome}")
    note(job.notes, outcome)
    fitted = replace(fitted, held_out=[dict(video.judged(new) for video in videos)])
    return TrainedSpotter(fitted, name, samples, job, model)


def _are_short_spans(name: str, samples: Sequence[Sample]) -> bool:
    """True for strokes marked within longer videos. MediaEval's classification task gives spans."""
    if not samples or any(s.end_s is None for s in samples) or task_folder(Path(name)):
        return False
    lengths_s = [(s.end_s or 0) - (s.start_s or 0) for s in samples]
    total_s = sum(video_length(path) or 0 for path in {sample.path for sample in samples})
    return median(lengths_s) <= LONGEST_SPAN_S and sum(lengths_s) < 0.9 * total_s


def _excerpts(own: Sequence[Sample], samples: Sequence[Sample], job: Job) -> list[Excerpt]:
    videos = by_path(own)
    stretches = {p: tagged_stretches(tags, video_length(p) or 0) for p, tags in videos.items()}
    stretches |= getattr(samples, "stretches", {})
    unsure = _unsure(samples)
    return [
        excerpt
        for path, record in tagged_records(stretches, _following(samples, job), job.notes)
        for excerpt in excerpts_of(
            path, videos.get(path, ()), unsure.get(path, ()), record, stretches[path]
        )
    ]


def _unsure(samples: Sequence[Sample]) -> dict[Path, list[Sample]]:
    held_out = (sample for sample in samples if sample.split != "train")
    return by_path((*getattr(samples, "left_out", ()), *held_out))


def _following(samples: Sequence[Sample], job: Job, pose: Path | None = None) -> Following:
    return Following(ray=job.runtime.ray, weights=pose, areas=getattr(samples, "areas", {}))
