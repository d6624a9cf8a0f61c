"""The `Model`, which turns images and clips into predictions, and the ways to get one."""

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
from sportlens.model.vocabulary import built_in
from sportlens.model.zero_shot import check_reads_names, checked_labels, labels_head, sports_head
from sportlens.networks.backbone import find_backbone

# A quick pass moves the unit features by about 0.01 in any one direction. An image that is nearer
# than this to a decision boundary gets the full pass.
CLEAR_MARGIN = 0.012
# An image model answers for a whole video from a frame a second, within these bounds.
VIDEO_FRAMES = (4, 32)
# A broadcast has adverts and studio shots, so sure frames of one class need not be the most. A
# quarter of mistaken frames must not be enough, though, however sure they are.
LEAST_MEAN_SCORE = 0.35
LEAST_KNOWN_SHARE = 0.65  # with this share of known frames, they need not be sure
FORMAT_1_KNOWN_SHARE = 0.25  # a stored model keeps its answers


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one image or clip.

    Attributes:
        path: The file, or None for something that came from memory.
        label: The class, or None when the answer is unknown.
        score: The probability that the best class is right, also when the answer is unknown.
        scores: Every class's probability, best first. What they leave of one is something else's.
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
        return cls(
            path=source_path(source),
            label=classes[order[0]] if known else None,
            score=float(scores[order[0]]),
            scores={classes[index]: float(scores[index]) for index in order},
            start_s=source.start_s if isinstance(source, Span) else None,
            end_s=source.end_s if isinstance(source, Span) else None,
        )


class Model:
    """Classifies images or clips. `sportlens.train`, `load` and `zero_shot` each give one.

    Example:
        model = sportlens.load("model")
        print(model.classes, model.predict("match.jpg").label)
    """

    def __init__(self, parts: ModelParts, encoder: Encoder) -> None:
        self.parts, self.encoder = parts, encoder

    @property
    def classes(self) -> list[str]:
        return list(self.parts.description.classes)

    @property
    def takes_clips(self) -> bool:
        return self.parts.backbone.info.preprocessing.takes_clips

    @property
    def finds_moments(self) -> bool:
        """Whether it spots strokes in the athletes' tracks. Such a model takes clips too."""
        return self.parts.backbone.info.library == "spotter"

    @property
    def tags(self) -> list[str]:
        """The names of the tags that a model of moments gives beside the label."""
        return list(self.tag_values)

    @property
    def tag_values(self) -> dict[str, list[str]]:
        return dict(self.parts.backbone.config["tags"]) if self.finds_moments else {}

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

    def predict_each(self, inputs: Iterable[Source]) -> Iterator[Prediction | UnreadableError]:
        """Yield a result for each input, in order and in constant memory. Errors are yielded too.

        Args:
            inputs: Any number of the things that `predict` takes.

        Example:
            for result in model.predict_each(Path("photos").iterdir()):
                print(result)
        """
        for batch in batched(inputs, self.encoder.batch_size):
            prepared = map_threads(self._prepare, batch)
            readable = [each for each in prepared if not isinstance(each, UnreadableError)]
            rows = iter(self.encoder.encode(readable, self.is_clear) if readable else ())
            for source, each in zip(batch, prepared, strict=True):
                if not isinstance(each, UnreadableError):
                    yield self.decide(source, next(rows)[None])
                elif not self.takes_clips and may_be_video(source):
                    yield self._whole_video(source)
                else:
                    yield each

    def encode(self, sources: Sequence[Source]) -> Floats:
        """Give the features that `predict` would decide on."""
        return self.encoder.encode(map_threads(self.encoder.prepare, sources), self.is_clear)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a folder that predicts offline. It appears whole or not at all.

        Args:
            folder: A new or empty folder.
            overwrite: Whether to replace a model that is there.

        Example:
            sportlens.zero_shot(["tennis", "padel"]).save("rackets")
        """
        write_model(self.parts, Path(folder), overwrite=overwrite)

    def _prepare(self, source: Source) -> Any:
        try:
            return self.encoder.prepare(source)
        except UnreadableError as error:
            return error.bare()

    def video_frames(self, source: Source) -> list[Any]:
        """Prepare the frames by which an image model judges a whole video."""
        size = self.parts.backbone.info.preprocessing
        with open_clip(source, 3 * max(size.width, size.height), warn=True) as clip:
            count = int(np.clip(clip.end_s - clip.start_s, *VIDEO_FRAMES))
            return [self.encoder.prepare(frame) for frame in clip.frames(count)]

    def _whole_video(self, source: Source) -> Prediction | UnreadableError:
        try:
            frames = self.video_frames(source)
        except UnreadableError as error:
            return error.bare()
        return self.decide(source, self.encoder.encode(frames, self.is_clear))

    def is_clear(self, features: Floats) -> bool:
        """Tell whether a quick pass's features give an answer that the full pass would keep."""
        return self.parts.head.margin(features) >= CLEAR_MARGIN

    def decide(self, source: Source, features: Floats) -> Prediction:
        """Decide on one row of features, or on a row for each frame of a video."""
        head, description = self.parts.head, self.parts.description
        known, scores = head.known(features), head.scores(features)
        if description.format_version == 1:
            is_known = known.mean() >= FORMAT_1_KNOWN_SHARE
        else:
            is_sure = (scores * known[:, None]).mean(axis=0).max() >= LEAST_MEAN_SCORE
            is_known = is_sure or known.mean() >= LEAST_KNOWN_SHARE
        mean = (scores[known] if is_known else scores).mean(axis=0)
        return Prediction.of(source, description.classes, mean, is_known)


ModelSource = Model | PathLike | None
"""This is a model, its folder or its Hugging Face name. `None` means the built-in sports."""


def may_be_video(source: Source) -> bool:
    """True for a video, even a damaged one, so that the error names the right cause."""
    kind = mimetypes.guess_type(source_path(source) or "")[0] or ""
    return is_video(source) or (kind.startswith("video/") and not looks_like_image(str(source)))


def load(
    model: PathLike, *, device: str = "auto", precision: Precision = "auto", ray: str | None = None
) -> Model:
    """Open a model that was trained before.

    Args:
        model: Its folder, which needs no network, or its Hugging Face name, with any `@REVISION`.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`. A GPU needs the `torch` extra.
        precision: `auto` runs int8 on a CPU where that agrees with fp32, and `fp32` never does.
        ray: The address of a Ray cluster, over which jobs on many files or streams are spread.

    Example:
        print(sportlens.load("model").predict("match.jpg").label)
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
    """Make a model that needs no training.

    Args:
        labels: The names to choose among, in any language. A picture of something else is
            unknown. The default is the built-in sports.
        backbone: A SigLIP or CLIP model, by its Hugging Face name or its folder.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`. A GPU needs the `torch` extra.
        precision: `auto` runs int8 on a CPU where that agrees with fp32, and `fp32` never does.
        ray: The address of a Ray cluster, over which jobs on many files or streams are spread.

    Example:
        is_soccer = sportlens.zero_shot(["soccer"]).predict("stream.jpg").label is not None
    """
    vocabulary = built_in()
    names = vocabulary.names if labels is None else checked_labels(labels)
    check_reads_names(found := find_backbone(backbone))
    head = (
        sports_head(found, vocabulary) if labels is None else labels_head(found, vocabulary, names)
    )
    description = Description(
        classes=names,
        training_counts=[0] * len(names),
        backbone=found.info,
        recipe={"name": "zero-shot"},
    )
    return Model(
        ModelParts(description, found, head), make_encoder(found, Runtime(device, precision, ray))
    )
