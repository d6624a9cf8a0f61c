"""Takes pictures from labelled videos and spans, for a model that learns only from pictures."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sportlens.core.cache import digest
from sportlens.core.errors import UnreadableError
from sportlens.core.messages import counted, log, note
from sportlens.core.progress import progress
from sportlens.data.samples import Sample, name_key
from sportlens.media.clips import is_video, open_clip
from sportlens.media.images import FRAME_SIDE, is_blank, save_frame

FRAMES_A_CLASS, MOST_A_SPAN = 24, 8


def as_pictures(samples: Sequence[Sample], folder: Path, notes: list[str]) -> list[Sample]:
    """Replace each video or span by a few of its frames, which are saved in `folder`."""
    kinds = [is_video(sample.source) for sample in samples]
    videos = [sample for sample, kind in zip(samples, kinds, strict=True) if kind]
    pictures = [sample for sample, kind in zip(samples, kinds, strict=True) if not kind]
    counts, before = Counter(name_key(sample.label) for sample in videos), len(pictures)
    with progress("Taking frames", len(videos)) as advance:
        for sample in videos:
            count = min(max(FRAMES_A_CLASS // counts[name_key(sample.label)], 1), MOST_A_SPAN)
            group = sample.group or digest(str(sample))  # One span's frames stay in one split.
            try:
                with open_clip(sample.source, 2 * FRAME_SIDE) as clip:
                    frames = [frame for frame in clip.frames(count) if not is_blank(frame)]
            except UnreadableError as error:
                note(notes, f"Left out, as it is unreadable: {error}")
                frames = []
            for frame in frames:
                save_frame(frame, path := folder / f"{len(pictures)}-{sample.path.stem[:40]}.jpg")
                pictures.append(Sample(path, sample.label, sample.split, group))
            advance(1)
    if videos:
        taken = counted(len(pictures) - before, "frame")
        log.info("Took %s from %s", taken, counted(len(videos), "clip"))
    return pictures
