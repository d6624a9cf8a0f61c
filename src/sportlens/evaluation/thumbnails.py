"""Makes small pictures of samples, to embed in a page."""

from PIL import Image

from sportlens.core.errors import UnreadableError
from sportlens.core.messages import log
from sportlens.data.samples import Sample
from sportlens.evaluation.moment_scores import Slip
from sportlens.evaluation.plots import data_uri
from sportlens.media.clips import open_clip
from sportlens.media.images import read_image, to_jpeg

STRIP_FRAMES, STRIP_SIDE, STRIP_GAP = 5, 256, 4


def thumbnail(sample: Sample, *, is_clip: bool) -> str:
    """Return the `src` of an `<img>` that shows the image, or a film strip of the clip."""
    try:
        if is_clip:
            image = _film_strip(sample)
        else:
            image = read_image(sample.path)
            image.thumbnail((320, 240))
    except UnreadableError as error:  # moved since it was scored; the figures still stand
        log.warning("No thumbnail: %s", error)
        return ""
    return data_uri("image/jpeg", to_jpeg(image))


def skeleton_strip(slip: Slip) -> str:
    """Return the `src` of an `<img>` that shows a missed or false moment."""
    try:
        return data_uri("image/jpeg", to_jpeg(slip.film_strip()))
    except UnreadableError as error:
        log.warning("No thumbnail: %s", error)
        return ""


def _film_strip(sample: Sample) -> Image.Image:
    with open_clip(sample.source, STRIP_SIDE) as clip:
        frames = list(clip.frames(STRIP_FRAMES))
    step = frames[0].width + STRIP_GAP
    strip = Image.new("RGB", (step * len(frames) - STRIP_GAP, frames[0].height), "white")
    for index, frame in enumerate(frames):
        strip.paste(frame.resize(frames[0].size), (index * step, 0))
    return strip
