"""Finding labels whose media is not there, before any long work."""

from collections.abc import Sequence
from pathlib import Path

from sportlens.data.samples import Sample
from sportlens.errors import UnreadableError
from sportlens.media.clips import is_within
from sportlens.media.video import open_video
from sportlens.parallel import map_threads


def missing_media(samples: Sequence[Sample], absent: set[Path]) -> dict[int, str]:
    """For each sample's place in the list, what is wrong. A damaged file is reported later."""
    videos = list({s.path for s in samples if s.source is not s.path} - absent)
    lengths = dict(zip(videos, map_threads(video_length, videos), strict=True))
    problems = {}
    for index, sample in enumerate(samples):
        if absent and sample.path in absent:
            problems[index] = f"{sample.path}: no such file"
        if sample.end_s is not None and sample.end_s <= (sample.start_s or 0):
            problems[index] = f"{sample}: it ends before it starts"
            continue
        length_s = lengths.get(sample.path) if lengths else None
        if length_s and not is_within(sample.start_s or 0, sample.end_s or length_s, length_s):
            problems[index] = f"{sample}: outside the video's {length_s:.2f} s"
    return problems


def video_length(path: Path) -> float | None:
    try:
        with open_video(path) as video:
            return video.duration_s
    except UnreadableError:
        return None
