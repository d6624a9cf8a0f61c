"""Draw a small, long-tailed, synthetic data set: playing fields from above.

python examples/synthetic.py FOLDER
"""

import random
import sys
from collections.abc import Mapping
from pathlib import Path

from PIL import Image, ImageDraw

TRAIN = {"soccer": 60, "tennis": 30, "basketball": 16, "ice hockey": 8, "swimming": 4, "chess": 2}
TEST_IMAGES = 8
WIDTH, HEIGHT = 480, 270


def soccer(pen: ImageDraw.ImageDraw) -> None:
    pen.rectangle((40, 25, 440, 245), "#2e8b3d", "white", 3)
    pen.line((240, 25, 240, 245), "white", 3)
    pen.circle((240, 135), 35, outline="white", width=3)
    for left, right in ((40, 105), (375, 440)):
        pen.rectangle((left, 75, right, 195), outline="white", width=3)


def tennis(pen: ImageDraw.ImageDraw) -> None:
    pen.rectangle((50, 45, 430, 225), "#3a6fb0", "white", 3)
    pen.rectangle((50, 68, 430, 202), outline="white", width=3)
    pen.rectangle((138, 68, 342, 202), outline="white", width=3)
    pen.line((138, 135, 342, 135), "white", 3)
    pen.line((240, 35, 240, 235), "#222222", 4)


def basketball(pen: ImageDraw.ImageDraw) -> None:
    pen.rectangle((45, 30, 435, 240), "#d9a15b", "white", 3)
    pen.line((240, 30, 240, 240), "white", 3)
    pen.circle((240, 135), 26, outline="white", width=3)
    pen.arc((-55, 42, 155, 228), -90, 90, "white", 3)
    pen.arc((325, 42, 535, 228), 90, 270, "white", 3)
    for left, right, circle in ((45, 120, 120), (360, 435, 360)):
        pen.rectangle((left, 110, right, 160), "#b5482f", "white", 3)
        pen.circle((circle, 135), 25, outline="white", width=3)


def ice_hockey(pen: ImageDraw.ImageDraw) -> None:
    pen.rounded_rectangle((30, 40, 450, 230), 55, "#f1f6fa", "#333333", 3)
    for x, colour in ((240, "red"), (180, "blue"), (300, "blue")):
        pen.line((x, 42, x, 228), colour, 4)
    for centre in ((100, 88), (100, 182), (380, 88), (380, 182), (240, 135)):
        pen.circle(centre, 28, outline="red", width=2)


def swimming(pen: ImageDraw.ImageDraw) -> None:
    pen.rectangle((35, 30, 445, 240), "#39b7e0", "white", 6)
    for y in range(60, 240, 30):
        for x in range(42, 440, 8):
            pen.circle((x, y), 3, "red" if x // 40 % 2 else "white")


def chess(pen: ImageDraw.ImageDraw) -> None:
    for row in range(8):
        for column in range(8):
            x, y = 120 + 30 * column, 15 + 30 * row
            pen.rectangle((x, y, x + 30, y + 30), "#7a4a26" if (row + column) % 2 else "#f0d9b5")


FIELDS = dict(zip(TRAIN, (soccer, tennis, basketball, ice_hockey, swimming, chess), strict=True))


def draw(sport: str, seed: object) -> Image.Image:
    """One picture, with its own surround, players, angle and position."""
    rng = random.Random(f"{sport} {seed}")
    surround = tuple(rng.randint(30, 150) for _ in range(3))
    image = Image.new("RGB", (WIDTH, HEIGHT), surround)
    pen = ImageDraw.Draw(image)
    FIELDS[sport](pen)
    for player in range(rng.randint(2, 12)):
        place = (rng.randint(120, 360), rng.randint(50, 220))
        pen.circle(place, 6, "black" if player % 2 else "yellow", "white")
    shift = (rng.randint(-70, 70), rng.randint(-35, 35))
    angle = rng.uniform(-35, 35)
    return image.rotate(angle, Image.Resampling.BICUBIC, translate=shift, fillcolor=surround)


def draw_classes(folder: Path, counts: Mapping[str, int]) -> Path:
    """Write class folders. The folder's name seeds them, so that train and test differ."""
    for sport, count in counts.items():
        (folder / sport).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            draw(sport, f"{folder.name} {index}").save(folder / sport / f"{index:03}.jpg")
    return folder


if __name__ == "__main__":
    root = Path(sys.argv[1])
    draw_classes(root / "train", TRAIN)
    draw_classes(root / "test", dict.fromkeys(TRAIN, TEST_IMAGES))
    print(f"Drew a synthetic data set in {root}", file=sys.stderr)
