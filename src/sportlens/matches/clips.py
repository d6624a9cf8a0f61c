"""Makes the small clips of a page, and the skeletons that are drawn over them or in their place."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from io import BytesIO
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

from sportlens.athletes.joints import ANKLES, ELBOWS, HIPS, KNEES, NOSE, SHOULDERS, WRISTS
from sportlens.athletes.steps import RATE
from sportlens.matches.technique import angles_on
from sportlens.media.cutting import ROUNDING_S, writing_mp4
from sportlens.media.encoding import VideoFormat, encoding_mp4
from sportlens.media.frame_rates import MEASURED_FRAMES, true_rate
from sportlens.media.video import SAME_TIME_S, open_video
from sportlens.outputs.motions import OFFSETS, Motion
from sportlens.outputs.zooming import Camera, camera_on, reach_of
from sportlens.segments.segment import MomentSegment

STROKE_SIZE, POSTER_SIDE = (360, 360), 280
FASTEST_STROKE, FASTEST_RALLY = 60, 30  # frames a second
RALLY_SIDE = 640
AROUND_RALLY_S = 1.0
DRAWN_JOINTS = [NOSE, *SHOULDERS, *ELBOWS, *WRISTS, *HIPS, *KNEES, *ANKLES]
UNKNOWN = 255


@dataclass(frozen=True)
class EmbeddedClip:
    mp4: bytes
    poster: bytes
    """It is a JPEG of the contact, or of a rally's first hit."""
    size: tuple[int, int]
    rate: float
    contact: int = 0
    """The number of the frame that shows a stroke's contact."""


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def skeleton(motion: Motion, arm: str) -> str:
    """Pack a motion as side-by-side.js reads it, in 43 bytes for each step.

    Each joint has its x and y in the clip's square, from 0 to 255, and then 2 if it was seen, 1 if
    it was guessed, or 0. The four angles follow, in degrees or as `UNKNOWN`.
    """
    camera = _camera(motion)
    corners = np.array([camera.corner_at(step / RATE) for step in OFFSETS])
    places = 255 * (motion.joints[:, DRAWN_JOINTS] - corners[:, None]) / camera.view
    sight = motion.is_seen[:, DRAWN_JOINTS].astype(int) + motion.is_followed[:, None]
    joints = np.dstack([places, sight]).reshape(len(OFFSETS), -1)
    rows = np.hstack([joints, np.nan_to_num(angles_on(arm, motion), nan=UNKNOWN)])
    return encoded(rows.round().clip(0, 255).astype(np.uint8).tobytes())


def stroke_clip(stroke: MomentSegment, motion: Motion | None, slowed: float = 1) -> EmbeddedClip:
    """Film a stroke at the speed of life, zoomed to its athlete, and with the contact's frame."""
    file = BytesIO()
    with open_video(Path(stroke.path)) as video:
        start_s = max(stroke.time_s + OFFSETS[0] / RATE * slowed, 0)
        # The rate is measured on the frames before the clip, so that none is decoded twice.
        own_rate = true_rate(video, max(start_s - (MEASURED_FRAMES + 2) / float(video.rate), 0))
        opening, contact_s = (
            video.frame_at(start_s - 1 / float(own_rate)),
            stroke.time_s + ROUNDING_S / 2,
        )
        rate = _thinned(own_rate * Fraction(slowed).limit_denominator(100), FASTEST_STROKE)
        first, last = (round(step / RATE * rate) for step in OFFSETS[[0, -1]].tolist())
        camera = _camera(motion) if motion else _whole(opening.image.size)
        with encoding_mp4(file, VideoFormat(STROKE_SIZE, rate, False, is_small=True)) as encoder:
            # The other frames are read in their middles, or uneven time stamps would repeat some.
            frames = math.floor((contact_s + SAME_TIME_S - opening.time_s) * own_rate)
            middle_s = opening.time_s + (frames + 0.5) / own_rate
            for number in range(first, last + 1):
                frame = video.frame_at(middle_s + slowed * number / rate if number else contact_s)
                picture = camera.cropped(frame.image, float(number / rate), STROKE_SIZE)
                encoder.write_picture(picture)
                if not number:
                    poster = jpeg(picture, POSTER_SIDE)
    return EmbeddedClip(file.getvalue(), poster, STROKE_SIZE, float(rate), -first)


def rally_clip(strokes: Sequence[MomentSegment], slowed: float = 1) -> EmbeddedClip:
    """Film from before the first of these strokes until after the last, through any chapters."""
    file, first, last = BytesIO(), strokes[0], strokes[-1]
    with open_video(Path(first.path), RALLY_SIDE) as video:
        picture = video.frame_at(first.time_s).image
        rate = _thinned(true_rate(video, first.time_s), FASTEST_RALLY)
        form = VideoFormat(picture.size, rate, video.has_sound() and slowed == 1, is_small=True)
    with writing_mp4(file, form) as writer:
        for path, _ in groupby(stroke.path for stroke in strokes):
            with open_video(Path(path), RALLY_SIDE) as video:
                start_s = first.time_s - AROUND_RALLY_S * slowed if path == first.path else 0
                end_s = last.time_s + AROUND_RALLY_S * slowed if path == last.path else math.inf
                writer.add(video, max(start_s, 0), min(end_s, video.duration_s), speed=slowed)
    return EmbeddedClip(file.getvalue(), jpeg(picture, RALLY_SIDE), picture.size, float(rate))


def jpeg(image: Image.Image, longest_side: int) -> bytes:
    file, small = BytesIO(), image.copy()
    small.thumbnail((longest_side, longest_side))
    small.save(file, "JPEG", quality=75)
    return file.getvalue()


def _thinned(rate: Fraction, most: int) -> Fraction:
    """Keep every second or third frame, and so on, of footage that has too many."""
    return rate / math.ceil(rate / most - 0.01)


def _camera(motion: Motion) -> Camera:
    """Its times count from the contact, in real seconds."""
    return camera_on(OFFSETS / RATE, reach_of(motion.joints), STROKE_SIZE, motion.picture)


def _whole(size: tuple[int, int]) -> Camera:
    side = max(size)
    corner = np.array([(size[0] - side) / 2, (size[1] - side) / 2])
    return Camera(np.zeros(1), corner[None], np.array([side, side], float), size)
