"""The review page in Chromium, with a script in the coach's place, and the speed of reels."""

import csv
import os
import random
import shutil
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from built_in import without_sport
from common import main, show
from playwright.sync_api import Page, expect, sync_playwright
from timelines import hour_of_video

import sportlens
from sportlens.spotting.folder import spotter_files

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rig import ffmpeg, served, until

FIELDS, TOLERANCE_S, FIRST_RALLIES = ("label", "player", "stroke"), 0.2, 6
SEEK = "(time) => { document.querySelector('video').currentTime = time; }"
IS_SHOWING = """(mode) => document.querySelector("#mode").textContent.startsWith(mode)
    && document.querySelector("#caption").textContent"""
# The time from a key's event to the first frame of the screen after it.
TIMED = """document.addEventListener("keydown", (event) => requestAnimationFrame(() => setTimeout(
    () => (window.times ??= []).push(performance.now() - event.timeStamp))))"""


@contextmanager
def review_page(table: Path, *videos: Path) -> Iterator[tuple[Page, Any]]:
    flags = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with served(*videos, "-o", table, command="review") as client, sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()
        page.goto(str(client.base_url))
        page.wait_for_function("() => document.querySelector('video').readyState > 1")
        yield page, client


class Coach:
    """Knows the right tags, and counts the keys that tag or decide. Moving about is not counted.

    The presses of Space that play on after a correction are counted apart.
    """

    def __init__(self, page: Page, client: Any, truth: list[dict[str, Any]]) -> None:
        self.page, self.client, self.truth = page, client, truth
        self.presses = self.spaces = 0
        self.videos = [video["name"] for video in client.get("/api/review").json()["videos"]]
        for field in FIELDS:
            page.keyboard.press("Shift+T")
            page.get_by_label("Its name").fill(field)
            page.get_by_label("Names, with").fill(", ".join(sorted({hit[field] for hit in truth})))
            page.keyboard.press("Enter")
        self.state()
        self.keys = page.locator("#fields button").evaluate_all(
            "(all) => Object.fromEntries("
            "all.filter((b) => b.choice).map((b) => [b.choice.name, b.choice.key]))"
        )

    def press(self, key: str) -> None:
        self.page.keyboard.press(key)
        self.presses += 1

    def state(self) -> dict[str, Any]:
        expect(self.page.locator("#saved")).to_have_text("Saved", timeout=60_000)
        return self.client.get("/api/state").json()

    def hit_at(self, tag: dict[str, Any]) -> dict[str, Any] | None:
        own = (hit for hit in self.truth if tag["video"].endswith(hit["path"]))
        return next(
            (hit for hit in own if abs(float(hit["time"]) - tag["start"]) <= TOLERANCE_S), None
        )

    def go_to(self, path: str, time_s: float) -> None:
        number = next(n for n, name in enumerate(self.videos) if name.endswith(path))
        self.page.get_by_label("Video", exact=True).select_option(str(number))
        self.page.wait_for_function("() => document.querySelector('video').readyState > 1")
        self.page.evaluate(SEEK, time_s)

    def tag(self, hit: dict[str, Any]) -> None:
        self.go_to(hit["path"], float(hit["time"]) + 0.006)
        for field in FIELDS:
            self.press(self.keys[hit[field]])

    def learn(self) -> tuple[float, float]:
        """Give the seconds until the model is saved, and until every video has its proposals."""
        until(lambda: not self.state()["status"]["doing"], 900)
        start = time.time()
        self.press("Shift+L")
        until(lambda: self.state()["status"]["is_learning"])
        until(lambda: not self.state()["status"]["is_learning"], 300)
        learnt_s = time.time() - start
        until(lambda: not self.state()["status"]["doing"], 300)
        time.sleep(1)
        return learnt_s, time.time() - start - 1

    def mend(self, proposal: dict[str, Any]) -> None:
        """Go to one proposal. Correcting it accepts it, and else Enter does."""
        self.go_to(Path(proposal["video"]).name, max(proposal["start"] - 0.1, 0))
        self.page.keyboard.press("Escape")
        self.page.keyboard.press("ArrowDown")
        expect(self.page.locator("#caption.proposal")).to_be_visible()
        for key in self.keys_for(proposal) or ["Enter"]:
            self.press(key)

    def keys_for(self, proposal: dict[str, Any]) -> list[str]:
        if not (hit := self.hit_at(proposal)):
            return ["Delete"]
        return [self.keys[hit[f]] for f in FIELDS if hit[f] != proposal["values"].get(f)]

    def tag_missed(self, videos: Collection[str]) -> None:
        for hit in self.truth:
            if hit["path"] in videos and hit not in map(self.hit_at, self.state()["tags"]):
                self.tag(hit)

    def check(self) -> None:
        """Play all the proposals, correct those that are wrong, and accept the others."""
        proposals = sorted(self.state()["proposals"], key=lambda each: each["score"])
        self.press("Shift+P")
        for number, proposal in enumerate(proposals, 1):
            wrong = self.keys_for(proposal)
            self.page.wait_for_function(IS_SHOWING, arg=f"Playing {number} of")
            for key in wrong:
                self.press(key)
            if wrong:
                self.page.keyboard.press(" ")
                self.spaces += 1
        expect(self.page.locator("#mode")).to_be_empty()
        self.press("Shift+Enter")


