"""Joins segments into one video."""

from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from itertools import groupby
from pathlib import Path

from PIL import Image, ImageCms

from sportlens.core.errors import DataError, OutputError
from sportlens.core.messages import counted, log
from sportlens.core.options import AreaSource, PathLike
from sportlens.core.progress import progress
from sportlens.core.storage import atomic, check_new_file
from sportlens.jobs.athletes import Following
from sportlens.media.cutting import writing_mp4
from sportlens.media.encoding import VideoFormat
from sportlens.media.images import read_image
from sportlens.media.video import open_video
from sportlens.outputs.choosing import Passage, passages
from sportlens.outputs.footage_facts import main_format, sources_of
from sportlens.outputs.teaching import ReelStyle, redraws
from sportlens.segments.segment import Segment


def write_reel(
    segments: Sequence[Segment],
    output: PathLike,
    *,
    pad: float | None = None,
    no_dead_time: bool = False,
    speed: float = 1,
    zoom: bool = False,
    portrait: bool = False,
    names: bool | Sequence[Segment] | None = None,
    area: AreaSource = None,
    slowed: float = 1,
) -> None:
    """Join the labelled segments into one MP4 with sound. Those that overlap are merged.

    Args:
        segments: The segments of one or more videos, in the order in which to show them.
        output: The new `.mp4` file.
        pad: The seconds to add before and after each. The default is 1 for moments, and else 0.
        no_dead_time: Also keep the time within each rally, or with no rallies pauses of up to 3 s.
        speed: How fast it plays, from 0.05 to 4. At any speed but 1 it is silent.
        zoom: Follow the athlete who plays each stroke.
        portrait: Do that in an upright picture of 9 to 16, as for a phone.
        names: Whether strokes are marked with their names, or those of `segments` that are. By
            default all are, unless `no_dead_time` is set.
        area: For the zoom, the playing area that `timeline` was given.
        slowed: How many times slower than life the video plays, as `timeline` was told.

    Example:
        sportlens.write_reel(sportlens.timeline("match.mp4", "strokes"), "hits.mp4", pad=2)
    """
    check_reel(target := Path(output))
    names = not no_dead_time if names is None else names
    named = (segments if names else ()) if isinstance(names, bool) else names
    style = ReelStyle(speed, zoom or portrait, portrait, named, Following(area, slowed))
    by_player = style.zoom and not no_dead_time
    if not (chosen := passages(segments, pad, no_dead_time=no_dead_time, by_player=by_player)):
        raise DataError(f"{target}: there is no labelled segment to put in it")
    with atomic(target) as draft:
        length_s = join_passages(chosen, draft, style)
    log.info("Reel: %s, with %s in %.0f s", target, counted(len(chosen), "passage"), length_s)


def check_reel(target: Path) -> None:
    if target.suffix.lower() != ".mp4":
        raise OutputError(f"{target}: a reel's name must end in .mp4")
    check_new_file(target)


def join_passages(chosen: Sequence[Passage], target: Path, style: ReelStyle | None = None) -> float:
    """Write the reel in the format of most of its footage, and give its length in seconds."""
    facts, style = sources_of(chosen), style or ReelStyle()
    main = main_format(chosen, facts)
    form = VideoFormat(style.size_for(main.size), main.rate, main.has_sound and style.speed == 1)
    spans = [
        (p.path, p.start_s, min(p.end_s, facts[p.path].duration_s), redraw)
        for p, redraw in zip(chosen, redraws(chosen, style, form.size), strict=True)
    ]
    with writing_mp4(target, form) as writer, progress("Joining the reel", len(spans)) as advance:
        for path, own in groupby(spans, lambda span: span[0]):
            if facts[path].is_photo:
                photo = _in_srgb(read_image(path))
                for _, start_s, end_s, _ in own:
                    writer.add_still(photo, end_s - start_s)
                    advance(1)
                continue
            with open_video(Path(path)) as video:
                for _, start_s, end_s, redraw in own:
                    writer.add(video, start_s, end_s, redraw, style.speed)
                    advance(1)
    return writer.length_s


def _in_srgb(photo: Image.Image) -> Image.Image:
    """Apply a photo's colour profile. A phone's photos look pale without theirs."""
    if profile := photo.info.get("icc_profile"):
        with suppress(ImageCms.PyCMSError):  # It is damaged, or is one for grey or for print.
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(photo, BytesIO(profile), srgb) or photo
    return photo
