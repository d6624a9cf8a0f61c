"""`sportlens.identify`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sportlens.copies.agreement import QueryFrame
from sportlens.copies.cached_index import index_through_cache
from sportlens.copies.index import Index
from sportlens.copies.matcher import SAME_OFFSET_S, Matcher, OngoingMatch
from sportlens.copies.references import index_video, stored_references
from sportlens.copies.signatures import RATE, WORK, grey
from sportlens.core.errors import DataError, UnreadableError
from sportlens.core.options import DEFAULT_STORE, PathLike, several
from sportlens.core.progress import progress
from sportlens.media.video import open_video
from sportlens.store.database import Database

QUERIES_A_SECOND = 3 * RATE
DECODED_SIDE = 2 * WORK[0]  # This is enough for a picture letterboxed into a portrait frame.
UPDATE_S = 3
MOST_GAP_S = 20  # One match may span a gap this long, such as a pause in which nothing moves.


@dataclass(frozen=True)
class Match:
    """A span of a video that copies a reference, as `identify` finds it.

    Attributes:
        path: The video that holds the copy.
        reference: The original video.
        start_s: The time in the video at which the copy starts, in seconds.
        end_s: The time in the video at which it ends.
        reference_start_s: The time in the reference that `start_s` shows.
        score: How alike the two videos' changes are, from 0 to 1. It is not a probability.

    Example:
        [match] = sportlens.identify("upload.mp4", "final.mp4")
        print(f"It copies {match.end_s - match.start_s:.0f} s, from {match.reference_start_s} s")
    """

    path: str
    reference: str
    start_s: float
    end_s: float
    reference_start_s: float
    score: float

    @property
    def offset_s(self) -> float:
        """The seconds to add to a time in the video to get the time in the reference."""
        return round(self.reference_start_s - self.start_s, 3)


def identify(
    videos: PathLike | Sequence[PathLike],
    reference: PathLike | Sequence[PathLike] = (),
    *,
    store: PathLike | None = None,
) -> list[Match]:
    """Find the spans of videos that copy a reference.

    Args:
        videos: The video files to examine.
        reference: The originals. With none, those in the store are searched.
        store: A store that the references join; all that it holds are then searched. Without one,
            only the given references are searched, or else those of the default store.

    Example:
        for match in sportlens.identify("upload.mp4", "final.mp4"):
            print(match.reference, match.start_s, match.end_s)
    """
    matches = []
    for result in identify_each(several(videos), several(reference), store):
        if isinstance(result, UnreadableError):
            raise result
        matches.append(result)
    return matches


def identify_each(
    videos: Sequence[PathLike], given: Sequence[PathLike], store: PathLike | None
) -> Iterator[Match | UnreadableError]:
    """Yield what `identify` returns, but yield the error of an unreadable file and go on."""
    is_cached = bool(given) and store is None
    folder = None if is_cached else Path(store or DEFAULT_STORE)
    add = index_through_cache if is_cached else index_video
    with closing(Database(folder, create=bool(given))) as database:
        names = {}
        for path in given:
            try:
                names[add(database, Path(path))] = os.fspath(path)
            except UnreadableError as error:
                yield error
        if not (held := stored_references(database)):
            if is_cached:
                raise DataError("none of the references can be read")
            raise DataError(f"{folder}: it has no references. Name some with --reference.")
        for reference in held:
            reference.name = names.get(reference.video.digest, reference.name)
        index = Index(held)
        for path in videos:
            try:
                yield from _matches(os.fspath(path), index)
            except UnreadableError as error:
                yield error


def _matches(path: str, index: Index) -> list[Match]:
    matcher, found, last_s = Matcher(), list[OngoingMatch](), -1.0
    with (
        open_video(Path(path), DECODED_SIDE) as video,
        progress(f"Seconds of {Path(path).name}", int(video.duration_s)) as advance,
    ):
        count = int(video.duration_s * QUERIES_A_SECOND) + 1
        for number in range(count):
            if (frame := video.frame_at(number / QUERIES_A_SECOND)).time_s > last_s:
                matcher.add(QueryFrame(last_s := frame.time_s, grey(frame.image)))
            if (number + 1) % (UPDATE_S * QUERIES_A_SECOND) == 0 or number == count - 1:
                if new := matcher.update([index]):
                    new.queries, new.ticks = (
                        [],
                        [],
                    )  # This keeps memory from growing with the video.
                    found.append(new)
                advance(UPDATE_S)
        length_s = video.duration_s
    merged: list[OngoingMatch] = []
    for each in found:
        if merged and merged[-1].is_continued_by(each, MOST_GAP_S, SAME_OFFSET_S):
            merged[-1].end_s = each.end_s
        else:
            merged.append(each)
    matches = []
    for each in merged:
        # Each frame stands for half a tick on either side of it.
        offset_s = each.alignment.offset_s
        start_s, end_s = max(each.start_s - 0.5 / RATE, 0, -offset_s), each.end_s + 0.5 / RATE
        start, end, own = np.round([start_s, min(end_s, length_s), start_s + offset_s], 3).tolist()
        matches.append(Match(path, each.alignment.reference.name, start, end, own, each.score))
    return matches