def coach(data: Path, work: Path) -> None:
    folder, place = data / "video/badminton", work / "coach"
    shutil.rmtree(place, ignore_errors=True)
    place.mkdir()
    truth = list(csv.DictReader((folder / "hits.csv").read_text().splitlines()))
    first = sorted({hit["path"] for hit in truth})[:: 24 // FIRST_RALLIES]
    # The shipped model has learnt from these rallies, so the server's knows no badminton.
    package = shutil.copytree(Path(sportlens.__file__).parent, place / "source/sportlens")
    for name, content in spotter_files(without_sport("badminton", data, work)).items():
        (package / "spotting/strokes" / name).write_bytes(content)
    with (
        patch.dict(os.environ, PYTHONPATH=str(package.parent)),
        review_page(place / "labels.csv", *sorted(folder.glob("*.mp4"))) as (page, client),
    ):
        own = Coach(page, client, truth)
        until(lambda: not own.state()["status"]["doing"], 900)
        for proposal in own.state()["proposals"]:
            if Path(proposal["video"]).name in first:
                own.mend(proposal)
        own.tag_missed(first)
        count, times = len(own.state()["tags"]), own.learn()
        show(
            f"Learn from {count} tags: the model; all proposals",
            "{:.0f} s; {:.0f} s".format(*times),
        )
        new = [p for p in own.state()["proposals"] if Path(p["video"]).name not in first]
        right = sum((own.hit_at(p) or {}).get("player") == p["values"]["player"] for p in new)
        show("F1 of the first proposals", f"{2 * right / (len(new) + len(truth) - count):.2f}")
        page.screenshot(path=work / "review.png")
        page.get_by_label("Speed").select_option("4")
        own.check()
        own.tag_missed({hit["path"] for hit in truth})
        tags = own.state()["tags"]
        right = sum(
            (hit := own.hit_at(t)) is not None and t["values"] == {f: hit[f] for f in FIELDS}
            for t in tags
        )
        presses = f"{own.presses} key presses, where tagging all takes {len(FIELDS) * len(truth)}"
        show("At the end", f"{right} of {len(truth)} hits right, in {len(tags)} tags; {presses}")
        show("Presses of Space that play on after a correction", str(own.spaces))


def long_match(data: Path, work: Path) -> None:
    """The athletes are being followed in the background meanwhile."""
    video, table, rng = work / "two-hours.mp4", work / "long.csv", random.Random(0)
    if not video.exists():
        ffmpeg("-stream_loop", 50, "-i", data / "video/channel.mp4", "-c", "copy", video)
    rows = (f"{video.name},{1.4 * n:.2f},{rng.choice('ab')},near\n" for n in range(5000))
    table.write_text("path,time,label,player\n" + "".join(rows))
    table.with_name("long.csv.review.json").unlink(missing_ok=True)
    with review_page(table, video) as (page, _):
        page.evaluate(TIMED)
        for number in range(30):
            page.evaluate(SEEK, 3000.7 + 14 * number)
            time.sleep(0.3)
            page.keyboard.press("12"[number % 2])
        expect(page.locator("#tally")).to_have_text("5,030 tags")
        expect(page.locator("#saved")).to_have_text("Saved", timeout=60_000)
        times = sorted(page.evaluate("window.times"))
    show(
        "A key press shows, with 5,000 tags: median; at most",
        f"{times[15]:.0f} ms; {times[-1]:.0f} ms",
    )


def reel(data: Path, work: Path) -> None:
    video, target = str(hour_of_video(data, work)[1]), work / "reel.mp4"
    target.unlink(missing_ok=True)
    start = time.time()
    sportlens.write_reel(
        [sportlens.Segment(video, t, t + 1, "x", 1) for t in range(9, 3500, 70)], target, pad=1
    )
    show("A reel of 50 moments from an hour of 720p", f"{time.time() - start:.0f} s for 150 s")


if __name__ == "__main__":
    main(__doc__, {f.__name__: f for f in (coach, long_match, reel)})
