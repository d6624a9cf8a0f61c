"""Measures how well athletes are followed, how exact the times are, and how fast it all is."""

import os
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from built_in import FOLDS, without_matches
from common import Measured, main, python, show
from footage import HALLS, ffmpeg, filtered, joined, length_s, pooled_f1, rows_of, sheet

import sportlens
from sportlens.athletes.joints import MIRRORED
from sportlens.athletes.steps import RATE
from sportlens.jobs.athletes import Following, follow_one
from sportlens.spotting import built_in

RELEASE = "3248503"
LIGHTS = {
    "dark": "lutyuv=y=16+(val-16)*0.3:u=128+(val-128)*0.3:v=128+(val-128)*0.3",
    "flickering": "eq=brightness='0.05*sin(2*PI*20*t)':eval=frame",
}
IN_VIEW_S = {"unlabelled-tennis.mp4": 2.0}  # Then a player walks out of the picture.


def hits(data: Path) -> list[dict[str, str]]:
    return rows_of(data / "badminton/hits.csv")


def from_tags_alone(rows: list[dict[str, str]], work: Path) -> sportlens.Model:
    """The built-in model has learnt from these rallies, so it must not help."""
    with built_in.replaced_by(None):
        return sportlens.train(sheet(work / "tags.csv", rows))


def golf(data: Path, work: Path) -> None:
    """GolfDB's measure allows a frame for each 30 that a swing takes from address to impact."""
    rows, right = rows_of(data / "strokes/golf/phases.csv"), Counter[str]()
    golfers = sorted({row["group"] for row in rows})
    for fold in range(4):
        model = sportlens.train(
            sheet(work / "golf.csv", [r for r in rows if r["group"] not in golfers[fold::4]])
        )
        for path in {row["path"] for row in rows if row["group"] in golfers[fold::4]}:
            rate = follow_one(path, Following()).frame_rate
            truth = {r["label"]: round(float(r["time"]) * rate) for r in rows if r["path"] == path}
            found = sorted(sportlens.timeline(path, model), key=lambda each: each.score)
            frames = {each.label: round(each.time_s * rate) for each in found}
            reach = max(round((truth["impact"] - truth["address"]) / 30), 1)
            right.update({k: abs(frames.get(k, -99) - n) <= reach for k, n in truth.items()})
    swings = len({row["path"] for row in rows})
    each = ", ".join(f"{phase} {count / swings:.0%}" for phase, count in right.items())
    show("Golf, with golfers held out: phases right", f"{right.total() / len(rows):.1%} ({each})")


def exact(data: Path, work: Path) -> None:
    """Each training starts from a built-in model that was fitted without the tested match."""
    starts = list(zip(FOLDS, without_matches(data.parent, work), strict=True))
    for view in ("side", "end"):
        rows = rows_of(data / f"strokes/table-tennis-{view}/hits.csv")
        for row in rows:
            if not (silent := work / f"silent-{Path(row['path']).name}").exists():
                ffmpeg("-i", row["path"], "-an", "-c", "copy", silent)
            row["path"] = str(silent)
        scores = {0.2: [], 0.07: []}
        for match in sorted({row["group"] for row in rows}):
            with built_in.replaced_by(next(own for groups, own in starts if match in groups)):
                model = sportlens.train(
                    sheet(work / "tags.csv", [r for r in rows if r["group"] != match])
                )
            held_out = sheet(work / "held-out.csv", [r for r in rows if r["group"] == match])
            for within, own in scores.items():
                own.append(sportlens.evaluate(model, held_out, tolerance=within).moments)
        figures = "; ".join(f"{pooled_f1(own):.3f}" for own in scores.values())
        show(f"Table tennis from the {view}, no sound: F1 within 0.2 s; 0.07 s", figures)


def light(data: Path, work: Path) -> None:
    """Halls 5 and 7 and halls 2 and 4 are tried, by a model of the plain rallies of hall 8."""
    rows = hits(data)
    model = from_tags_alone([row for row in rows if row["group"] in HALLS[0]], work)
    rows = [row for row in rows if row["group"] not in HALLS[0]]
    for name, picture in {"plain": "", **LIGHTS}.items():
        own = [
            {**row, "path": str(filtered(row["path"], name, picture, work))} if picture else row
            for row in rows
        ]
        scores = sportlens.evaluate(model, sheet(work / "held-out.csv", own)).moments
        show(f"F1 in {name} rallies", f"{scores.f1:.3f}")


def doubles(data: Path, work: Path) -> None:
    """Play runs from the first tagged hit to the last, or through a clip that has no tags."""
    rows, right, steps = rows_of(data / "strokes/doubles/hits.csv"), [], []
    for path in sorted(data.glob("strokes/doubles/*.mp4")):
        times_s = [float(row["time"]) for row in rows if row["path"] == str(path)]
        times_s = times_s or [0, IN_VIEW_S.get(path.name, length_s(path))]
        first, end = round(RATE * min(times_s)), round(RATE * max(times_s))
        counts = np.bincount(np.rint(sportlens.poses(path).time_s * RATE).astype(int), None, end)
        right.append(int((counts[first:end] == 4).sum()))
        steps.append(end - first)
    each = ", ".join(f"{a / b:.0%}" for a, b in zip(right, steps, strict=True))
    show("Doubles: steps with exactly four athletes", f"{sum(right) / sum(steps):.1%} ({each})")


