"""Tell the sport or stroke in images and video, and learn new classes from a few labels.

model = sportlens.train("photos", "model")
sportlens.load("model").predict("match.jpg").label
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sportlens.errors import (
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
    from sportlens.data.labels import read_labels
    from sportlens.data.samples import Sample
    from sportlens.evaluation.detection import TimelineScores
    from sportlens.evaluation.evaluate import evaluate
    from sportlens.evaluation.evaluate_timeline import evaluate_timeline
    from sportlens.evaluation.evaluation import Evaluation
    from sportlens.evaluation.timeline_clips import cut_segments
    from sportlens.inference.archive import predict_files
    from sportlens.inference.export.check import onnx_inputs
    from sportlens.inference.export.export import export
    from sportlens.inference.model import Model, Prediction, load, zero_shot
    from sportlens.inference.segments import Segment
    from sportlens.inference.submission import mediaeval_submission
    from sportlens.inference.timeline import timeline, timelines
    from sportlens.media.clips import Span
    from sportlens.monitor.bundles import export_evidence
    from sportlens.monitor.copies.identify import Match, identify
    from sportlens.monitor.copies.references import references
    from sportlens.monitor.serve import serve
    from sportlens.monitor.watch import watch
    from sportlens.training.audit import Finding, audit
    from sportlens.training.compare import compare
    from sportlens.training.frames import frames
    from sportlens.training.train import train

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
    "Evaluation": "evaluation.evaluation",
    "Finding": "training.audit",
    "Match": "monitor.copies.identify",
    "Model": "inference.model",
    "Prediction": "inference.model",
    "Sample": "data.samples",
    "Segment": "inference.segments",
    "Span": "media.clips",
    "TimelineScores": "evaluation.detection",
    "audit": "training.audit",
    "compare": "training.compare",
    "cut_segments": "evaluation.timeline_clips",
    "evaluate": "evaluation.evaluate",
    "evaluate_timeline": "evaluation.evaluate_timeline",
    "export": "inference.export.export",
    "export_evidence": "monitor.bundles",
    "frames": "training.frames",
    "identify": "monitor.copies.identify",
    "load": "inference.model",
    "mediaeval_submission": "inference.submission",
    "onnx_inputs": "inference.export.check",
    "predict_files": "inference.archive",
    "read_labels": "data.labels",
    "references": "monitor.copies.references",
    "serve": "monitor.serve",
    "timeline": "inference.timeline",
    "timelines": "inference.timeline",
    "train": "training.train",
    "watch": "monitor.watch",
    "zero_shot": "inference.model",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'sportlens' has no attribute {name!r}")
        return getattr(import_module(f"sportlens.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
