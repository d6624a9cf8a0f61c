"""Tell the sport or stroke in images and video, and learn new classes from a few labels.

model = sportlens.train("photos", "model")
sportlens.load("model").predict("match.jpg").label
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sportlens.errors import (
    DataError,
    ModelError,
    OutputError,
    SportlensError,
    TrainingError,
    UnreadableError,
    UsageError,
)

if TYPE_CHECKING:
    from sportlens.data.samples import Sample
    from sportlens.evaluation.evaluate import evaluate
    from sportlens.evaluation.evaluation import Evaluation
    from sportlens.inference.model import Model, Prediction, load, zero_shot
    from sportlens.inference.submission import mediaeval_submission
    from sportlens.media.clips import Span
    from sportlens.monitor.watch import watch
    from sportlens.training.compare import compare
    from sportlens.training.frames import frames
    from sportlens.training.train import train

__all__ = [
    "DataError",
    "Evaluation",
    "Model",
    "ModelError",
    "OutputError",
    "Prediction",
    "Sample",
    "Span",
    "SportlensError",
    "TrainingError",
    "UnreadableError",
    "UsageError",
    "compare",
    "evaluate",
    "frames",
    "load",
    "mediaeval_submission",
    "train",
    "watch",
    "zero_shot",
]

# Imported on first use, so that `sportlens --help` loads no numerical library.
_HOMES = {
    "Evaluation": "evaluation.evaluation",
    "Model": "inference.model",
    "Prediction": "inference.model",
    "Sample": "data.samples",
    "Span": "media.clips",
    "compare": "training.compare",
    "evaluate": "evaluation.evaluate",
    "frames": "training.frames",
    "load": "inference.model",
    "mediaeval_submission": "inference.submission",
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
