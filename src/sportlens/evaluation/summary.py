"""Puts the headline figures into words, for both the terminal and the report."""

from dataclasses import dataclass

from sportlens.core.messages import counted
from sportlens.evaluation.metrics import GROUPS, Estimate, Metrics
from sportlens.evaluation.moment_scores import MomentScores

ENOUGH_EXAMPLES = 20


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    interval: str
    meaning: str


def percent(share: float | Estimate | None) -> str:
    share = share.value if isinstance(share, Estimate) else share
    return "-" if share is None else f"{share:.1%}"


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def interval(estimate: float | Estimate | None) -> str:
    if not isinstance(estimate, Estimate):
        return ""
    return f"{100 * estimate.low:.1f} to {100 * estimate.high:.1f}"


def headline(metrics: Metrics, noun: str) -> list[Figure]:
    others = counted(metrics.other_images, noun)
    rows: list[tuple[str, float | Estimate | None, str]] = [
        ("Accuracy", metrics.accuracy, "How often the best class is the right one."),
        ("Balanced accuracy", metrics.balanced_accuracy, "The same, with all classes equal."),
        *(
            (f"{name.title()} classes", estimate, f"Those with {GROUPS[name]} training {noun}s.")
            for name, estimate in metrics.groups.items()
        ),
        ("Answered unknown", metrics.unknown_rate, "How often it declines to name a class."),
        ("Right when it answers", metrics.answered_accuracy, "Accuracy without the unknowns."),
        ("Calibration error", metrics.calibration_error, "How far scores are from the true odds."),
        (
            "Other classes unknown",
            metrics.other_unknown_rate,
            f"Of {others} in classes that it lacks. Higher is better.",
        ),
    ]
    return [
        Figure(name, percent(value), interval(value), meaning)
        for name, value, meaning in rows
        if value is not None
    ]


def advice(metrics: Metrics, noun: str) -> str:
    """Name the weakest class and what to do about it, in one sentence."""
    scored = [
        (c.recall.value, c.training_images, n) for n, c in enumerate(metrics.classes) if c.recall
    ]
    if not scored:
        return ""
    recall, count, number = min(scored)
    name, row = metrics.classes[number].name, metrics.confusion[number]
    if recall == 1:
        return (
            f"Every class was right each time, but “{name}” has the fewest examples, so try it "
            "next on footage from another day."
        )
    other = max((n for n in range(len(row)) if n != number), key=row.__getitem__)
    remedy = f"check the labels of both, and add {noun}s that show the difference"
    if count < ENOUGH_EXAMPLES:
        remedy = f"add {noun}s of it, since it has {count} and {ENOUGH_EXAMPLES} would be good"
    return (
        f"The weakest class is “{name}”, which is right {recall:.0%} of the time and is most often "
        f"taken for “{metrics.classes[other].name}”: {remedy}."
    )


def moment_headline(scores: MomentScores) -> list[Figure]:
    within = f"within {scores.tolerance_s:g} s"
    shares = [
        ("F1", scores.f1, "It weighs missed and false moments together."),
        (
            "Recall",
            scores.recall,
            f"The tagged moments that were found {within}, by the right player.",
        ),
        ("Precision", scores.precision, "The moments that it reported which were tagged."),
        *(
            (f"Accuracy of {name}", share, "How often this tag was right, on the moments found.")
            for name, share in scores.tags.items()
        ),
    ]
    return [Figure(name, percent(share), "", meaning) for name, share, meaning in shares]
