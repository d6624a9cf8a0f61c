"""What a reel or an editor needs to know about a source file."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from sportlens.core.errors import DataError
from sportlens.media.containers import open_container
from sportlens.media.cutting import has_sound
from sportlens.media.images import looks_like_image, read_image
from sportlens.media.video import open_video
from sportlens.segments.choosing import Passage

PHOTO_RATE, PHOTO_S = Fraction(25), 3.0


@dataclass(frozen=True)
class FootageFacts:
    size: tuple[int, int]
    rate: Fraction
    start_s: float
    duration_s: float
    has_sound: bool = False
    timecode: str | None = None
    """The camera's timecode of the first frame, such as `10:00:00;00`."""
    is_photo: bool = False


def sources_of(chosen: Sequence[Passage]) -> dict[str, FootageFacts]:
    """Give the facts of each passage's file, and refuse a passage that lies past its end."""
    facts = {path: footage_facts(Path(path)) for path in {passage.path for passage in chosen}}
    for passage in chosen:
        if passage.start_s >= (length_s := facts[passage.path].duration_s):
            raise DataError(
                f"{passage.path}: it ends at {length_s:.1f} s, before the passage at "
                f"{passage.start_s:.1f} s. It may have been replaced by another video."
            )
    return facts


def footage_facts(path: Path) -> FootageFacts:
    if looks_like_image(path):
        return FootageFacts(read_image(path).size, PHOTO_RATE, 0, PHOTO_S, is_photo=True)
    with open_video(path) as video, open_container(path) as container:
        notes = (container.metadata, *(track.metadata for track in container.streams))
        codes = (
            value for each in notes for key, value in each.items() if key.lower() == "timecode"
        )
        size, times = video.frame_at(0).image.size, (video.start_s, video.duration_s)
        return FootageFacts(size, video.rate, *times, has_sound(video), next(codes, None))
