"""The `Classifier`, which turns images and clips into predictions."""

import mimetypes
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.core.errors import UnreadableError
from sportlens.core.options import DEFAULT_BACKBONE, Precision, Runtime
from sportlens.core.parallel import batched, in_order
from sportlens.media.clips import Source, is_video, open_clip, source_path
from sportlens.media.images import looks_like_image
from sportlens.model.base import Model, Prediction
from sportlens.model.encoders import Encoder, make_encoder
from sportlens.model.folder import Description, ModelParts, write_model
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

Answer = tuple[Floats, bool]
"""Each class's score, and whether the input shows one of them at all."""


class Classifier(Model):
    """A backbone and a head, which give one class for each image or clip."""

    def __init__(self, parts: ModelParts, encoder: Encoder) -> None:
        self.parts, self.encoder = parts, encoder
        self._classes, self.trained_on = parts.description.classes, parts.trained_on
        self.takes_clips = parts.backbone.info.preprocessing.takes_clips

    def predict_each(self, inputs: Iterable[Source]) -> Iterator[Prediction | UnreadableError]:
        for batch in in_order(self._predictions, batched(inputs, self.encoder.batch_size)):
            yield from batch

    def _predictions(self, batch: Sequence[Source]) -> list[Prediction | UnreadableError]:
        return [
            Prediction.of(source, self.classes, *each) if isinstance(each, tuple) else each
            for source, each in zip(batch, self.answers(batch), strict=True)
        ]

    def answers(self, batch: Sequence[Source]) -> list[Answer | UnreadableError]:
        """Take one batch through the decoder, the backbone and the head."""
        prepared = self.encoder.prepare_each(batch)
        readable = [each for each in prepared if not isinstance(each, UnreadableError)]
        found: Iterator[Answer] = iter(())
        if readable:
            scores, known = self.parts.head.answers(self.encoder.encode(readable, self.is_clear))
            found = zip(scores, known.tolist(), strict=True)

        def failed(source: Source, error: UnreadableError) -> Answer | UnreadableError:
            is_video = not self.takes_clips and may_be_video(source)
            return self._whole_video(source) if is_video else error

        return [
            failed(source, each) if isinstance(each, UnreadableError) else next(found)
            for source, each in zip(batch, prepared, strict=True)
        ]

    def encode(self, sources: Sequence[Source]) -> Floats:
        """Give the features that `predict` would decide on."""
        return self.encoder.encode(self.encoder.prepare_all(sources), self.is_clear)

    def write(self, folder: Path, replaces: Mapping[str, str | None]) -> None:
        write_model(self.parts, folder, replaces=replaces)

    def video_frames(self, source: Source) -> list[Any]:
        """Prepare the frames by which an image model judges a whole video."""
        size = self.parts.backbone.info.preprocessing
        with open_clip(source, 3 * max(size.width, size.height), warn=True) as clip:
            count = int(np.clip(clip.end_s - clip.start_s, *VIDEO_FRAMES))
            return [self.encoder.prepare(frame) for frame in clip.frames(count)]

    def _whole_video(self, source: Source) -> Answer | UnreadableError:
        try:
            frames = self.video_frames(source)
        except UnreadableError as error:
            return error.bare()
        return self._video_answer(self.encoder.encode(frames, self.is_clear))

    def is_clear(self, features: Floats) -> bool:
        """Tell whether a quick pass's features give an answer that the full pass would keep."""
        return self.parts.head.margin(features) >= CLEAR_MARGIN

    def decide(self, source: Source, features: Floats) -> Prediction:
        """Decide on one row of features, or on a row for each frame of a video."""
        return Prediction.of(source, self.classes, *self._video_answer(features))

    def _video_answer(self, features: Floats) -> Answer:
        scores, known = self.parts.head.answers(features)
        if self.parts.description.format_version == 1:
            is_known = known.mean() >= FORMAT_1_KNOWN_SHARE
        else:
            is_sure = (scores * known[:, None]).mean(axis=0).max() >= LEAST_MEAN_SCORE
            is_known = is_sure or known.mean() >= LEAST_KNOWN_SHARE
        return (scores[known] if is_known else scores).mean(axis=0), bool(is_known)


def may_be_video(source: Source) -> bool:
    """True for a video, even a damaged one, so that the error names the right cause."""
    if isinstance(source, bytes):  # An upload has no name, but an MP4 file starts in this way.
        return is_video(source) or (source[4:8] == b"ftyp" and not looks_like_image(source))
    kind = mimetypes.guess_type(source_path(source) or "")[0] or ""
    return is_video(source) or (kind.startswith("video/") and not looks_like_image(str(source)))


def zero_shot(
    labels: Sequence[str] | None = None,
    *,
    backbone: str = DEFAULT_BACKBONE,
    device: str = "auto",
    precision: Precision = "auto",
    ray: str | None = None,
) -> Classifier:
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
    return Classifier(
        ModelParts(description, found, head), make_encoder(found, Runtime(device, precision, ray))
    )
