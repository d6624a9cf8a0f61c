# The public names. lazy_loader reads this file at run time, and takes only relative imports.

from .athletes.poses import Poses
from .catalogue.indexing import IndexResult, index
from .catalogue.results import Hit
from .catalogue.searching import search
from .copies.evidence import export_evidence
from .copies.identify import Match, identify
from .copies.references import IndexedVideo, references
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
from .curation.frames import VideoResult, frames
from .data.dataset import Dataset
from .data.labels import Labels, read_labels
from .data.samples import Sample
from .evaluation.attributes import AttributeResult
from .evaluation.comparison import Combination, Spread, TrainingRun
from .evaluation.detection import TimelineScores
from .evaluation.evaluate import evaluate
from .evaluation.evaluate_timeline import evaluate_timeline
from .evaluation.history import Epoch, StageHistory
from .evaluation.metrics import Answers, CalibrationBin, ClassResult, Estimate, Metrics
from .evaluation.moment_scores import MomentScores, Slip
from .evaluation.results import Evaluation, ModelDescription
from .evaluation.scene_bias import SceneBias
from .evaluation.summary import HeadlineFigure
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
from .monitor.events import (
    DownEvent,
    Event,
    LabelEvent,
    MatchedPair,
    MatchedScreenshot,
    MatchEvent,
    UpEvent,
)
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
from .spotting.learning.train import TrainedSpotter
from .spotting.spotter import Spotter
from .training.compare import compare
from .training.train import TrainedModel, train
from .web.review import review
from .web.serve import serve

__all__ = [
    "Answers",
    "AttributeResult",
    "CalibrationBin",
    "ClassResult",
    "Classifier",
    "ClusterError",
    "Combination",
    "DataError",
    "Dataset",
    "DownEvent",
    "Epoch",
    "Estimate",
    "Evaluation",
    "Event",
    "Finding",
    "HeadlineFigure",
    "Hit",
    "IndexResult",
    "IndexedVideo",
    "LabelEvent",
    "Labels",
    "Match",
    "MatchEvent",
    "MatchedPair",
    "MatchedScreenshot",
    "Metrics",
    "Model",
    "ModelDescription",
    "ModelError",
    "MomentScores",
    "MomentSegment",
    "OutputError",
    "Poses",
    "Prediction",
    "Rally",
    "Report",
    "Sample",
    "SceneBias",
    "Segment",
    "Slip",
    "Span",
    "SportlensError",
    "Spotter",
    "Spread",
    "StageHistory",
    "TimelineScores",
    "TrainedModel",
    "TrainedSpotter",
    "TrainingError",
    "TrainingRun",
    "UnreadableError",
    "UpEvent",
    "UsageError",
    "VideoResult",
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
