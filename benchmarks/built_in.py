"""Measures the built-in model of strokes, on matches and on sports that it is fitted without.

Each held-out model is fitted as the shipped one is, but has two networks where that has four.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from common import main, show
from footage import filtered

import sportlens
from sportlens.athletes.record import Record
from sportlens.athletes.steps import RATE
from sportlens.data.samples import PLAYER, Sample
from sportlens.jobs.athletes import Following, follow_one
from sportlens.spotting.built_in import BACKHAND, CLASSES, FOREHAND, HIT, SERVE
from sportlens.spotting.describing import Spotted
from sportlens.spotting.rallies import rally_numbers
from sportlens.spotting.spotter import Spotter

sys.path.insert(0, str(Path(__file__).parent.parent / "scripts"))
import fit_strokes
import stroke_data
from stroke_data import Example

FOLDS = (
    {"hall-8", "match01", "match04", "davis", "halle", "drill1", "pickleball-2.mp4"}
    | {"tennis-serve-phone.mp4", "table-tennis-macao"},
    {"hall-2", "hall-4", "match02", "match05", "miami2", "drill2", "badminton.mp4", "tennis"},
    {"hall-5", "hall-7", "match06", "miami", "drill4", "tennis-group-drill.mp4"}
    | {"badminton-walk-back", "tennis-ball-bouncing-slowmo"},
)
SPORTS = {
    "table tennis": ("table-tennis-side", "table-tennis-end"),
    "badminton": ("badminton",),
    "tennis": ("tennis",),
}
KINDS = SPORTS | {"drills and court level": ("drills", "court-level"), "doubles": ("doubles",)}

examples = cache(stroke_data.examples)


@dataclass(frozen=True)
class Tried:
    example: Example
    record: Record
    model: Spotter
    found: list[Spotted]

    def pairs(self, within_s: float = 0.2) -> list[tuple[Sample, Spotted]]:
        """Pair each hit with the nearest moment in time, whoever it names."""
        hits, pairs = self.example.hits, {}
        gaps = sorted(
            (abs(hit.time_s - each.time_s), row, number)
            for row, hit in enumerate(hits)
            for number, each in enumerate(self.found)
        )
        for gap_s, row, number in gaps:
            if gap_s <= within_s + 1e-9 and number not in pairs.values():
                pairs.setdefault(row, number)
        return [(hits[row], self.found[number]) for row, number in pairs.items()]


def tried(example: Example, record: Record, model: Spotter) -> Tried:
    return Tried(example, record, model, model.spot([record], "").moments)


def without(name: str, is_held_out: Callable[[Example], bool], data: Path, work: Path) -> Spotter:
    if not (folder := work / f"without {name}").exists():
        rest = {each: own for each, own in examples(data).items() if not is_held_out(each)}
        fit_strokes.fit(rest, networks=2).save(folder)
    return sportlens.load(folder)


def without_matches(data: Path, work: Path) -> list[Spotter]:
    return [
        without(f"fold {number}", lambda each, own=groups: each.group in own, data, work)
        for number, groups in enumerate(FOLDS)
    ]


def without_sport(sport: str, data: Path, work: Path) -> Spotter:
    return without(sport, lambda each: each.sport == sport, data, work)


def in_folds(data: Path, work: Path) -> list[Tried]:
    return [
        tried(example, record, model)
        for groups, model in zip(FOLDS, without_matches(data, work), strict=True)
        for example, record in examples(data).items()
        if example.group in groups
    ]


def f1(results: Iterable[Tried], within_s: float = 0.2) -> float:
    counts = [(len(r.pairs(within_s)), len(r.found) + len(r.example.hits)) for r in results]
    found, total = np.sum(counts, axis=0)
    return 2 * found / total


def of_kind(results: Iterable[Tried], kind: str) -> list[Tried]:
    return [each for each in results if each.example.kind in KINDS[kind]]


def label(moment: Spotted) -> str:
    return CLASSES[moment.scores.argmax()]


def share(marks: Iterable[bool]) -> str:
    marks = list(marks)
    return f"{np.mean(marks):.1%} of {len(marks)}"


def rallies_right(results: Iterable[Tried]) -> Iterator[bool]:
    """A tagged rally ends at a serve, or at a pause of 3 s."""
    for each in results:
        hits, times_s = each.example.hits, np.array([m.time_s for m in each.found])
        numbers = rally_numbers(times_s, [label(m) == SERVE for m in each.found])
        gaps_s = np.diff([hit.time_s for hit in hits], prepend=-9)
        own = np.cumsum([h.label == SERVE or gap > 3 for h, gap in zip(hits, gaps_s, strict=True)])
        for number in set(own.tolist()):
            rally = [hit for hit, n in zip(hits, own, strict=True) if n == number]
            inside = (times_s > rally[0].time_s - 0.3) & (times_s < rally[-1].time_s + 0.3)
            rows = np.flatnonzero(np.isin(numbers, numbers[inside]))
            is_whole = len(set(numbers[rows])) == 1 and len(rows) == len(rally)
            yield is_whole and each.found[rows[-1]].side == rally[-1].tags[PLAYER]


def report(results: list[Tried]) -> None:
    show("F1: " + "; ".join(KINDS), "; ".join(f"{f1(of_kind(results, k)):.3f}" for k in KINDS))
    matches = [each for sport in SPORTS for each in of_kind(results, sport)]
    pairs = [pair for each in results for pair in each.pairs()]
    hands = [(hit.label, label(m)) for hit, m in pairs if hit.label in (FOREHAND, BACKHAND)]
    named = [(truth, answer) for truth, answer in hands if answer != HIT]
    show(
        "Forehand or backhand: right; of those named",
        f"{share(a == b for a, b in hands)}; {share(a == b for a, b in named)}",
    )
    for name, are_serves in (("Serves called so", True), ("Other hits called a serve", False)):
        own = (m for hit, m in pairs if (hit.label == SERVE) == are_serves)
        show(name, share(label(moment) == SERVE for moment in own))
    show("Side", share(m.side == hit.tags[PLAYER] for each in matches for hit, m in each.pairs()))
    show("Rallies with the right count and last hitter", share(rallies_right(matches)))
    idle = [each for each in results if each.example.kind == "idle"]
    seconds = sum(each.record.end for each in idle) / RATE
    show("False hits in `idle`", f"{sum(len(each.found) for each in idle)} in {seconds:.0f} s")


def matches(data: Path, work: Path) -> None:
    report(in_folds(data, work))


def sports(data: Path, work: Path) -> None:
    for sport, kinds in SPORTS.items():
        model = without_sport(sport, data, work)
        own = (tried(e, record, model) for e, record in examples(data).items() if e.kind in kinds)
        show(f"F1 with all {sport} held out", f"{f1(own):.3f}")


def report_sound(results: list[Tried]) -> None:
    heard = [each for each in results if each.example.hits and len(each.record.onsets)]

    def with_onsets(onsets_of: Callable[[int, Tried], np.ndarray]) -> str:
        own = [
            tried(each.example, replace(each.record, onsets=onsets_of(n, each)), each.model)
            for n, each in enumerate(heard)
        ]
        return f"{f1(own):.3f}; {f1(own, 0.07):.3f}"

    def of_another_match(number: int, each: Tried) -> np.ndarray:
        others = [o for o in heard[number:] + heard if o.example.group != each.example.group]
        starts_s = np.cumsum([0, *(other.record.end / RATE for other in others)])
        later = (o.record.onsets + np.eye(5)[0] * s for o, s in zip(others, starts_s, strict=False))
        onsets = np.concatenate(list(later))
        return onsets[onsets[:, 0] < each.record.end / RATE]

    show(
        f"F1 within 0.2 s; 0.07 s, in {len(heard)} videos with sound",
        with_onsets(lambda _, each: each.record.onsets),
    )
    show("The same in silence", with_onsets(lambda _, each: each.record.onsets[:0]))
    show("The same with another match's sound", with_onsets(of_another_match))
    late = np.eye(5)[0] * 0.15
    show(
        "The same with the sound 0.15 s late",
        with_onsets(lambda _, each: each.record.onsets + late),
    )


def sound(data: Path, work: Path) -> None:
    report_sound(in_folds(data, work))


def names(data: Path, work: Path) -> None:
    """A mirror stands in for a change of ends, in the rallies that are filmed from the side."""
    kept = []
    for path in sorted(data.glob("video/strokes/table-tennis-side/*.mp4")):
        mirrored = filtered(path, "mirrored", "hflip", work)
        before, after = sportlens.timelines([path, mirrored], sportlens.strokes())
        other_end = {"left": "right", "right": "left"}
        wanted = {other_end.get(hit.side): hit.player for hit in before if hit.player}
        kept += [bool(hit.player) and hit.player == wanted.get(hit.side) for hit in after]
    show("Names after a mirrored change of ends", share(kept))
    rallies = [
        data / "video" / name
        for name in ("badminton", "strokes/table-tennis-end", "strokes/tennis")
    ]
    paths = sorted(path for folder in rallies for path in folder.glob("*.mp4"))
    hits = [hit for path in paths for hit in sportlens.timeline(path, sportlens.strokes())]
    show("Hits with a name, in the rallies from the end", share(bool(hit.player) for hit in hits))


def television(data: Path, work: Path) -> None:
    """The shipped model has learnt from none of these."""
    records = [
        follow_one(path, Following()) for path in sorted(data.glob("video/channels/no sport/*"))
    ]
    count = sum(len(sportlens.strokes().spot([record], "").moments) for record in records)
    show("False hits in other television", f"{count} in {sum(r.end for r in records) / RATE:.0f} s")


if __name__ == "__main__":
    parts = (matches, sound, sports, names, television)
    main(__doc__, {part.__name__: part for part in parts})
