"""Puts the headline figures into words, for both the terminal and the report."""

from dataclasses import dataclass

from sportlens.core.messages import counted
from sportlens.evaluation.metrics import GROUPS, Estimate, Metrics
from sportlens.evaluation.moment_scores import MomentScores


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
