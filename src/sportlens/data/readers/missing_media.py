"""Finds labels whose media is missing or too short, before any long work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sportlens.core.errors import UnreadableError
from sportlens.core.messages import counted, log
from sportlens.core.parallel import map_threads
from sportlens.data.samples import Sample
from sportlens.media.clips import is_within
from sportlens.media.video import open_video

LAG_S = 15  # a tagging tool adds its lag time to a tag, even past the end of the video

Lengths = Mapping[Path, float | None]


def video_lengths(samples: Sequence[Sample], absent: set[Path]) -> Lengths:
    """Return the length of each video that has a labelled span or moment."""
    videos = list({s.path for s in samples if s.is_timed} - absent)
    return dict(zip(videos, map_threads(video_length, videos), strict=True))


def trimmed(name: Path, samples: list[Sample], lengths: Lengths) -> list[Sample]:
    """End each span that runs a little past its video where the video ends."""
    samples, over = list(samples), []
    for index, sample in enumerate(samples if lengths else ()):
        start_s, end_s, length_s = sample.start_s or 0, sample.end_s, lengths.get(sample.path)
        if not (end_s and length_s and start_s < length_s < end_s):
            continue
        is_near = end_s - length_s <= max(LAG_S, length_s - start_s)
        if is_near and not is_within(start_s, end_s, length_s):
            over.append(sample)
            samples[index] = replace(sample, end_s=length_s)
    if over:
        count = counted(len(over), "span")
        log.warning("%s: trimmed %s to the end of the video, such as %s", name, count, over[0])
    return samples


def missing_media(samples: Sequence[Sample], absent: set[Path], lengths: Lengths) -> dict[int, str]:
    """Map the index of each faulty sample to its problem. A damaged file is reported later."""
    problems = {}
    for index, sample in enumerate(samples):
        if absent and sample.path in absent:
            problems[index] = f"{sample.path}: no such file"
        if sample.end_s is not None and sample.end_s <= (sample.start_s or 0):
            fault = "has no length" if sample.end_s == sample.start_s else "ends before it starts"
            problems[index] = f"{sample}: it {fault}"
            continue
        length_s = lengths.get(sample.path) if lengths else None
        if length_s and not fits_video(sample, length_s):
            problems[index] = f"{sample}: outside the video's {length_s:.2f} s"
    return problems


def fits_video(sample: Sample, length_s: float) -> bool:
    if sample.time_s is not None:
        return 0 <= sample.time_s <= length_s
    return is_within(sample.start_s or 0, sample.end_s or length_s, length_s)


def video_length(path: Path) -> float | None:
    try:
        with open_video(path) as video:
            return video.duration_s
    except UnreadableError:
        return None
