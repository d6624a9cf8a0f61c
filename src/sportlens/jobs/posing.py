"""Gives users the poses of a video's athletes."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager

from sportlens.athletes.poses import Poses, joined_poses, poses_in
from sportlens.athletes.record import JOINED_STEPS, windows
from sportlens.core.errors import UnreadableError
from sportlens.core.messages import log
from sportlens.core.options import AreaSource
from sportlens.jobs.athletes import Followed, Following, follow
from sportlens.media.clips import Source, video_parts

MARGIN_S = 1.0  # So much is followed on each side of a part, since people are found by moving.


def poses(
    video: Source,
    *,
    start: float = 0,
    end: float | None = None,
    area: AreaSource = None,
    slowed: float = 1,
    ray: str | None = None,
) -> Poses:
    """Follow the athletes of a video, and give their joints and angles 15 times a second.

    What is done is kept in the cache, so a stopped run goes on where it was.

    Args:
        video: A video file, a `Span`, or an RGB array of frames at 25 a second.
        start: The second from which the file is read. Times stay on the file's clock.
        end: The second up to which it is read.
        area: Corners in pixels, as pairs or as `"x,y x,y x,y x,y"`. Only people in it play.
        slowed: How many times slower than life the video plays.
        ray: The address of a Ray cluster, over which the video's parts are spread.

    Example:
        seen = sportlens.poses("match.mp4", start=60, end=90)
        print(seen.of(1).angle("right_elbow"))
    """
    with followed(video, start, end, Following(area, slowed, ray, margin_s=MARGIN_S)) as own:
        return joined_poses(list(poses_by_minute(own)))


@contextmanager
def followed(
    video: Source, start_s: float, end_s: float | None, following: Following
) -> Iterator[Followed]:
    with closing(follow(video_parts([video], start_s, end_s), following)) as videos:
        if isinstance(found := next(videos), UnreadableError):
            raise found
        yield found


def poses_by_minute(video: Followed) -> Iterator[Poses]:
    """Yield the poses in their order, so that a long video needs no more memory than a short."""
    count = 0
    for record, first, end in windows(video.parts, 2 * JOINED_STEPS):
        wanted = (math.ceil(each * record.rate - 1e-6) for each in (video.start_s, video.end_s))
        own = poses_in(record.between(first, end).between(*wanted), video.name)
        count += len(own)
        yield own
    if not count:
        log.warning("%s: no athlete was found", video.name or "The frames")
