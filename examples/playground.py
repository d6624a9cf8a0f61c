"""Draw every file that the README and the guides use. All of it is synthetic.

python examples/playground.py FOLDER
"""

import math
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps
from synthetic import draw
from synthetic_clips import RATE, draw_clip, write_clip

SIZE = (320, 180)
COUNTS = {"soccer": 20, "tennis": 8, "swimming": 3}
TEST_IMAGES = 4
STREAMS = """interval = 2

[[streams]]
name = "pitch"
url = "recordings/saturday.mp4"

[[streams]]
name = "pool"
url = "recordings/sunday.mp4"
"""


def page_of_text() -> Image.Image:
    page = Image.new("RGB", (400, 300), "white")
    ImageDraw.Draw(page).text((10, 10), "Terms and conditions apply.\n" * 9, "black", font_size=24)
    return page


def moment(field: Image.Image, game: int | str, time_s: float) -> Image.Image:
    """From one fixed camera. Only the players' paths differ between games."""
    picture, rng = field.copy(), random.Random(game)

    def wave() -> float:
        return 0.2 * math.sin(rng.uniform(0.2, 1.1) * time_s + rng.uniform(0, 7))

    for player in range(8):
        x, y = (side * (0.5 + wave() + wave()) for side in field.size)
        box = (x - 6, y - 11, x + 6, y + 11)
        ImageDraw.Draw(picture).ellipse(box, "white" if player % 2 else "navy")
    return picture


def photo(sport: str, seed: int | str) -> Image.Image:
    return moment(draw(sport, seed).resize(SIZE), seed, 0)


def game(sport: str, seconds: int) -> list[Image.Image]:
    field = draw(sport, "train 0").resize(SIZE)
    return [moment(field, sport, index / RATE) for index in range(seconds * RATE)]


def drill(path: Path, actions: list[str]) -> str:
    """Write a video of the actions with a pause around each, and give its table of labels."""
    frames, table = [], "start,end,label\n"
    for number, action in enumerate(actions):
        clip = draw_clip(action, f"{path.stem} {number}", "#3a6fb0")
        frames += [clip[0]] * 12
        table += f"{len(frames) / RATE:.2f},{(len(frames) + len(clip)) / RATE:.2f},{action}\n"
        frames += clip + [clip[-1]] * 6
    write_clip(path, frames)
    return table


def draw_playground(root: Path) -> None:
    pictures = {"photos/court": photo("tennis", 1), "photos/pitch": photo("soccer", "train 0")}
    for sport, count in COUNTS.items():
        for number in range(count + TEST_IMAGES):
            name = f"labelled/{'train' if number < count else 'test'}/{sport}/{number}"
            pictures[name] = photo(sport, name)
    for name, picture in (pictures | {"photos/terms": page_of_text()}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / f"{name}.jpg")
    soccer, advert = game("soccer", 20), [page_of_text().resize(SIZE)] * 10 * RATE
    write_clip(root / "recordings/saturday.mp4", soccer + advert + game("tennis", 15))
    write_clip(root / "recordings/sunday.mp4", game("swimming", 10))
    copy = [ImageOps.mirror(ImageOps.crop(frame, 10)) for frame in soccer[6 * RATE : 16 * RATE]]
    write_clip(root / "upload.mp4", copy)
    for sport in COUNTS:
        write_clip(root / f"videos/{sport}/game.mp4", game(sport, 4))
    (root / "practice.csv").write_text(drill(root / "practice.mp4", ["rise", "fall"] * 5))
    drill(root / "match.mp4", ["fall", "rise"])
    (root / "streams.toml").write_text(STREAMS)


if __name__ == "__main__":
    draw_playground(Path(sys.argv[1]))
    print(f"Drew synthetic files in {sys.argv[1]}", file=sys.stderr)
