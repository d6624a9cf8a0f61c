"""Writes the HTML report of a model's evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sportlens.core.pages import load_template, write_page
from sportlens.core.parallel import map_threads
from sportlens.data.samples import name_key
from sportlens.evaluation import plots
from sportlens.evaluation.history import StageHistory
from sportlens.evaluation.moment_scores import Slip
from sportlens.evaluation.results import Evaluation
from sportlens.evaluation.summary import advice, duration, interval, moment_outcome, percent
from sportlens.evaluation.thumbnails import skeleton_strip, thumbnail

MISTAKES = 24
MOST_SLIPS = 6  # of each kind


@dataclass(frozen=True)
class Mistake:
    file: str
    truth: str
    answer: str
    score: float
    unknown: bool
    thumbnail: str


def write_report(evaluation: Evaluation, path: Path, history: Sequence[StageHistory] = ()) -> None:
    metrics, samples = evaluation.metrics, evaluation.data.samples
    spellings = {name_key(name): name for name in evaluation.model.classes}
    labels = [spellings.setdefault(name_key(sample.label), sample.label) for sample in samples]
    filters = {"percent": percent, "interval": interval, "duration": duration}
    write_page(
        path,
        load_template(__package__, "report.html", **filters),
        stages=[(stage, plots.curves(stage)) for stage in history if stage.epochs],
        evaluation=evaluation,
        outcome=moment_outcome(evaluation.moments, metrics) if evaluation.moments else None,
        advice=advice(metrics, evaluation.noun, evaluation.moments),
        metrics=metrics,
        figures=evaluation.headline,
        noun=evaluation.noun,
        slips=_slips(evaluation),
        attributes=[
            (a, plots.confusion_matrix(a.confusion, a.values, 0.6)) for a in evaluation.attributes
        ],
        classes=evaluation.class_rows,
        matrix=plots.confusion_matrix(metrics.confusion, evaluation.model.classes)
        if metrics.images
        else None,
        matrix_classes=plots.MATRIX_CLASSES,
        calibration=plots.calibration_curve(metrics) if metrics.calibration else None,
        map=plots.similarity_map(evaluation.features, labels) if len(samples) >= 4 else None,
        mistakes=[] if evaluation.moments else _worst_mistakes(evaluation),
    )


def _slips(evaluation: Evaluation) -> list[tuple[str, int, list[tuple[Slip, str]]]]:
    """Give each kind of slip with its count, and some from all over with their film strips."""
    slips, kinds = evaluation.moments.slips if evaluation.moments else [], []
    for kind in ("missed", "false", "mislabelled"):
        if own := [slip for slip in slips if slip.kind == kind]:
            rows = np.unique(np.linspace(0, len(own) - 1, MOST_SLIPS).round().astype(int))
            shown = [own[row] for row in rows]
            strips = map_threads(skeleton_strip, shown)
            kinds.append((kind, len(own), list(zip(shown, strips, strict=True))))
    return kinds


def _worst_mistakes(evaluation: Evaluation) -> list[Mistake]:
    """List wrong answers, the most confident first. Those that were answered unknown come last."""
    answers = evaluation.answers
    best, scores = answers.best, answers.scores.max(axis=1)
    wrong = np.flatnonzero(np.where(answers.truth < 0, answers.known, best != answers.truth))
    mistakes = []
    for row in wrong[np.lexsort((-scores[wrong], ~answers.known[wrong]))][:MISTAKES]:
        sample = evaluation.data.samples[row]
        mistakes.append(
            Mistake(
                file=str(replace(sample, path=Path(*sample.path.parts[-2:]))),
                truth=sample.label,
                answer=evaluation.model.classes[best[row]],
                score=float(scores[row]),
                unknown=not answers.known[row],
                thumbnail=thumbnail(sample, is_clip=evaluation.data.has_clips),
            )
        )
    return mistakes
