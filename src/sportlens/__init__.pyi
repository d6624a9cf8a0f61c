# The public names. lazy_loader reads this file at run time, and takes only relative imports.

from .athletes.poses import Poses
from .catalogue.indexing import IndexResult, index
from .catalogue.results import Hit
from .catalogue.searching import search
from .copies.evidence import export_evidence
from .copies.identify import Match, identify
from .copies.references import references
from .core.errors import (
    ClusterError,
    DataError,
    ModelError,
    OutputError,
    SportlensError,
    TrainingError,
    UnreadableError,
    UsageError,
)
from .curation.audit import audit
from .curation.findings import Finding
from .curation.frames import frames
from .data.labels import read_labels
from .data.samples import Sample
from .evaluation.detection import TimelineScores
from .evaluation.evaluate import evaluate
from .evaluation.evaluate_timeline import evaluate_timeline
from .evaluation.results import Evaluation
from .jobs.posing import poses
from .jobs.resuming import predict_files
from .matches.figures import Rally
from .matches.report import Report, report
from .media.clips import Span
from .model.base import Model, Prediction
from .model.classifier import Classifier, zero_shot
from .model.exporting.check import onnx_inputs
from .model.exporting.export import export
from .model.loading import load
from .monitor.watch import watch
from .outputs.choosing import choose_segments
from .outputs.cuts import cut_segments
from .outputs.editors import write_edit
from .outputs.reels import write_reel
from .outputs.skeletons import draw_poses
from .segments.mediaeval_run import mediaeval_submission
from .segments.segment import MomentSegment, Segment
from .segments.timeline import timeline, timelines
from .spotting.built_in import strokes
from .spotting.spotter import Spotter
from .training.compare import compare
from .training.train import train
from .web.review import review
from .web.serve import serve

__all__ = [
    "Classifier",
    "ClusterError",
    "DataError",
    "Evaluation",
    "Finding",
    "Hit",
    "IndexResult",
    "Match",
    "Model",
    "ModelError",
    "MomentSegment",
    "OutputError",
    "Poses",
    "Prediction",
    "Rally",
    "Report",
    "Sample",
    "Segment",
    "Span",
    "SportlensError",
    "Spotter",
    "TimelineScores",
    "TrainingError",
    "UnreadableError",
    "UsageError",
    "audit",
    "choose_segments",
    "compare",
    "cut_segments",
    "draw_poses",
    "evaluate",
    "evaluate_timeline",
    "export",
    "export_evidence",
    "frames",
    "identify",
    "index",
    "load",
    "mediaeval_submission",
    "onnx_inputs",
    "poses",
    "predict_files",
    "read_labels",
    "references",
    "report",
    "review",
    "search",
    "serve",
    "strokes",
    "timeline",
    "timelines",
    "train",
    "watch",
    "write_edit",
    "write_reel",
    "zero_shot",
]
