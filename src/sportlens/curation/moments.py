"""Audits labelled moments. It looks at each video once, however many moments it has."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from sportlens.core.parallel import map_threads
from sportlens.curation.findings import Audited, Finding
from sportlens.data.dataset import Dataset, scan
from sportlens.data.defects import SPLIT_RANKS, confirmed_copies
from sportlens.data.duplicates import clusters
from sportlens.data.moments import merged, repeated_moments, rival_answers
from sportlens.data.readers.missing_media import fits_video, video_length
from sportlens.data.samples import Sample

GLANCE_S = 0.1
SAME_LENGTH_S = 0.5  # copies of a video differ in length by no more than this


def check_moments(name: str, samples: Sequence[Sample]) -> Audited:
    """Find the moments that are unreadable, repeated, in conflict or in a leak."""
    paths = list(dict.fromkeys(sample.path for sample in samples))
    stated = dict(zip(paths, map_threads(video_length, paths), strict=True))
    # Copies matter only across splits. With one split, a glance shows that a video decodes.
    has_splits = len({sample.split for sample in samples}) > 1
    most_s = math.inf if has_splits else GLANCE_S
    parts = [Sample(path, "", end_s=s and min(s, most_s)) for path, s in stated.items()]
    videos = scan(name, parts, clips=True, quiet=True)
    lengths = {video.path: stated[video.path] or 0 for video in videos.samples}
    errors = dict(zip((p for p in paths if p not in lengths), videos.unreadable, strict=True))
    findings, readable = [], []
    for sample in samples:
        if error := errors.get(sample.path):
            findings.append(Finding("unreadable", [sample], error.cause))
        elif not fits_video(sample, length_s := lengths[sample.path]):
            findings.append(
                Finding("unreadable", [sample], f"outside the video's {length_s:.2f} s")
            )
        else:
            readable.append(sample)
    kept, dropped = dict(enumerate(readable)), set[int]()
    for rows in repeated_moments(readable):
        same = [readable[row] for row in rows]
        if rivals := rival_answers(same):
            findings.append(Finding("conflict", same, f"one moment labelled {', '.join(rivals)}"))
            dropped.update(rows)
        elif len({sample.split for sample in same}) == 1:
            findings.append(Finding("duplicate", same, "one moment is listed more than once"))
            kept[rows[0]] = merged(same)
            for row in rows[1:]:
                del kept[row]
    linked = _linked_moments(readable, _copy_numbers(videos, lengths)) if has_splits else ()
    for what, rows in linked:
        splits = sorted({readable[row].split for row in rows}, key=SPLIT_RANKS.__getitem__)
        if splits[1:]:
            detail = f"{what} in {' and '.join(splits)}"
            findings.append(Finding("leak", [readable[row] for row in rows], detail))
            dropped.update(row for row in rows if readable[row].split != splits[-1])
    rest = [sample for row, sample in kept.items() if row not in dropped]
    return Audited("moment", findings, readable, rest, [readable[row] for row in sorted(dropped)])


def _copy_numbers(videos: Dataset, lengths: dict[Path, float]) -> dict[Path, int]:
    """Give each video a number, which it shares with its copies."""
    if not len(videos):
        return {}
    pairs, seconds = confirmed_copies(videos), list(lengths.values())
    fit = [n for n, (a, b) in enumerate(pairs) if abs(seconds[a] - seconds[b]) <= SAME_LENGTH_S]
    return dict(zip(lengths, clusters(len(videos), pairs[fit]).tolist(), strict=True))


def _linked_moments(
    samples: list[Sample], copies: dict[Path, int]
) -> Iterator[tuple[str, list[int]]]:
    """Yield a description and the rows of each set of moments that belongs in one split."""
    footage: dict[Hashable, list[int]] = defaultdict(list)
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for row, sample in enumerate(samples):
        footage[copies[sample.path]].append(row)
        if sample.group:
            groups[sample.group].append(row)
    for rows in footage.values():
        is_one = len({samples[row].path for row in rows}) == 1
        yield "one video" if is_one else "copies of a video", rows
    for group, rows in groups.items():
        if len({copies[samples[row].path] for row in rows}) > 1:
            yield f"one group ({group})", rows
