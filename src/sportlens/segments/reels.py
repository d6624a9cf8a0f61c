"""Joins segments into one video."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from sportlens.core.errors import DataError, OutputError
from sportlens.core.messages import counted, log
from sportlens.core.options import PathLike
from sportlens.core.progress import progress
from sportlens.core.storage import atomic, check_new_file
from sportlens.media.cutting import writing_mp4
from sportlens.media.images import read_image
from sportlens.media.video import open_video
from sportlens.segments.choosing import Passage, passages
from sportlens.segments.footage_facts import PHOTO_S, sources_of
from sportlens.segments.segment import Segment

PHOTOS_SIZE = (1920, 1080)  # of a reel with no video in it


def write_reel(
    segments: Sequence[Segment],
    output: PathLike,
    *,
    pad: float | None = None,
    no_dead_time: bool = False,
) -> None:
    """Join the labelled segments into one MP4 with sound. Those that overlap are merged.

    Args:
        segments: The segments of one or more videos, in the order in which to show them.
        output: The new `.mp4` file.
        pad: The seconds to add before and after each. The default is 1 for moments, and else 0.
        no_dead_time: Also keep pauses of up to 3 s, which gives whole rallies.

    Example:
        sportlens.write_reel(sportlens.timeline("match.mp4", "strokes"), "hits.mp4", pad=2)
    """
    check_reel(target := Path(output))
    if not (chosen := passages(segments, pad, no_dead_time=no_dead_time)):
        raise DataError(f"{target}: there is no labelled segment to put in it")
    with atomic(target) as draft:
        length_s = join_passages(chosen, draft)
    log.info("Reel: %s, with %s in %.0f s", target, counted(len(chosen), "passage"), length_s)


def check_reel(target: Path) -> None:
    if target.suffix.lower() != ".mp4":
        raise OutputError(f"{target}: a reel's name must end in .mp4")
    check_new_file(target)


def join_passages(chosen: Sequence[Passage], target: Path) -> float:
    """Write the reel at the size of its largest video, and give its length in seconds."""
    facts = sources_of(chosen)
    main = max(facts.values(), key=lambda f: (not f.is_photo, f.size[0] * f.size[1], f.rate))
    size, has_sound = (
        PHOTOS_SIZE if main.is_photo else main.size,
        any(f.has_sound for f in facts.values()),
    )
    spans = [(p.path, p.start_s, min(p.end_s, facts[p.path].duration_s)) for p in chosen]
    spans = [(path, start_s, end_s) for path, start_s, end_s in spans if start_s < end_s]
    with (
        writing_mp4(target, size, main.rate, has_sound=has_sound) as writer,
        progress("Joining the reel", len(spans)) as advance,
    ):
        for path, own in groupby(spans, lambda span: span[0]):
            if facts[path].is_photo:
                writer.add_still(read_image(path), PHOTO_S)
                advance(1)
                continue
            with open_video(Path(path)) as video:
                for _, start_s, end_s in own:
                    writer.add(video, start_s, end_s)
                    advance(1)
    return sum(end_s - start_s for _, start_s, end_s in spans)
