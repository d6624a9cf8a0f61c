"""The table behind the review page: random work on it, and how long a change takes to save."""

import contextlib
import sys
import time
from pathlib import Path
from statistics import median

from common import main, show

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from drawn import write_video
from review_tab import TABLE, Tab, open_session
from synthetic import draw
from table_machine import Machine

SEQUENCES = 10_000


def _in_folder(work: Path) -> contextlib.chdir[Path]:
    write_video(work / "a.mp4", [draw("tennis", "still")] * 100)
    return contextlib.chdir(work)


def sequences(data: Path, work: Path) -> None:
    """The seeds are others than those of the tests, and of the matching's design."""
    failed = []
    with _in_folder(work):
        for seed in range(10**6, 10**6 + SEQUENCES):
            try:
                Machine(seed).run()
            except AssertionError:
                failed.append(seed)
    show(f"{SEQUENCES:,} random sequences: those that lost or moved a cell", f"{failed or 0}")


def saving(data: Path, work: Path) -> None:
    with _in_folder(work):
        for path in work.glob(f"{TABLE}*"):
            path.unlink()
        rows = [f"a.mp4,{number / 250},hit,near\n" for number in range(5000)]
        TABLE.write_text("".join(["path,time,label,player\n", *rows]))
        tab, times = Tab(open_session()), []
        for number in range(21):
            start = time.perf_counter()
            tab.add(0.5 * number + 0.002, label="lob")
            times.append(time.perf_counter() - start)
        TABLE.write_text("".join(["path,time,label,player\n", *reversed(rows)]))
        start = time.perf_counter()
        assert len(tab.state["outside"]) == len(times)
    figure = f"{median(times):.2f} s; {time.perf_counter() - start:.2f} s"
    show("With 5,000 tags: saving a change; taking up a spreadsheet's save", figure)


if __name__ == "__main__":
    main(__doc__, {f.__name__: f for f in (sequences, saving)})
