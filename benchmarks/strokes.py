"""Measures what a model learns from tags, on the badminton rallies.

Each training starts from a built-in model that was fitted without the halls that are tested.
"""

import time
from pathlib import Path

from built_in import without_matches
from common import main, show
from footage import HALLS, pooled_f1, rows_of, sheet

import sportlens
from sportlens.spotting import built_in

FEW_HITS = 36


def hits(data: Path) -> list[dict[str, str]]:
    return rows_of(data / "video/badminton/hits.csv")


def over_folds(data: Path, work: Path, most_hits: int | None) -> str:
    """Train without each fold of halls, and pool what is found in them."""
    results = []
    for halls, start in zip(HALLS, without_matches(data, work), strict=True):
        rows = [row for row in hits(data) if row["group"] not in halls]
        if most_hits:  # The rally in which the count is reached is tagged to its end.
            rallies = {row["path"] for row in rows[:most_hits]}
            rows = [row for row in rows if row["path"] in rallies]
        with built_in.replaced_by(start):
            model = sportlens.train(sheet(work / "tags.csv", rows), tags=["stroke"])
        held_out = sheet(work / "held-out.csv", [r for r in hits(data) if r["group"] in halls])
        results.append(sportlens.evaluate(model, sportlens.read_labels(held_out, tags=["stroke"])))
    scores = [each.moments for each in results]
    found = sum(each.found for each in scores)
    hand = sum(each.metrics.accuracy.value * each.moments.found for each in results) / found
    stroke = sum(each.tags["stroke"] * each.found for each in scores) / found
    by_fold = ", ".join(f"{each.f1:.2f}" for each in scores)
    return f"F1 {pooled_f1(scores):.3f} ({by_fold}); hand {hand:.1%}; stroke {stroke:.1%}"


def accuracy(data: Path, work: Path) -> None:
    show("Halls held out", over_folds(data, work, None))


def few(data: Path, work: Path) -> None:
    show(f"The same from about {FEW_HITS} hits", over_folds(data, work, FEW_HITS))


def corrections(data: Path, work: Path) -> None:
    """The model's mistakes in every other held-out rally are corrected, and the rest are scored."""
    before, after, count = [], [], 0
    for halls, start in zip(HALLS, without_matches(data, work), strict=True):
        truth = [
            sportlens.Sample(
                Path(row["path"]),
                "serve" if "serve" in row["stroke"] else row["label"],
                time_s=float(row["time"]),
            )
            for row in hits(data)
            if row["group"] in halls
        ]
        corrected, table = sorted({hit.path for hit in truth})[::2], []
        for path in corrected:
            found, own = sportlens.timeline(path, start), [h for h in truth if h.path == path]
            near = [(hit, m) for hit in own for m in found if abs(hit.time_s - m.time_s) <= 0.2]
            table += [h for h in own if not any(h is a and h.label == m.label for a, m in near)]
            false = (m for m in found if all(abs(hit.time_s - m.time_s) > 0.3 for hit in own))
            table += [sportlens.Sample(path, "no action", time_s=m.time_s) for m in false]
        model, count = sportlens.train(table, from_model=start), count + len(table)
        rest = [hit for hit in truth if hit.path not in corrected]
        before.append(sportlens.evaluate(start, rest).moments)
        after.append(sportlens.evaluate(model, rest).moments)
    for name, scores in (("Before", before), (f"After {count} corrections", after)):
        right = sum(each.found - each.row()["mislabelled"] for each in scores)
        hit_count = sum(each.found + each.missed for each in scores)
        figures = f"{pooled_f1(scores):.3f}; {right} of {hit_count}"
        show(f"{name}: F1; hits found with the right label", figures)


def whole(data: Path, work: Path) -> None:
    """Time a training on all the hits whose tracks are cached, and try it on other television."""
    table = sheet(work / "tags.csv", hits(data))
    list(sportlens.timelines(sorted(data.glob("video/badminton/*.mp4")), sportlens.strokes()))
    start = time.perf_counter()
    model = sportlens.train(table, work / "strokes", tags=["stroke"], overwrite=True)
    size_mb = sum(path.stat().st_size for path in (work / "strokes").rglob("*")) / 1e6
    show("Learning, report included", f"{time.perf_counter() - start:.0f} s; {size_mb:.1f} MB")
    found = sportlens.timelines(sorted(data.glob("video/channels/no sport/*")), model)
    show("Its false hits in other television", str(sum(map(len, found))))


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (accuracy, few, corrections, whole)})
