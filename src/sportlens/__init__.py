"""Tell the sport or stroke in images and video, and learn new classes from a few labels.

model = sportlens.train("photos", "model")
sportlens.load("model").predict("match.jpg").label
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sportlens.core.errors import (
    ClusterError,
    DataError,
    ModelError,
    OutputError,
    SportlensError,
    TrainingError,
    UnreadableError,
    UsageError,
)

if TYPE_CHECKING:
    from sportlens.copies.evidence import export_evidence
    from sportlens.copies.identify import Match, identify
    from sportlens.copies.references import references
    from sportlens.curation.audit import Finding, audit
    from sportlens.curation.frames import frames
    from sportlens.data.labels import read_labels
    from sportlens.data.samples import Sample
    from sportlens.evaluation.detection import TimelineScores
    from sportlens.evaluation.evaluate import evaluate
    from sportlens.evaluation.evaluate_timeline import evaluate_timeline
    from sportlens.evaluation.results import Evaluation
    from sportlens.jobs.resuming import predict_files
    from sportlens.media.clips import Span
    from sportlens.model.exporting.check import onnx_inputs
    from sportlens.model.exporting.export import export
    from sportlens.model.predictor import Model, Prediction, load, zero_shot
    from sportlens.monitor.watch import watch
    from sportlens.segments.cuts import cut_segments
    from sportlens.segments.mediaeval_run import mediaeval_submission
    from sportlens.segments.segment import Segment
    from sportlens.segments.timeline import timeline, timelines
    from sportlens.training.compare import compare
    from sportlens.training.train import train
    from sportlens.web.serve import serve

__all__ = [
    "ClusterError",
    "DataError",
    "Evaluation",
    "Finding",
    "Match",
    "Model",
    "ModelError",
    "OutputError",
    "Prediction",
    "Sample",
    "Segment",
    "Span",
    "SportlensError",
    "TimelineScores",
    "TrainingError",
    "UnreadableError",
    "UsageError",
    "audit",
    "compare",
    "cut_segments",
    "evaluate",
    "evaluate_timeline",
    "export",
    "export_evidence",
    "frames",
    "identify",
    "load",
    "mediaeval_submission",
    "onnx_inputs",
    "predict_files",
    "read_labels",
    "references",
    "serve",
    "timeline",
    "timelines",
    "train",
    "watch",
    "zero_shot",
]

# Imported on first use, so that `sportlens --help` loads no numerical library.
_HOMES = {
    "Evaluation": "evaluation.results",
    "Finding": "curation.audit",
    "Match": "copies.identify",
    "Model": "model.predictor",
    "Prediction": "model.predictor",
    "Sample": "data.samples",
    "Segment": "segments.segment",
    "Span": "media.clips",
    "TimelineScores": "evaluation.detection",
    "audit": "curation.audit",
    "compare": "training.compare",
    "cut_segments": "segments.cuts",
    "evaluate": "evaluation.evaluate",
    "evaluate_timeline": "evaluation.evaluate_timeline",
    "export": "model.exporting.export",
    "export_evidence": "copies.evidence",
    "frames": "curation.frames",
    "identify": "copies.identify",
    "load": "model.predictor",
    "mediaeval_submission": "segments.mediaeval_run",
    "onnx_inputs": "model.exporting.check",
    "predict_files": "jobs.resuming",
    "read_labels": "data.labels",
    "references": "copies.references",
    "serve": "web.serve",
    "timeline": "segments.timeline",
    "timelines": "segments.timeline",
    "train": "training.train",
    "watch": "monitor.watch",
    "zero_shot": "model.predictor",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'sportlens' has no attribute {name!r}")
        return getattr(import_module(f"sportlens.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
