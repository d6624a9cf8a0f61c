"""Labels unlabelled images and videos with the default model, for a smaller one to learn from."""

import mimetypes
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sportlens.core.arrays import Floats, softmax, unit
from sportlens.core.cache import Files, code_digest, digest, private_entry
from sportlens.core.errors import UnreadableError
from sportlens.core.messages import log
from sportlens.core.options import DEFAULT_BACKBONE, Runtime
from sportlens.core.progress import progress
from sportlens.core.storage import Scratch
from sportlens.data.dataset import Dataset, DataSource, read_samples, scan
from sportlens.data.samples import Sample
from sportlens.jobs.features import cached_features
from sportlens.media.digests import file_digest
from sportlens.media.files import files_in
from sportlens.media.images import looks_like_image, save_frame
from sportlens.media.video import open_video
from sportlens.model.encoders import make_encoder
from sportlens.networks.backbone import find_backbone
from sportlens.training.frozen_backbone import train_frozen

FRAME_GAP_S = 1.0
MOST_FRAMES = 300  # of one video
# Softer scores show which classes are alike, and are flat for a picture that is like none.
SOFTENING = 1.5


def read_pool(sources: Sequence[DataSource]) -> Dataset:
    """Collect every image under `sources`, and frames of every video. Folder names are ignored."""
    paths: list[Path] = []
    for source in sources:
        if isinstance(source, str | Path):
            paths += files_in([Path(source)])
        else:
            paths += [sample.path for sample in read_samples(source)[1]]
    images: list[Path] = []
    broken = []
    with progress("Reading the unlabelled files", len(paths)) as advance:
        for path in paths:
            try:
                images += [path] if looks_like_image(path) else _frames_of(path)
            except UnreadableError as error:
                if (mimetypes.guess_type(path)[0] or "").startswith("image/"):
                    images.append(path)  # scanning will say what is wrong with it as an image
                else:
                    log.warning("Unreadable: %s", error)
                    broken.append(error)
            advance(1)
    pool = scan("the unlabelled pool", [Sample(path, "") for path in images], clips=False)
    return replace(pool, unreadable=broken + pool.unreadable)


def _frames_of(path: Path) -> list[Path]:
    """Return evenly spread frames, which are cached so that no epoch has to decode the video."""

    def decoded() -> Files:
        with open_video(path) as video, Scratch() as folder:
            count = int(np.clip(video.duration_s / FRAME_GAP_S, 1, MOST_FRAMES))
            times = (np.arange(count) + 0.5) * video.duration_s / count
            for frame in video.frames_at(times.tolist()):
                save_frame(frame.image, folder / frame.file_name)
            return {file.name: file.read_bytes() for file in folder.iterdir()}

    key = digest(code_digest(), file_digest(path))  # Another version may decode it differently.
    return sorted(private_entry(f"frames/{key[:24]}", decoded).glob("*.jpg"))


def teacher_scores(
    target: Dataset, classes: list[str], pool: Dataset, seed: int, runtime: Runtime
) -> Floats:
    """Train the default model on `target`, and give its softened scores for `pool`."""
    encoder = make_encoder(find_backbone(DEFAULT_BACKBONE), runtime)
    head = train_frozen(target, classes, encoder, "logit-adjust", seed).head
    features = unit(cached_features(encoder, pool))
    best = head.logits(features).argmax(axis=1)[head.known(features)]
    counts = np.bincount(best, minlength=len(classes))
    found = ", ".join(f"{name} {count}" for name, count in zip(classes, counts, strict=True))
    log.info("The default model labelled the pool: %s; unknown %d", found, len(pool) - len(best))
    return softmax(head.logits(features) / SOFTENING).astype(np.float32)
