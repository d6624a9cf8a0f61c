"""The predictor."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np

from sportlens.arrays import Floats, Pixels
from sportlens.data.dataset import Dataset
from sportlens.errors import UnreadableError
from sportlens.inference.encoders import make_encoder
from sportlens.inference.features import cached_features
from sportlens.media.images import ImageSource, source_path
from sportlens.models.backbone import find_backbone
from sportlens.models.folder import Description, ModelParts, read_model, write_model
from sportlens.models.zero_shot import built_in_sports, checked_labels, zero_shot_head
from sportlens.options import DEFAULT_BACKBONE, Precision
from sportlens.parallel import batched, map_threads

# A quick pass moves the unit features by about 0.01 in any one direction. An image that is nearer
# than this to a decision boundary gets the full pass.
SETTLED_CLEARANCE = 0.012


@dataclass(frozen=True)
class Prediction:
    path: str | None
    """None for an image that came from memory."""
    label: str | None
    """None when the image is unlike every class."""
    score: float
    """The best class's score, also when the answer is unknown."""
    scores: dict[str, float]
    """Every class, best first. They sum to one."""

    @property
    def best(self) -> str:
        """The best class, also when the answer is unknown."""
        return next(iter(self.scores))


class Model:
    """Comes from `sportlens.train`, `sportlens.load` or `sportlens.zero_shot`."""

    def __init__(self, parts: ModelParts, device: str, precision: Precision) -> None:
        self.parts = parts
        self._encoder = make_encoder(parts.backbone, device, precision)

    @property
    def classes(self) -> list[str]:
        return list(self.parts.description.classes)

    @overload
    def predict(self, images: ImageSource) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, images: Iterable[ImageSource]) -> list[Prediction]: ...
    def predict(self, images: Any) -> Prediction | list[Prediction]:
        """Classify one image, or a list of them. An unreadable one raises `UnreadableError`."""
        is_array = isinstance(images, np.ndarray) and images.ndim != 4
        if is_array or isinstance(images, str | bytes) or not isinstance(images, Iterable):
            return self.predict([images])[0]
        predictions = []
        for result in self.predict_each(images):
            if isinstance(result, UnreadableError):
                raise result
            predictions.append(result)
        return predictions

    def predict_each(self, images: Iterable[ImageSource]) -> Iterator[Prediction | UnreadableError]:
        """One result for each image, in order and in constant memory. Errors are yielded."""
        for batch in batched(images):
            decoded = map_threads(self._pixels, batch)
            readable = [pixels for pixels in decoded if not isinstance(pixels, UnreadableError)]
            rows = iter(self._encoder.encode(np.stack(readable), self._settled) if readable else ())
            for source, pixels in zip(batch, decoded, strict=True):
                if isinstance(pixels, UnreadableError):
                    yield pixels
                else:
                    yield self._prediction(source_path(source), next(rows))

    def features(self, data: Dataset) -> Floats:
        """The features that `predict` would decide on, through the cache."""
        features = cached_features(self._encoder, data, quick=self._encoder.has_quick_pass)
        if self._encoder.has_quick_pass:
            close = np.array([not self._settled(row) for row in features])
            if close.any():
                features[close] = cached_features(self._encoder, data.where(close))
        return features

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a folder that predicts offline. It appears whole or not at all."""
        write_model(self.parts, Path(folder), overwrite=overwrite)

    def _pixels(self, source: ImageSource) -> Pixels | UnreadableError:
        try:
            return self.parts.backbone.info.preprocessing.pixels(source)
        except UnreadableError as error:
            return UnreadableError(error.path, error.cause)  # its traceback would hold the image

    def _settled(self, features: Floats) -> bool:
        return self.parts.head.clearance(features) >= SETTLED_CLEARANCE

    def _prediction(self, path: str | None, features: Floats) -> Prediction:
        head, classes = self.parts.head, self.parts.description.classes
        scores = head.scores(features[None])[0]
        order = np.argsort(-scores, kind="stable")
        return Prediction(
            path=path,
            label=classes[order[0]] if head.known(features[None])[0] else None,
            score=float(scores[order[0]]),
            scores={classes[index]: float(scores[index]) for index in order},
        )


def load(
    folder: str | os.PathLike[str], *, device: str = "auto", precision: Precision = "auto"
) -> Model:
    """Open a model folder. It needs no network."""
    return Model(read_model(Path(folder)), device, precision)


def zero_shot(
    labels: Sequence[str] | None = None,
    *,
    backbone: str = DEFAULT_BACKBONE,
    device: str = "auto",
    precision: Precision = "auto",
) -> Model:
    """A model that needs no training: it chooses among `labels`, or the built-in sports."""
    names = built_in_sports() if labels is None else checked_labels(labels)
    found = find_backbone(backbone)
    head = zero_shot_head(found, names, built_in=labels is None)
    description = Description(
        classes=names,
        training_counts=[0] * len(names),
        backbone=found.info,
        recipe={"name": "zero-shot"},
    )
    return Model(ModelParts(description, found, head), device, precision)
