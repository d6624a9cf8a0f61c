"""Cuts a timeline's segments out as clips, into a folder for each class."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path

from sportlens.core.cache import digest
from sportlens.core.errors import UnreadableError
from sportlens.core.messages import counted, log
from sportlens.core.names import folder_names, safe_name
from sportlens.core.options import PathLike
from sportlens.core.progress import progress
from sportlens.core.storage import Piece, ResumableOutput, file_state
from sportlens.media.cutting import cut
from sportlens.segments.segment import Segment


def cut_segments(segments: Sequence[Segment], folder: PathLike) -> None:
    """Write each labelled segment to `folder/LABEL/VIDEO-START.mp4`, which `train` can read.

    Each clip is kept as soon as it is whole, and the same call resumes after a failure. If a video
    cannot be read, the other clips are cut first, and then its UnreadableError is raised.

    Args:
        segments: The segments of one or more videos. Those with no label are not cut.
        folder: A new or empty folder.

    Example:
        sportlens.cut_segments(sportlens.timeline("match.mp4"), "clips")
    """
    timelines: dict[str, list[Segment]] = {}
    for segment in segments:
        timelines.setdefault(segment.path, []).append(segment)
    clips = ResumableOutput(Path(folder), digest("cut", repr([astuple(s) for s in segments])))
    clips.check_folder()
    with clips:
        if errors := cut_into(clips, timelines):
            for error in errors[1:]:
                log.error("%s", error)
            raise errors[0]
        clips.finish()


def cut_into(
    clips: ResumableOutput, timelines: Mapping[str, Sequence[Segment]]
) -> list[UnreadableError]:
    """Cut the segments that `clips` lacks. Return an error for each video that failed."""
    wanted = {_key(s): s for segments in timelines.values() for s in segments if s.label}
    videos = {_video_key(path) for path in timelines if file_state(Path(path))}
    # An earlier run's clips are outdated if their video, or its timeline, has changed since.
    clips.remove(lambda piece: piece.note in videos and piece.key not in wanted)
    folders = folder_names(segment.label or "" for segment in wanted.values())
    errors: dict[str, UnreadableError] = {}
    count = 0
    with progress("Cutting", len(wanted)) as advance:
        for key, s in wanted.items():
            try:
                if not clips.finished(key):
                    with clips.writing(Piece(key, _video_key(s.path))) as draft:
                        (place := draft / folders[s.label or ""]).mkdir()
                        name = f"{safe_name(Path(s.path).stem[:80])}-{s.start_s:09.3f}.mp4"
                        cut(Path(s.path), s.start_s, s.end_s, place / name)
                count += 1
            except UnreadableError as error:
                errors.setdefault(s.path, error.bare())
            advance(1)
    log.info("Cut %s into %s", counted(count, "clip"), clips.folder)
    return list(errors.values())


def _video_key(path: str) -> str:
    return digest(os.path.realpath(path))[:24]


def _key(segment: Segment) -> str:
    source = _video_key(segment.path), file_state(Path(segment.path))
    return digest("cut-2", repr((*source, segment.start_s, segment.end_s, segment.label)))[:24]
