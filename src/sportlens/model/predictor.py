"""The predictor."""

import mimetypes
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.core.errors import UnreadableError
from sportlens.core.options import DEFAULT_BACKBONE, PathLike, Precision, Runtime
from sportlens.core.parallel import batched, map_threads
from sportlens.media.clips import Source, Span, is_video, open_clip, source_path
from sportlens.media.images import looks_like_image
from sportlens.model.encoder import Encoder
from sportlens.model.encoders import make_encoder
from sportlens.model.folder import Description, ModelParts, find_model, read_model, write_model
from sportlens.model.zero_shot import built_in_sports, checked_labels, zero_shot_head
from sportlens.networks.backbone import find_backbone

# A quick pass moves the unit features by about 0.01 in any one direction. An image that is nearer
# than this to a decision boundary gets the full pass.
CLEAR_MARGIN = 0.012
# An image model's answer for a whole video.
VIDEO_FRAMES = (4, 32)  # a frame a second, within these bounds
LEAST_KNOWN_SHARE = 0.25  # of them; a broadcast has its adverts and studio shots


@dataclass(frozen=True)
class Prediction:
    path: str | None
    """None for what came from memory."""
    label: str | None
    """None when it is unlike every class."""
    score: float
    """The best class's score, also when the answer is unknown."""
    scores: dict[str, float]
    """Every class, best first. They sum to one."""
    start_s: float | None = None
    """With `end_s`: the span of the file, if one was given."""
    end_s: float | None = None

    @property
    def best(self) -> str:
        """The best class, also when the answer is unknown."""
        return next(iter(self.scores))

    @classmethod
    def of(cls, source: Source, classes: list[str], scores: Floats, known: bool) -> "Prediction":
        order = np.argsort(-scores, kind="stable")
        return cls(
            path=source_path(source),
            label=classes[order[0]] if known else None,
            score=float(scores[order[0]]),
            scores={classes[index]: float(scores[index]) for index in order},
            start_s=source.start_s if isinstance(source, Span) else None,
            end_s=source.end_s if isinstance(source, Span) else None,
        )


class Model:
    """Comes from `sportlens.train`, `sportlens.load` or `sportlens.zero_shot`."""

    def __init__(self, parts: ModelParts, encoder: Encoder) -> None:
        self.parts, self.encoder = parts, encoder

    @property
    def classes(self) -> list[str]:
        return list(self.parts.description.classes)

    @property
    def takes_clips(self) -> bool:
        return self.parts.backbone.info.preprocessing.takes_clips

    @overload
    def predict(self, inputs: Source) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, inputs: Iterable[Source]) -> list[Prediction]: ...
    def predict(self, inputs: Any) -> Prediction | list[Prediction]:
        """Classify one image or clip, or a list. An unreadable one raises `UnreadableError`."""
        is_one_array = isinstance(inputs, np.ndarray) and inputs.ndim != 4 + self.takes_clips
        if is_one_array or isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
            return self.predict([inputs])[0]
        predictions = []
        for result in self.predict_each(inputs):
            if isinstance(result, UnreadableError):
                raise result
            predictions.append(result)
        return predictions

    def predict_each(self, inputs: Iterable[Source]) -> Iterator[Prediction | UnreadableError]:
        """One result for each input, in order and in constant memory. Errors are yielded."""
        for batch in batched(inputs, self.encoder.batch_size):
            prepared = map_threads(self._prepare, batch)
            readable = [each for each in prepared if not isinstance(each, UnreadableError)]
            rows = iter(self.encoder.encode(readable, self.is_clear) if readable else ())
            for source, each in zip(batch, prepared, strict=True):
                if not isinstance(each, UnreadableError):
                    yield self._prediction(source, next(rows)[None])
                elif not self.takes_clips and _may_be_video(source):
                    yield self._whole_video(source)
                else:
                    yield each

    def encode(self, sources: Sequence[Source]) -> Floats:
        """The features that `predict` would decide on."""
        return self.encoder.encode(map_threads(self.encoder.prepare, sources), self.is_clear)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a folder that predicts offline. It appears whole or not at all."""
        write_model(self.parts, Path(folder), overwrite=overwrite)

    def _prepare(self, source: Source) -> Any:
        try:
            return self.encoder.prepare(source)
        except UnreadableError as error:
            return error.bare()

    def _whole_video(self, source: Source) -> Prediction | UnreadableError:
        size = self.parts.backbone.info.preprocessing
        try:
            with open_clip(source, 3 * max(size.width, size.height), warn=True) as clip:
                count = int(np.clip(clip.end_s - clip.start_s, *VIDEO_FRAMES))
                frames = [self.encoder.prepare(frame) for frame in clip.frames(count)]
        except UnreadableError as error:
            return error.bare()
        return self._prediction(source, self.encoder.encode(frames, self.is_clear))

    def is_clear(self, features: Floats) -> bool:
        return self.parts.head.margin(features) >= CLEAR_MARGIN

    def _prediction(self, source: Source, features: Floats) -> Prediction:
        """`features` has one row, or one for each frame of a video."""
        head, classes = self.parts.head, self.parts.description.classes
        known = head.known(features)
        is_known = known.mean() >= LEAST_KNOWN_SHARE
        scores = head.scores(features[known] if is_known else features).mean(axis=0)
        return Prediction.of(source, classes, scores, is_known)


ModelSource = Model | PathLike | None
"""A model, its folder or Hugging Face name, or with `None` the built-in sports."""


def _may_be_video(source: Source) -> bool:
    """Also a damaged one, so that its error is about the video."""
    kind = mimetypes.guess_type(source_path(source) or "")[0] or ""
    return is_video(source) or (kind.startswith("video/") and not looks_like_image(str(source)))


def load(
    model: PathLike, *, device: str = "auto", precision: Precision = "auto", ray: str | None = None
) -> Model:
    """Open a model folder, which needs no network, or fetch one by its Hugging Face name.

    With `ray`, jobs over many files or streams are spread over the cluster at that address.
    """
    runtime, parts = Runtime(device, precision, ray), read_model(find_model(model))
    return Model(parts, make_encoder(parts.backbone, runtime))


def as_model(model: ModelSource) -> Model:
    return model if isinstance(model, Model) else zero_shot() if model is None else load(model)


def zero_shot(
    labels: Sequence[str] | None = None,
    *,
    backbone: str = DEFAULT_BACKBONE,
    device: str = "auto",
    precision: Precision = "auto",
    ray: str | None = None,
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
    return Model(
        ModelParts(description, found, head), make_encoder(found, Runtime(device, precision, ray))
    )
