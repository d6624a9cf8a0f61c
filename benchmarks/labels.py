"""`audit` on planted defects, and how the duplicate search and the table reader scale."""

import csv
import random
import shutil
from pathlib import Path

from common import main, python, show, sportlens

# Smooth random pictures, of which one in twenty is a noisy copy. It prints the search's seconds.
SEARCH = """
import sys, time, numpy as np
from scipy.fft import idctn
from sportlens.data.duplicates import similar_pairs
count, rng = int(sys.argv[1]), np.random.default_rng(0)
strength = 1 / np.hypot(*np.indices((16, 16))).clip(min=1)[..., None]
def some():
    waves = (rng.normal(size=(1000, 16, 16, 1)) + rng.normal(0, 0.3, (1000, 16, 16, 3)))
    return (128 + 160 * idctn(waves * strength, axes=(1, 2), norm="ortho")).clip(3, 252)
sketches = np.concatenate([some().astype(np.uint8) for _ in range(count // 1000)])
sketches[::20] = sketches[1::20] + rng.integers(-3, 4, sketches[::20].shape)
similar_pairs(sketches[:100])
begin = time.perf_counter()
copies = similar_pairs(sketches)[0]
print(time.perf_counter() - begin)
print(len(np.unique(copies[copies[:, 0] != copies[:, 1]])) / (count // 10))
"""
READ = "import sys, sportlens; print(len(sportlens.read_labels(sys.argv[1])))"


def audit(data: Path, work: Path) -> list[dict]:
    return sportlens("audit", data, "--report", work / "audit.html").rows


def messy(data: Path, work: Path) -> None:
    rows = audit(data / "messy", work)
    found = {
        (r["kind"], str(Path(p).relative_to(data / "messy"))) for r in rows for p in r["paths"]
    }
    with (data / "messy.csv").open() as file:
        planted = {(row["kind"], row["path"]) for row in csv.DictReader(file)}
    others = {path for _, path in found} - {path for _, path in planted}
    show("messy", f"{len(planted & found)} of {len(planted)}; {len(others)} others")


def swap(folder: Path, work: Path, seed: int) -> None:
    paths, rng = sorted(folder.glob("*/*")), random.Random(seed)
    classes = sorted({path.parent.name for path in paths})
    swapped = set(rng.sample(paths, round(0.05 * len(paths))))
    with (work / "swapped.csv").open("w", newline="") as file:
        csv.writer(file).writerow(["path", "label"])
        for path in paths:
            others = [name for name in classes if name != path.parent.name]
            label = rng.choice(others) if path in swapped else path.parent.name
            csv.writer(file).writerow([path, label])
    rows = audit(work / "swapped.csv", work)
    accused = {Path(row["paths"][0]) for row in rows if row["kind"] == "suspect_label"}
    right = len(accused & swapped)
    figure = f"{right / len(swapped):.0%} of {len(swapped)} found, at {right / len(accused):.0%}"
    show(f"5% of the labels swapped, seed {seed}", figure)


def swaps(data: Path, work: Path) -> None:
    for seed in range(3):
        swap(data / "images/sports22-lt/train", work, seed)


def scale(data: Path, work: Path) -> None:
    small, large = (python("-c", SEARCH, count) for count in (10_000, 100_000))
    times = f"{small.rows[0]:.1f} s and {large.rows[0]:.1f} s: {large.rows[0] / small.rows[0]:.1f}"
    figure = f"{times} times; {large.peak_gb:.2f} GB; {large.rows[1]:.1%} of the copies"
    show("Duplicate search in 10,000 and 100,000 sketches", figure)


def table(data: Path, work: Path) -> None:
    """Each row has a file of its own, whose presence is checked."""
    folder = work / "million"
    folder.mkdir()
    with (folder / "labels.csv").open("w") as file:
        file.write("path,label,group,split\n")
        for part in range(1000):
            (folder / str(part)).mkdir()
            (folder / f"{part}/0.jpg").touch()
            for index in range(1000):
                if index:
                    (folder / f"{part}/{index}.jpg").hardlink_to(folder / f"{part}/0.jpg")
                file.write(f"{part}/{index}.jpg,class {index % 50},match {part},train\n")
    run = python("-c", READ, folder / "labels.csv")
    show(f"A table of {run.rows[0]:,} rows", f"{run.seconds:.0f} s, {run.peak_gb:.2f} GB")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(__doc__, {f.__name__: f for f in (messy, swaps, scale, table)})
