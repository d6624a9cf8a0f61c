"""Draw synthetic clips whose classes differ only in time order.

python examples/synthetic_clips.py FOLDER
"""

import math
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import av
from PIL import Image, ImageDraw

WIDTH, HEIGHT, RATE = 192, 128, 16
GROUNDS = ("#2e8b3d", "#3a6fb0", "#d9a15b", "#777777", "#8a3b3b", "#5d4a8a")

Pose = tuple[float, float, float, float]
"""Offsets across and down (-1 to 1), size, and colour (0 is red, 1 is blue)."""
# From the time, 0 to 1, and a phase. Each has a twin that runs backwards.
ACTIONS: dict[tuple[str, str], Callable[[float, float], Pose]] = {
    ("run right", "run left"): lambda t, _: (2 * t - 1, 0, 1, 0),
    ("fall", "rise"): lambda t, _: (0, 2 * t - 1, 1, 0),
    ("grow", "shrink"): lambda t, _: (0, 0, 0.6 + t, 0),
    ("turn blue", "turn red"): lambda t, _: (0, 0, 1.2, t),
    ("clockwise", "anticlockwise"): lambda t, phase: (
        0.7 * math.cos(math.tau * (t + phase)),
        0.7 * math.sin(math.tau * (t + phase)),
        1,
        0,
    ),
}
CLASSES = [name for pair in ACTIONS for name in pair]


def draw_ground(rng: random.Random, colour: str, width: int = WIDTH) -> Image.Image:
    ground = Image.new("RGB", (width, HEIGHT), colour)
    pen = ImageDraw.Draw(ground)
    for _ in range(width // 8):
        x, y = rng.uniform(0, width), rng.uniform(0, HEIGHT)
        shade = (rng.randrange(60, 230),) * 3
        pen.rectangle((x, y, x + rng.uniform(2, 14), y + rng.uniform(2, 14)), shade)
    return ground


def draw_clip(
    name: str, seed: object, ground: str | None = None, pan: int = 0
) -> list[Image.Image]:
    """About a second of a ball doing `name`. With `pan`, the camera moves that many pixels."""
    rng = random.Random(f"{name} {seed}")
    [(pair, action)] = [(pair, action) for pair, action in ACTIONS.items() if name in pair]
    scene = draw_ground(rng, ground or rng.choice(GROUNDS), WIDTH + pan)
    middle = rng.uniform(55, WIDTH - 55), rng.uniform(50, HEIGHT - 50)
    reach, radius, phase = rng.uniform(22, 32), rng.uniform(11, 15), rng.random()
    count, frames = rng.randrange(12, 21), []
    for index in range(count):
        across, down, size, blue = action(index / (count - 1), phase)
        shift = pan * index // count
        frame = scene.crop((shift, 0, shift + WIDTH, HEIGHT))
        centre = middle[0] + reach * across, middle[1] + reach * down
        pen, colour = ImageDraw.Draw(frame), (round(255 * (1 - blue)), 30, round(255 * blue))
        pen.circle(centre, radius * size, colour, "white", 2)
        pen.circle(centre, radius * size / 3, "yellow")
        frames.append(frame)
    return frames if name == pair[0] else frames[::-1]


def write_clip(path: Path, frames: Sequence[Image.Image], rate: int = RATE) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(
            "libx264", rate, {"crf": "18", "preset": "veryfast", "g": "32"}
        )
        stream.width, stream.height = frames[0].size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())


def draw_clips(root: Path, counts: Mapping[str, int], bias: float = 0) -> None:
    """`bias` is the share of clips whose ground has the colour of their class."""
    for (name, count), own in zip(counts.items(), GROUNDS * len(counts), strict=False):
        for index in range(count):
            others = GROUNDS[: len(counts)]
            ground = own if index < bias * count else others[index % len(others)]
            frames = draw_clip(name, f"{root.name} {index}", ground)
            write_clip(root / name / f"{index:03}.mp4", frames)


if __name__ == "__main__":
    for split, count in (("train", 8), ("test", 10)):
        draw_clips(Path(sys.argv[1], split), dict.fromkeys(CLASSES, count))
