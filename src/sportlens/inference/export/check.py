"""Comparing an exported file with the library, from raw files on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sportlens.errors import ModelError
from sportlens.inference.athletes import AthleteEncoder
from sportlens.inference.model import Model
from sportlens.inference.session import open_session
from sportlens.media.clips import Source
from sportlens.media.images import read_image
from sportlens.progress import progress

# Of the scores' logarithms, so that an error shows also where one class has nearly all the score.
TOLERANCE = 0.02
LEAST_SCORE = 1e-30


def onnx_inputs(model: Model, source: Source) -> dict[str, Any]:
    """What the exported graph takes for one image or clip: the steps that are outside it."""
    size = model.parts.backbone.info.preprocessing
    if isinstance(model.encoder, AthleteEncoder):
        from sportlens.inference.export.views import footage_inputs

        return footage_inputs(model.encoder.prepare(source))
    if size.frames:
        frames = size.clip_frames(source)
        return {"pixels": np.array([[frame.resize(frames[0].size) for frame in frames]])}
    return {"pixels": np.asarray(read_image(source))[None]}  # type: ignore[arg-type]


def largest_gap(model: Model, graph: Path, files: Sequence[Path]) -> float:
    """Between any two scores. Another answer, or too large a gap, is an error."""
    session, largest = open_session(graph, "Nothing was exported. Try another backbone"), 0.0
    with progress("Checking the graph", len(files)) as advance:
        for file in files:
            [scores], [unknown] = session.run(["scores", "unknown"], onnx_inputs(model, file))
            answer = model.predict(file)
            both = np.array([scores, [answer.scores[name] for name in model.classes]])
            gap = np.ptp(np.log(both.clip(LEAST_SCORE)), axis=0).max()
            if not gap <= TOLERANCE or unknown != (answer.label is None):
                own = None if unknown else model.classes[scores.argmax()]
                raise ModelError(
                    f"{file.name}: the graph answers {own or 'unknown'} and the library "
                    f"{answer.label or 'unknown'}, with scores up to {np.exp(gap):.3g} times "
                    "apart. Nothing was exported."
                )
            largest = max(largest, float(np.ptp(both, axis=0).max()))
            advance(1)
    return largest
