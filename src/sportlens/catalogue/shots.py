"""Turns a video or a photo into shots, each with its features, its sport and a thumbnail."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sportlens.core.arrays import Floats, unit
from sportlens.core.errors import UnreadableError, UsageError
from sportlens.core.options import DEFAULT_BACKBONE, DEFAULT_STEP_S
from sportlens.core.parallel import map_threads
from sportlens.media.images import read_image, to_jpeg
from sportlens.media.video import Frame
from sportlens.model.classifier import Classifier, may_be_video
from sportlens.model.encoders import has_fast_path
from sportlens.model.loading import ModelSource, as_model
from sportlens.segments.image_segments import SHORTEST, best_path, support_of
from sportlens.segments.timeline import segments_of

WIDTH = 768
THUMBNAIL_SIDE, THUMBNAIL_QUALITY = 288, 65
SAME_SHOT = 0.95  # A frame whose features have this cosine with a shot's goes on that shot.
UNKNOWN = -1
# These are stored as they lie in memory. docs/formats.md describes them.
SHOT = np.dtype(
    [("start_s", "<f4"), ("end_s", "<f4"), ("time_s", "<f4"), ("label", "<i4"), ("score", "<f4")]
)
VECTOR = np.dtype([("scale", "<f4"), ("steps", "i1", WIDTH)])

Records = NDArray[Any]


@dataclass(frozen=True)
class Content:
    """What the index keeps of one file."""

    is_photo: bool
    shots: Records
    """Each shot's `label` is its place in `labels`, or `UNKNOWN`."""
    labels: list[str]
    vectors: Records
    thumbnails: list[bytes]


def labeller_of(source: ModelSource) -> Classifier:
    model = as_model(source)
    if not (isinstance(model, Classifier) and has_fast_path(model.parts.backbone.info)):
        raise UsageError(
            f"the index holds the features of {DEFAULT_BACKBONE}, so it needs a model of images "
            "that the default recipe has trained, or --labels"
        )
    return model


def packed(features: Floats) -> Records:
    """Keep unit features in a byte each, which moves a cosine by about 0.001."""
    vectors, rows = np.zeros(len(features), VECTOR), unit(features.reshape(-1, WIDTH))
    vectors["scale"] = np.abs(rows).max(axis=1, initial=1e-9) / 127
    vectors["steps"] = np.rint(rows / vectors["scale"][:, None])
    return vectors


def unpacked(vectors: Records) -> Floats:
    return np.asarray(vectors["steps"] * vectors["scale"][:, None], np.float32)


def relabelled(model: Classifier, shots: Records, vectors: Records) -> tuple[Records, list[str]]:
    """Label one file's shots from their features, and smooth that as a timeline is smoothed."""
    shots = shots.copy()
    if not len(shots):
        return shots, []
    support, classes = support_of(model.parts.head, unpacked(vectors)), model.classes
    lengths_s = np.maximum(shots["end_s"] - shots["start_s"], 1e-3)
    states = best_path(support * lengths_s[:, None], SHORTEST * DEFAULT_STEP_S / 2)
    shots["score"] = support[np.arange(len(shots)), states]
    return _with_labels(shots, [classes[n] if n < len(classes) else None for n in states])


def read_contents(model: Classifier, paths: list[Path]) -> list[Content | UnreadableError]:
    """Photos go through the model together. Any other file is taken for a video."""

    def read(path: Path) -> tuple[Any, bytes] | UnreadableError:
        try:
            image = read_image(path)
        except UnreadableError as error:
            return error.bare()
        return model.encoder.prepare(image), thumbnail_of(image)

    photos = map_threads(read, paths)
    inputs = [each[0] for each in photos if isinstance(each, tuple)]
    rows = iter(model.encoder.encode(inputs, model.is_clear) if inputs else ())
    results: list[Content | UnreadableError] = []
    for path, photo in zip(paths, photos, strict=True):
        if isinstance(photo, tuple):
            vectors = packed(next(rows)[None])
            shots, labels = relabelled(model, np.zeros(1, SHOT), vectors)
            results.append(Content(True, shots, labels, vectors, [photo[1]]))
            continue
        try:
            results.append(_video_content(model, path) if may_be_video(path) else photo)
        except UnreadableError as error:
            results.append(error.bare())
    return results


def _video_content(model: Classifier, path: Path) -> Content:
    """Cut each segment of the timeline into shots, where the frames that were looked at differ."""
    looks: dict[float, tuple[Floats, bytes]] = {}

    def keep(frame: Frame, features: Floats) -> None:
        looks[frame.time_s] = unit(features), thumbnail_of(frame.image)

    segments = segments_of(str(path), model, DEFAULT_STEP_S, keep)
    times, rows, names, kept = sorted(looks), [], [], []
    for segment in segments:
        first, end = (bisect_left(times, s - 1e-3) for s in (segment.start_s, segment.end_s))
        shown: list[float] = []
        starts = [segment.start_s]
        for before_s, time_s in zip([0, *times[first:end]], times[first:end], strict=False):
            if not shown or looks[time_s][0] @ looks[shown[-1]][0] < SAME_SHOT:
                # Any frame that was passed over between the two resembled the earlier one.
                starts += [time_s - min(time_s - before_s, DEFAULT_STEP_S) / 2] * bool(shown)
                shown.append(time_s)
        for time_s, span in zip(shown, pairwise([*starts, segment.end_s]), strict=False):
            rows.append((*span, time_s, UNKNOWN, segment.score))
            names.append(segment.label)
            kept.append(looks[time_s])
    shots, labels = _with_labels(np.array(rows, SHOT), names)
    vectors = packed(np.array([features for features, _ in kept], np.float32))
    return Content(False, shots, labels, vectors, [jpeg for _, jpeg in kept])


def _with_labels(shots: Records, names: list[str | None]) -> tuple[Records, list[str]]:
    labels = list(dict.fromkeys(filter(None, names)))
    shots["label"] = [labels.index(name) if name else UNKNOWN for name in names]
    return shots, labels


def thumbnail_of(image: Image.Image) -> bytes:
    scale = min(THUMBNAIL_SIDE / max(image.size), 1)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    return to_jpeg(image.resize(size, Image.Resampling.BOX), THUMBNAIL_QUALITY)
