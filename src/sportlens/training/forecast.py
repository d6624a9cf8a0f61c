"""Tells how long the remaining runs of a comparison will take."""

from collections.abc import Sequence

from sportlens.core.messages import counted, log
from sportlens.evaluation.summary import duration
from sportlens.training.recipe import Recipe


class Forecast:
    """Scales the time of the runs so far by how much work the other runs' recipes ask for."""

    def __init__(self, waiting: Sequence[Recipe]) -> None:
        self._waiting = list(waiting)
        self._finished: list[tuple[Recipe, float]] = []

    def under_way(self, recipe: Recipe, most_seconds: float) -> None:
        """Speak after the first epoch of the first run that fine-tunes."""
        if not any(done.stages for done, _ in self._finished):
            seconds = most_seconds * sum(map(_work, self._waiting)) / _work(recipe)
            runs = counted(len(self._waiting), "run")
            log.info("%s: about %s in all, or less if steps stop early", runs, duration(seconds))

    def finished(self, recipe: Recipe, seconds: float) -> None:
        self._waiting.remove(recipe)
        self._finished.append((recipe, seconds))
        # A frozen backbone's time says nothing about fine-tuning.
        tunes = any(each.stages for each in self._waiting)
        like = [(each, spent) for each, spent in self._finished if bool(each.stages) == tunes]
        if like and self._waiting:
            pace = sum(spent for _, spent in like) / sum(_work(each) for each, _ in like)
            left = duration(pace * sum(map(_work, self._waiting)))
            log.info("%s to go: about %s", counted(len(self._waiting), "run"), left)


def _work(recipe: Recipe) -> float:
    """Count passes through the network, for each sample. A frozen backbone makes one."""
    stages = (stage for stage in recipe.stages if not stage.optional)
    passes = sum(step.epochs * step.passes for stage in stages for step in stage.steps)
    return max(passes, 1) * (2 if recipe.background_erasing.alpha else 1)
