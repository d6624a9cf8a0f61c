"""What every model offers, and its answer for one image or clip."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.core.errors import UnreadableError
from sportlens.core.options import PathLike
from sportlens.media.clips import Source, Span, source_path
from sportlens.model.folder import check_output


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one image or clip.

    Attributes:
        path: The file, or None for something that came from memory.
        label: The class, or None when the answer is unknown.
        score: The probability that the best class is right, also when the answer is unknown.
        scores: Every class's probability, best first. They may sum to less than one.
        start_s: The start of the span, if a `Span` was given.
        end_s: The end of that span.

    Example:
        answer = sportlens.zero_shot().predict("match.jpg")
        print(answer.label if answer.score > 0.9 else "not sure")
    """

    path: str | None
    label: str | None
    score: float
    scores: dict[str, float]
    start_s: float | None = None
    end_s: float | None = None

    @property
    def best(self) -> str:
        """The best class, also when the answer is unknown."""
        return next(iter(self.scores))

    @classmethod
    def of(cls, source: Source, classes: list[str], scores: Floats, known: bool) -> "Prediction":
        order = np.argsort(-scores, kind="stable")
        names, values = [classes[index] for index in order.tolist()], scores[order].tolist()
        return cls(
            path=source_path(source),
            label=names[0] if known else None,
            score=values[0],
            scores=dict(zip(names, values, strict=True)),
            start_s=source.start_s if isinstance(source, Span) else None,
            end_s=source.end_s if isinstance(source, Span) else None,
        )


class Model(ABC):
    """Names what is in images or clips. `sportlens.train`, `load` and `zero_shot` each give one.

    It is a `Classifier`, or else a `Spotter`, which finds moments in the athletes' poses.

    Example:
        model = sportlens.load("model")
        print(model.classes, model.predict("match.jpg").label)
    """

    _classes: Sequence[str]
    takes_clips: bool
    finds_moments = False
    """Whether it is a `Spotter`. Such a model takes clips too."""
    trained_on: frozenset[int]
    """The `fingerprint` of each file or span used in training, which `evaluate` leaves out."""
    folder: Path | None = None
    """Where it was loaded from."""

    @property
    def classes(self) -> list[str]:
        return list(self._classes)

    @property
    def tags(self) -> list[str]:
        """The names of the tags that a model of moments gives beside the label."""
        return list(self.tag_values)

    @property
    def tag_values(self) -> dict[str, list[str]]:
        return {}

    @overload
    def predict(self, inputs: Source) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, inputs: Iterable[Source]) -> list[Prediction]: ...
    def predict(self, inputs: Any) -> Prediction | list[Prediction]:
        """Classify one image or clip, or a list. An unreadable one raises `UnreadableError`.

        Args:
            inputs: A path, bytes, a PIL image, an RGB array or a `Span`, or a list of those.

        Example:
            first, second = model.predict(["a.jpg", sportlens.Span("match.mp4", 10, 20)])
        """
        is_one_array = isinstance(inputs, np.ndarray) and inputs.ndim != 4 + self.takes_clips
        if is_one_array or isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
            return self.predict([inputs])[0]
        predictions = []
        for result in self.predict_each(inputs):
            if isinstance(result, UnreadableError):
                raise result
            predictions.append(result)
        return predictions

    @abstractmethod
    def predict_each(self, inputs: Iterable[Source]) -> Iterator[Prediction | UnreadableError]:
        """Yield a result for each input, in order and in constant memory. Errors are yielded too.

        Args:
            inputs: Any number of the things that `predict` takes.

        Example:
            for result in model.predict_each(Path("photos").iterdir()):
                print(result)
        """

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a folder that predicts offline. It appears whole or not at all.

        Args:
            folder: A new or empty folder.
            overwrite: Whether to replace a model that is there.

        Example:
            sportlens.zero_shot(["tennis", "padel"]).save("rackets")
        """
        self.write(Path(folder), check_output(Path(folder), overwrite=overwrite))

    @abstractmethod
    def write(self, folder: Path, replaces: Mapping[str, str | None]) -> None:
        """Write the folder. `replaces` is what `check_output` gave for it."""