def angles(data: Path, work: Path) -> None:
    """The same body must have the same angles in a mirror, and at another size."""
    sets = {
        "close": sorted(data.glob("strokes/drills/*.mp4"))[:1]
        + sorted(data.glob("strokes/court-level/*.mp4"))[1:],
        "broadcast": sorted(data.glob("badminton/*.mp4"))[:3],
    }
    swapped = [1, 0, 3, 2, 5, 4, 7, 6, 8]
    for view, videos in sets.items():
        for name, picture in {"mirrored": "hflip", "halved": "scale=trunc(iw/4)*2:-2"}.items():
            gaps = []
            for video in videos:
                plain = sportlens.poses(video)
                other = sportlens.poses(filtered(video, name, picture, work))
                places, theirs = other.joints * plain.size[0] / other.size[0], other.angles
                if name == "mirrored":
                    places = places[:, MIRRORED] * [-1, 1] + [plain.size[0], 0]
                    theirs = theirs[:, swapped]
                for time_s, joints, own in zip(
                    plain.time_s, plain.joints, plain.angles, strict=True
                ):
                    if len(rows := np.flatnonzero(other.time_s == time_s)):
                        apart = np.linalg.norm((places[rows] - joints).mean(axis=1), axis=1)
                        if apart.min() < 0.3 * np.ptp(joints[:, 1]):
                            gaps.append(abs(own - theirs[rows[apart.argmin()]]))
            kinds = np.array(gaps)[:, [0, 1, 2, 3, 4, 5, 6, 7, 8, 8]].reshape(-1, 5, 2)
            middle, most = np.nanpercentile(kinds, [50, 90], axis=(0, 2))
            figures = "; ".join(f"{a:.0f}, {b:.0f}" for a, b in zip(middle, most, strict=True))
            show(f"{view}, {name}: elbow; shoulder; hip; knee; trunk (median, 90%)", figures)


def cold(*arguments: object, source: Path | None = None) -> Measured:
    """Run the command with nothing cached, from today's source or another."""
    with TemporaryDirectory() as empty:
        before = dict(os.environ)
        os.environ.update(
            {"SPORTLENS_CACHE": empty} | ({"PYTHONPATH": str(source)} if source else {})
        )
        try:
            return python("-m", "sportlens", *arguments, "--format", "jsonl")
        finally:
            os.environ.clear()
            os.environ.update(before)


def speed(data: Path, work: Path) -> None:
    """Each version trains its own model on hall 8, and spots in all the rallies."""
    (released := work / "released").mkdir(exist_ok=True)
    repository = Path(__file__).parent.parent
    archive = subprocess.check_output(["git", "-C", repository, "archive", RELEASE, "src"])
    subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
    rows = [row for row in hits(data) if row["group"] in HALLS[0]]
    if not (work / "today").exists():
        from_tags_alone(rows, work).save(work / "today")
    if not (work / "before").exists():
        command = [sys.executable, "-m", "sportlens", "train", sheet(work / "tags.csv", rows)]
        environment = os.environ | {"PYTHONPATH": str(released / "src")}
        subprocess.run([*command, "-o", work / "before"], env=environment, check=True)
    video = joined(work / "rallies.mp4", sorted(data.glob("badminton/*.mp4")))
    before = cold("timeline", video, "-m", work / "before", source=released / "src")
    today = cold("timeline", video, "-m", work / "today")
    show(
        f"Spotting in {length_s(video):.0f} s of 720p, whole process, beside {RELEASE}",
        f"{today.seconds:.1f} s beside {before.seconds:.1f} s: "
        f"{before.seconds / today.seconds:.2f} times as fast",
    )


def hour(data: Path, work: Path) -> None:
    rallies = sorted(data.glob("badminton/*.mp4"))
    video = joined(work / "hour.mp4", rallies * round(3600 / sum(map(length_s, rallies))))
    measured = cold("timeline", video, "--strokes")
    figure = f"{measured.seconds:.0f} s; {measured.peak_gb:.2f} GB; {len(measured.rows)} hits"
    show(f"{length_s(video):.0f} s of rallies", figure)


def ten_hours(data: Path, work: Path) -> None:
    """One rally's tracks come again and again, as the parts of a long video would."""
    import resource

    model, rally = sportlens.strokes(), follow_one(data / "badminton/rally-35.mp4", Following())

    def parts(hours: float):
        for first in range(0, round(hours * 3600 * RATE), rally.end):
            tracks = [replace(track, first=track.first + first) for track in rally.tracks]
            yield replace(rally, first=first, end=first + rally.end, tracks=tracks, cuts=[first])

    for hours in (1, 10):
        start = time.process_time()
        count = len(model.spot(parts(hours), "").moments)
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        figure = f"{time.process_time() - start:.0f} s; {peak_gb:.2f} GB; {count} hits"
        show(f"{hours} h of tracks: processor time; memory", figure)


if __name__ == "__main__":
    parts = (ten_hours, golf, exact, light, doubles, angles, speed, hour)
    main(__doc__, {part.__name__: part for part in parts}, "video")
