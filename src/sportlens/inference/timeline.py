"""`sportlens.timeline`."""

import os
from pathlib import Path

from sportlens.errors import UsageError
from sportlens.inference.actions import find_actions
from sportlens.inference.model import Model, as_model
from sportlens.inference.scenes import Scenes
from sportlens.inference.segments import Segment
from sportlens.media.clips import warn_if_short
from sportlens.media.video import open_video
from sportlens.options import DEFAULT_STEP_S
from sportlens.progress import progress


def timeline(
    video: str | os.PathLike[str],
    model: Model | str | os.PathLike[str] | None = None,
    *,
    step: float = DEFAULT_STEP_S,
) -> list[Segment]:
    """An image model's segments cover the whole video. A clip model's are its actions alone.

    An image model first looks at a frame in every `step` seconds.
    """
    check_step(step)
    model, path = as_model(model), os.fspath(video)
    size = model.parts.backbone.info.preprocessing
    with (
        open_video(Path(path), 3 * max(size.width, size.height)) as opened,
        progress(f"Seconds of {Path(path).name}", int(opened.duration_s)) as advance,
    ):
        warn_if_short(opened, path)
        if model.takes_clips:
            return find_actions(model, path, opened.duration_s, advance)
        return Scenes(model, opened, step).segments(path, advance)


def check_step(step: float) -> None:
    if not 0.2 <= step <= 60:
        raise UsageError("--step must be from 0.2 to 60 seconds")
