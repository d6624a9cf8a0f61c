"""The built-in model of racket sports. scripts/fit_strokes.py fits it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from sportlens.core.options import Runtime
from sportlens.spotting.folder import read_spotter
from sportlens.spotting.spotter import Spotter

FOLDER = Path(__file__).with_name("strokes")
SERVE, FOREHAND, BACKHAND, HIT = CLASSES = ("serve", "forehand", "backhand", "hit")
"""A `HIT` is a stroke whose hand is unsure."""


def strokes(*, ray: str | None = None) -> Spotter:
    """Give the built-in model, which finds the hits of racket sports with no training.

    Args:
        ray: The address of a Ray cluster, over which a video's parts are spread.

    Example:
        for hit in sportlens.timeline("match.mp4", sportlens.strokes()):
            print(hit.time_s, hit.rally, hit.side, hit.label)
    """
    return read_spotter(FOLDER, Runtime(ray=ray), has_pose=False)


_starts: ContextVar[Callable[[], Spotter | None]] = ContextVar("starts", default=strokes)


def starting_point() -> Spotter | None:
    """Give the model whose networks a training may start from."""
    return _starts.get()()


@contextmanager
def replaced_by(model: Spotter | None) -> Iterator[None]:
    """Let trainings start from another model or none, to measure on what the built-in has seen."""
    token = _starts.set(lambda: model)
    try:
        yield
    finally:
        _starts.reset(token)
