"""Comparing an exported file with the library, from raw files on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sportlens.core.errors import ModelError
from sportlens.core.parallel import batched, map_threads
from sportlens.core.progress import progress
from sportlens.media.clips import Source
from sportlens.media.images import read_image
from sportlens.model.base import Prediction
from sportlens.model.classifier import Classifier
from sportlens.model.clip_encoder import ClipEncoder
from sportlens.model.encoders import framed
from sportlens.model.loading import ModelSource, as_model
from sportlens.networks.graphs.sessions import open_session

# The scores' logarithms are compared, so that an error shows also where one class has nearly all.
TOLERANCE = 0.02
INT8_TOLERANCE = 0.5  # it magnifies any difference in rounding, as between two kernels
LEAST_SCORE = 1e-30


def exportable(model: ModelSource) -> Classifier:
    if not isinstance(found := as_model(model), Classifier):
        raise ModelError(
            "A model of moments cannot be exported: following the athletes and choosing among the "
            "peaks are not steps of a graph. Use `sportlens timeline`, which needs no torch."
        )
    return found


def onnx_inputs(model: ModelSource, source: Source) -> dict[str, Any]:
    """Do the steps that lie outside an exported graph, and give its inputs by name.

    Args:
        model: The model that was exported, or its folder.
        source: One image or clip, in any form that `predict` takes.

    Example:
        scores, unknown = session.run(None, sportlens.onnx_inputs("model", "rally.mp4"))
    """
    model = exportable(model)
    size = model.parts.backbone.info.preprocessing
    if isinstance(model.encoder, ClipEncoder):
        from sportlens.model.exporting.clips import footage_inputs

        return footage_inputs(model.encoder.prepare(source))
    if size.frames:
        frames = size.clip_frames(framed(model.parts.backbone, source))
        return {"pixels": np.array([[frame.resize(frames[0].size) for frame in frames]])}
    return {"pixels": np.asarray(read_image(source))[None]}  # type: ignore[arg-type]


def largest_gap(model: Classifier, graph: Path, files: Sequence[Path]) -> float:
    """Find the largest gap between two scores. Another answer, or a large gap, is an error."""
    session, gaps = open_session(graph, "Nothing was exported. Try another backbone"), []

    tolerance = INT8_TOLERANCE if "int8" in model.encoder.name else TOLERANCE

    def compare(name: str, inputs: dict[str, Any], answers: list[Prediction]) -> None:
        for scores, unknown, answer in zip(*session.run(None, inputs), answers, strict=True):
            both = np.array([scores, [answer.scores[name] for name in model.classes]])
            gap = np.ptp(np.log(both.clip(LEAST_SCORE)), axis=0).max()
            label = None if unknown else model.classes[scores.argmax()]
            if not gap <= tolerance or label != answer.label:
                raise ModelError(
                    f"{name}: the graph answers {label or 'unknown'} and the library "
                    f"{answer.label or 'unknown'}, with scores up to {np.exp(gap):.3g} times "
                    "apart. Nothing was exported."
                )
            gaps.append(float(np.ptp(both, axis=0).max()))

    def check(pair: tuple[Path, Prediction]) -> None:
        compare(pair[0].name, onnx_inputs(model, pair[0]), [pair[1]])

    with progress("Checking the graph", len(files)) as advance:
        for batch in batched(files, 8):
            map_threads(check, zip(batch, model.predict(batch), strict=True))
            advance(len(batch))
    size = model.parts.backbone.info.preprocessing
    if not (size.athletes or size.close_up):
        # Also try a batch, and for clips a length that the graph has to sample.
        [one] = onnx_inputs(model, files[-1])["pixels"]
        one = np.concatenate([one, one[::2]]) if model.takes_clips else one
        pixels = np.stack([one, 255 - one])
        compare("a batch", {"pixels": pixels}, model.predict(list(pixels)))
    return max(gaps)
