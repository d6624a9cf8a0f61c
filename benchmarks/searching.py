"""`index` and `search`: what they find in real videos, and their speed on a large archive."""

import os
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
from common import main, python, show
from timelines import hour_of_video

import sportlens
from sportlens.catalogue.database import Catalogue
from sportlens.catalogue.shots import SHOT, Content, packed, unpacked
from sportlens.core.storage import file_state

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rig import memory_mb, served

# These were written from the sports' names alone, before any search was run on the videos.
DESCRIPTIONS = {
    "badminton": (
        "players hit a shuttlecock over a high net",
        "light rackets on a green indoor court",
    ),
    "baseball": ("a pitcher throws to a batter", "a catcher crouches behind home plate"),
    "basketball": ("players run towards a hoop on a wooden court", "a jump shot at the backboard"),
    "billiards": ("coloured balls on a cloth table", "a player lines up a shot with a cue"),
    "boxing": ("two fighters with big gloves trade punches", "a fight in a roped ring"),
    "cricket": ("a bowler runs in towards the stumps", "a batsman with pads and a flat bat"),
    "croquet": ("a mallet knocks balls through hoops", "people with mallets on a lawn"),
    "fencing": ("two people in white with masks and swords", "a duel with foils on a narrow strip"),
    "field hockey": (
        "teams with curved sticks on artificial turf",
        "players with sticks chase a small ball outdoors",
    ),
    "futsal": ("five a side kicking a ball in a sports hall", "an indoor match with small goals"),
    "golf": ("a swing with a club on the fairway", "a player hits a small white ball off a tee"),
    "mixed martial arts": (
        "two fighters inside a cage",
        "barefoot fighters kick and grapple in an octagon",
    ),
    "pickleball": (
        "solid paddles and a plastic ball over a low net",
        "doubles with paddles on a small court",
    ),
    "rock climbing": (
        "a person goes up a wall on coloured holds",
        "someone hanging by the fingers from a steep wall",
    ),
    "soccer": ("eleven a side on a grass pitch in a stadium", "a striker shoots at the goalkeeper"),
    "stock car racing": (
        "cars with numbers speed around an oval",
        "a pack of cars on a banked track",
    ),
    "swimming": ("athletes race in the lanes of a pool", "front crawl with cap and goggles"),
    "tennis": ("a serve with a racket from the baseline", "a rally with a yellow ball over a net"),
    "volleyball": ("a spike and a block at a high net", "six players set a ball over the net"),
    "weightlifting": (
        "a barbell raised above the head",
        "an athlete heaves a heavy bar from the platform",
    ),
}
ABSENT = (
    "a giraffe; a bride and groom; a submarine; a snowboarder; a hot air balloon; a sumo bout; "
    "penguins on ice; an operating theatre; a camel in the desert; figure skating; "
    "a ballet dancer; a tractor in a field; a pole vault; a kayak in white water; the pyramids; "
    "a birthday cake; a horse race; a ski jump; a lighthouse; a chess tournament"
).split("; ")
HOURS = 2000


def command(*arguments: object):
    return python("-m", "sportlens", *arguments, "--format=jsonl")


def channels(data: Path, work: Path) -> None:
    sportlens.index(data / "video/channels", store=(store := work / "channels"))
    firsts = {
        words: (
            sport,
            next(
                (Path(hit.path).parent.name for hit in sportlens.search(words, store=store)), None
            ),
        )
        for sport, both in DESCRIPTIONS.items()
        for words in both
    }
    wrong = {words: found for words, (sport, found) in firsts.items() if found != sport}
    show(
        "Descriptions whose first result is right",
        f"{len(firsts) - len(wrong)} of {len(firsts)}; not {wrong}",
    )
    found = [words for words in ABSENT if sportlens.search(words, store=store)]
    show(
        "Absent things with no result", f"{len(ABSENT) - len(found)} of {len(ABSENT)}; not {found}"
    )


def hour(data: Path, work: Path) -> None:
    video, store = hour_of_video(data, work)[1], work / "hour"
    shutil.rmtree(store, ignore_errors=True)
    indexing, timeline = (
        command("index", video, "--store", store),
        command("timeline", video, "--no-resume"),
    )
    size_mb = sum(path.stat().st_size for path in store.iterdir()) / 1e6
    with closing(Catalogue(store)) as catalogue:
        shots = catalogue.value("SELECT COUNT(*) FROM thumbnails")
    ratio = indexing.seconds / timeline.seconds
    times = f"{indexing.seconds:.0f} s beside {timeline.seconds:.0f} s: {ratio:.2f}"
    show("Indexing an hour of 720p, beside timeline", f"{times}; {size_mb:.1f} MB; {shots} shots")


def large(data: Path, work: Path) -> None:
    """Each generated hour is the real one's shots, with noise on their features."""
    if not (store := work / "large").exists():
        with closing(Catalogue(work / "hour")) as real, closing(Catalogue(store)) as catalogue:
            [row], rng = real.rows("SELECT * FROM contents"), np.random.default_rng(0)
            shots, features = (
                np.frombuffer(row["shots"], SHOT).copy(),
                unpacked(real.vectors([1])[1]),
            )
            shots["label"], noise = (
                0,
                0.01 * rng.standard_normal((len(shots) + HOURS, 768), np.float32),
            )
            with catalogue.transaction():
                for n in range(HOURS):
                    content = Content(
                        False, shots, ["sport"], packed(features + noise[n : n + len(shots)]), []
                    )
                    catalogue.set_file(
                        f"/archive/{n}.mp4", "", catalogue.add_content(str(n), "", content)
                    )
    queries = [words for both in DESCRIPTIONS.values() for words in both][:6]
    runs = [command("search", words, "--store", store) for words in queries[:3]]
    show(
        "2,000 hours, from the command line",
        f"{median(r.seconds for r in runs):.1f} s; {runs[-1].peak_gb:.2f} GB",
    )
    with served("--store", store) as client:
        times = []
        for words in ["warm", "up", *queries]:
            start = time.perf_counter()
            client.get("/api/search", params={"words": words}).raise_for_status()
            times.append(time.perf_counter() - start)
        size_gb = memory_mb(client.process) / 1000
        show(
            "2,000 hours, on the page",
            f"{median(times[2:]):.2f} s, at most {max(times[2:]):.2f} s; {size_gb:.2f} GB",
        )


def unchanged(data: Path, work: Path) -> None:
    """The files are entered in the index directly, as looking at them all would take an hour."""
    root, store = work / "many", work / "many-store"
    if not root.exists():
        with closing(Catalogue(store)) as catalogue, catalogue.transaction():
            for n in range(100_000):
                (path := root / str(n // 200) / f"{n}.jpg").parent.mkdir(
                    parents=True, exist_ok=True
                )
                path.write_bytes(b"x")
                content = Content(True, np.zeros(1, SHOT), ["sport"], packed(np.ones((1, 768))), [])
                catalogue.set_file(
                    os.fspath(path), file_state(path), catalogue.add_content(str(n), "", content)
                )
    run = command("index", root, "--store", store)
    show(f"Indexing {run.rows[0]['unchanged']:,} unchanged files again", f"{run.seconds:.1f} s")
    show(
        "A search of those photos", f"{command('search', 'a goal', '--store', store).seconds:.1f} s"
    )


if __name__ == "__main__":
    main(__doc__, {f.__name__: f for f in (channels, hour, large, unchanged)})
