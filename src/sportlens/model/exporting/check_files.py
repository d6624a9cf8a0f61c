"""Drawn files of awkward sizes, on which to compare two ways of predicting."""

from pathlib import Path

import av
import numpy as np
from PIL import ExifTags, Image, ImageDraw

IMAGES = {
    "wide.jpg": (1280, 720),
    "turned.jpg": (641, 427),
    "tall.png": (301, 997),
    "small.png": (57, 43),
    "square.webp": (224, 224),
}
CLIPS = {"one mover.mp4": ((640, 360), 1), "two movers.mp4": ((200, 264), 2)}
FRAMES = 25


def write_images(folder: Path) -> list[Path]:
    for name, size in IMAGES.items():
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6 if name.startswith("turned") else 1
        _card(size).save(folder / name, exif=exif)
    return [folder / name for name in IMAGES]


def write_clips(folder: Path) -> list[Path]:
    for name, ((width, height), movers) in CLIPS.items():
        with av.open(f"file:{folder / name}", "w") as container:
            track = container.add_stream("libx264", FRAMES, {"preset": "veryfast"})
            track.width, track.height = width, height
            for step in np.linspace(0, 0.15, FRAMES):
                frame = _card((width, height))
                for across, down in [(0.1 + step, 0.6), (0.85, 0.3 + step)][:movers]:
                    place = across * width, down * height
                    ImageDraw.Draw(frame).circle(place, height / 12, "white", "red", 4)
                container.mux(track.encode(av.VideoFrame.from_image(frame)))
            container.mux(track.encode())
    return [folder / name for name in CLIPS]


def _card(size: tuple[int, int]) -> Image.Image:
    """Soft colours under sharp lines, which show any difference in filtering."""
    rng = np.random.default_rng(size)
    card = Image.fromarray(rng.integers(0, 200, (3, 4, 3), np.uint8)).resize(size)
    for ends in rng.random((20, 2, 2)) * size:
        ImageDraw.Draw(card).line(ends.ravel().tolist(), "white")
    return card
