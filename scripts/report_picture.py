"""Draw docs/report.png: the report of an invented match between stick figures, on a phone.

python scripts/report_picture.py

It needs Chromium and the `dev` extra.
"""

import os
import shutil
import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT / "examples"), str(ROOT / "tests")]
from drawn_match import draw_match  # noqa: E402
from stick_figures import court_corners, invented_match  # noqa: E402

import sportlens  # noqa: E402

SECONDS, SIZE = 240, (1280, 720)
PHONE, SCALE, GAP = {"width": 390, "height": 760}, 1.5, 24
# Each screen has its scheme, and the part that is scrolled to its top.
SCREENS = [("light", ".top"), ("light", "#technique h3"), ("dark", "#compare")]


def screens(page_file: Path) -> list[Image.Image]:
    shots = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for scheme, part in SCREENS:
            page = browser.new_page(viewport=PHONE, device_scale_factor=SCALE, color_scheme=scheme)
            page.goto(page_file.as_uri())
            page.locator("#pair .time", has_text="Contact").wait_for()
            page.locator(part).first.evaluate("(part) => part.scrollIntoView()")
            page.wait_for_timeout(1000)
            shots.append(Image.open(BytesIO(page.screenshot())))
    return shots


def main(folder: Path) -> None:
    os.environ["SPORTLENS_CACHE"] = str(folder / "cache")
    area, hits = court_corners(SIZE), invented_match(SECONDS, seed=3)
    table = draw_match(folder / "match.mp4", hits, SECONDS, SIZE, area=area)
    sportlens.report(table, folder / "match.html", title="Club final", area=area)
    shots = screens(folder / "match.html")
    width, height = shots[0].size
    sheet = Image.new("RGBA", (len(shots) * (width + GAP) - GAP, height))
    ImageDraw.Draw(mask := Image.new("L", (width, height))).rounded_rectangle(
        (0, 0, width - 1, height - 1), 28, 255
    )
    for number, shot in enumerate(shots):
        sheet.paste(shot, (number * (width + GAP), 0), mask)
    sheet.save(ROOT / "docs" / "report.png", optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
