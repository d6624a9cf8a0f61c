"""What a reel or an editor needs to know about its source files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from sportlens.core.errors import DataError
from sportlens.media.containers import choose_microphones, choose_picture, open_container
from sportlens.media.cutting import ROUNDING_S
from sportlens.media.encoding import VideoFormat
from sportlens.media.frame_rates import true_rate
from sportlens.media.images import looks_like_image, read_image
from sportlens.media.timecodes import Timecode, starting_timecode
from sportlens.media.video import open_video
from sportlens.outputs.choosing import Passage

PHOTO_RATE, PHOTO_S = Fraction(25), 3.0
PHOTOS_SIDES = 1920, 1080  # the longer and the shorter side of a reel of photos, at most
SAME_SHAPE = 0.98  # A picture that fills this much of another has its shape.

Size = tuple[int, int]


@dataclass(frozen=True)
class FootageFacts:
    size: Size
    rate: Fraction
    start_s: float
    duration_s: float
    channels: int = 0
    """The number of channels in all its sound tracks."""
    timecode: Timecode | None = None
    """The camera's timecode of the first frame. It is read only for an editor."""
    is_photo: bool = False


def sources_of(chosen: Sequence[Passage], *, for_editor: bool = False) -> dict[str, FootageFacts]:
    """Give the facts of each passage's file, and refuse a passage that lies past its end.

    A recording can change its size and its rate. An editor goes by those at its start, and a reel
    by those of its longest passage.
    """
    longest = {p.path: p.start_s for p in sorted(chosen, key=lambda p: p.end_s - p.start_s)}
    facts = {
        path: _facts(Path(path), None if for_editor else longest[path])
        for path in dict.fromkeys(passage.path for passage in chosen)
    }
    for passage in chosen:
        if passage.start_s >= (length_s := facts[passage.path].duration_s):
            raise DataError(
                f"{passage.path}: it ends at {length_s:.1f} s, before the passage at "
                f"{passage.start_s:.1f} s. It may have been replaced by another video."
            )
    return facts


def main_format(chosen: Sequence[Passage], facts: Mapping[str, FootageFacts]) -> VideoFormat:
    """Give the rate and the shape of most of the footage, at the largest size of that shape.

    Photos have a say only if there is no video. Of two equals, the one that comes first wins.
    """
    videos = [passage for passage in chosen if not facts[passage.path].is_photo]
    sizes, rates = Counter[Size](), Counter[Fraction]()
    for passage in videos or chosen:
        own = facts[passage.path]
        milliseconds = round(1000 * (min(passage.end_s, own.duration_s) - passage.start_s))
        sizes[own.size] += milliseconds
        rates[own.rate] += milliseconds
    # The best shape is the one that leaves the least to black bars.
    shape = max(sizes, key=lambda one: sum(n * _filled(one, size) for size, n in sizes.items()))
    size = max((each for each in sizes if _filled(shape, each) >= SAME_SHAPE), key=min)
    if not videos:
        scale = min(PHOTOS_SIDES[0] / max(size), PHOTOS_SIDES[1] / min(size))
        size = max(round(size[0] * scale / 2), 1) * 2, max(round(size[1] * scale / 2), 1) * 2
    has_sound = any(own.channels for own in facts.values())
    return VideoFormat(size, rates.most_common(1)[0][0], has_sound)


def _filled(frame: Size, picture: Size) -> float:
    """Give the share of a frame that a picture fills when it is fitted in."""
    across, down = frame[0] * picture[1], frame[1] * picture[0]
    return min(across, down) / max(across, down)


def _facts(path: Path, passage_s: float | None) -> FootageFacts:
    if looks_like_image(path):
        return FootageFacts(read_image(path).size, PHOTO_RATE, 0, PHOTO_S, is_photo=True)
    with open_video(path) as video, open_container(path) as container:
        size = video.frame_at((passage_s or 0) + ROUNDING_S).image.size
        rate, channels = true_rate(video, passage_s or 0), 0
        if video.has_sound():  # In a broadcast, the sound may begin only in a later part.
            tracks = choose_microphones(container, choose_picture(container))
            channels = max(sum(track.channels for track in tracks), 1)
        timecode = starting_timecode(path, container, rate) if passage_s is None else None
        return FootageFacts(size, rate, video.start_s, video.duration_s, channels, timecode)
