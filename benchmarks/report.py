"""The report: its time and size for an hour, its angles, and the alignment of strokes in it.

python benchmarks/report.py DATA

The hour is one real rally over and over, with its real tracks put into the cache for each repeat.
The angles and the alignment are measured on stick figures. It needs ffmpeg and Chromium.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import main, python, show
from playwright.sync_api import Page, sync_playwright

sys.path += [str(Path(__file__).parents[1] / name) for name in ("examples", "tests")]
from drawn_match import contact_steps, draw_match
from rallies import put_in_cache
from stick_figures import Hit, angles_at, invented_match

import sportlens
from sportlens.athletes.steps import RATE
from sportlens.jobs.athletes import Following, follow_one
from sportlens.matches.technique import ANGLES, angles_on
from sportlens.media.video import open_video
from sportlens.outputs.motions import CONTACT, OFFSETS

HOUR_S, STROKES = 3600, 1500
FRAME_RATES = (24, 25, 30, 50, 60, 120)


@contextmanager
def phone() -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 390, "height": 844})


def _looped(rally: Path, video: Path) -> None:
    with open_video(rally) as opened:
        repeats = round(HOUR_S / opened.duration_s)
    copying = ["-v", "error", "-stream_loop", str(repeats - 1), "-i", rally, "-c", "copy", video]
    subprocess.run(["ffmpeg", *copying], check=True)
    with open_video(video) as opened:
        firsts = np.linspace(0, opened.duration_s * RATE, repeats + 1).round().astype(int)
    record = follow_one(rally, Following()).between(0, int(np.diff(firsts).min()))
    tracks = [
        replace(t, first=t.first + int(first)) for first in firsts[:-1] for t in record.tracks
    ]
    put_in_cache(video, tracks)


def hour(data: Path, work: Path) -> None:
    if not (video := work / "hour.mp4").exists():
        _looped(data / "badminton" / "rally-01.mp4", video)
    hits = sportlens.timeline(video, sportlens.strokes())[:STROKES]
    rows = (f"{video.name},{hit.time_s},{hit.label},{hit.player or ''}\n" for hit in hits)
    (table := work / "hour.csv").write_text("path,time,label,player\n" + "".join(rows))
    for name, source in (("the built-in model", video), ("a table", table)):
        run = python("-m", "sportlens", "report", source, "-o", page_file := work / "hour.html")
        with phone() as page:
            start = time.perf_counter()
            page.goto(page_file.as_uri())
            page.locator("#pair .time", has_text="Contact").wait_for()
            opened_s, count = time.perf_counter() - start, page.inner_text("#strokes b")
        figures = f"{run.seconds:.0f} s; {page_file.stat().st_size / 1e6:.1f} MB; {opened_s:.1f} s"
        show(f"An hour with {count} strokes, from {name}: time; size; opened in", figures)


def angles(_: Path, work: Path) -> None:
    hits = [replace(hit, time_s=hit.time_s + 0.007) for hit in invented_match(240)]
    found = sportlens.report(draw_match(work / "angles.mp4", hits, 240, (64, 36), rate=2))
    misses = []
    for hit, motion in zip(hits, found.observations.motions, strict=True):
        truth = angles_at([h for h in hits if h.player == hit.player], hit.time_s + OFFSETS / RATE)
        assert motion
        misses.append(abs(angles_on("right", motion) - np.transpose([truth[n] for n in ANGLES])))
    worst = np.max(misses, axis=(0, 2))
    what = f"The largest error of an angle in {len(hits)} drawn strokes: at the contact; about it"
    show(what, f"{worst[CONTACT]:.1f}°; {worst.max():.1f}°")


def alignment(_: Path, work: Path) -> None:
    """Each contact's frame is white. The middles of their showing are compared, in the page."""
    rng, rows = np.random.default_rng(0), []
    for rate in FRAME_RATES:
        hit = Hit(round(rng.uniform(0.5, 1.5), 3), "forehand", "Blue", (0, 7), 0)
        draw_match(work / f"{rate}.mp4", [hit], 2, rate=rate, flash=True)
        rows.append(f"{rate}.mp4,{hit.time_s},forehand\n")
    (table := work / "rates.csv").write_text("path,time,label\n" + "".join(rows))
    sportlens.report(table, page_file := work / "rates.html")
    gaps = []
    with phone() as page:
        page.goto(page_file.as_uri())
        for pair in ((a, b) for a in range(len(rows)) for b in range(a)):
            for side, index in enumerate(pair):
                page.locator("#pair .pane select").nth(side).select_option(value=str(index))
            left, right = contact_steps(page, reach=2)
            gaps.append(abs(np.mean(left) - np.mean(right)))
    what = f"{len(gaps)} pairs of videos at 24 to 120 frames a second: the widest gap at contact"
    show(what, f"{np.max(gaps):g} frames")


if __name__ == "__main__":
    main(__doc__, {"hour": hour, "angles": angles, "alignment": alignment}, "video")
