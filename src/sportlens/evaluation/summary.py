"""Puts the headline figures into words, for both the terminal and the report."""

from dataclasses import dataclass

from sportlens.core.messages import counted, listed
from sportlens.data.samples import PLAYER
from sportlens.evaluation.metrics import GROUPS, Estimate, Metrics
from sportlens.evaluation.moment_scores import MomentScores
from sportlens.evaluation.unchecked import unchecked_classes

ENOUGH_EXAMPLES = 20


@dataclass(frozen=True)
class HeadlineFigure:
    """One of the figures at the top of a report, as text for people to read."""

    name: str
    value: str
    interval: str
    meaning: str
    is_detail: bool = False
    """Whether the report shows it further down, as it takes some statistics to read."""


def percent(share: float | Estimate | None) -> str:
    share = share.value if isinstance(share, Estimate) else share
    return "-" if share is None else f"{share:.1%}"


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def interval(estimate: float | Estimate | None) -> str:
    if not isinstance(estimate, Estimate):
        return ""
    return f"{100 * estimate.low:.1f} to {100 * estimate.high:.1f}"


Row = tuple[str, float | Estimate | None, str]


def _figures(rows: list[Row], *, is_detail: bool = False) -> list[HeadlineFigure]:
    return [
        HeadlineFigure(name, percent(value), interval(value), meaning, is_detail)
        for name, value, meaning in rows
        if value is not None
    ]


def headline(metrics: Metrics, noun: str) -> list[HeadlineFigure]:
    others = counted(metrics.other_images, noun)
    plain: list[Row] = [
        ("Accuracy", metrics.accuracy, "How often the best class is the right one."),
        ("Balanced accuracy", metrics.balanced_accuracy, "The same, with all classes equal."),
        ("Answered unknown", metrics.unknown_rate, "How often it declines to name a class."),
        ("Right when it answers", metrics.answered_accuracy, "Accuracy without the unknowns."),
        (
            "Other classes unknown",
            metrics.other_unknown_rate,
            f"Of {others} in classes that it lacks. Higher is better.",
        ),
    ]
    details: list[Row] = [
        *(
            (f"{name.title()} classes", estimate, f"Those with {GROUPS[name]} training {noun}s.")
            for name, estimate in metrics.groups.items()
        ),
        ("Calibration error", metrics.calibration_error, "How far scores are from the true odds."),
    ]
    return _figures(plain) + _figures(details, is_detail=True)


def moment_headline(scores: MomentScores, metrics: Metrics) -> list[HeadlineFigure]:
    rows: list[Row] = [
        ("F1", scores.f1, "It weighs missed and false moments together."),
        ("Recall", scores.recall, "The tagged moments that were found, whatever their label."),
        ("Precision", scores.precision, "The moments that it reported which were tagged."),
        (
            "Mean recall of the classes",
            metrics.balanced_accuracy,
            "Found and rightly labelled, with all classes equal.",
        ),
        ("Right class, of those found", metrics.accuracy, "Missed moments do not count here."),
        *(
            (f"Right {name}, of those on time", share, "A wrong one makes the moment missed.")
            if name == PLAYER
            else (f"Right {name}, of those found", share, "Missed moments do not count here.")
            for name, share in scores.tags.items()
        ),
    ]
    return _figures(rows, is_detail=True)


def moment_outcome(scores: MomentScores, metrics: Metrics) -> str:
    """Say what was found, missed and made up, in words that need no statistics."""
    tagged = counted(scores.found + scores.missed, "tagged moment")
    found, missed = (f"{count:,}" if count else "none" for count in (scores.found, scores.missed))
    false = counted(scores.false, "false moment") if scores.false else "no false moments"
    text = f"Of {tagged}, the model found {found} and missed {missed}. It reported {false}."
    if scores.mislabelled:
        judged = metrics.images + metrics.other_images
        which = "it found" if judged == scores.found else "could be checked"
        text += (
            f" It gave the wrong label to {scores.mislabelled:,} of the {judged:,} that {which}."
        )
    return text


def advice(metrics: Metrics, noun: str, moments: MomentScores | None = None) -> str:
    """Name the classes that were not checked, then the weakest one and what to do about it."""
    checked = [number for number, result in enumerate(metrics.classes) if result.recall]
    sentences = []
    if unchecked := [f"“{name}”" for name in unchecked_classes(metrics)]:
        total = counted(len(checked) + len(unchecked), "class")
        share = f"Only {len(checked)} of {total}" if checked else "No class"
        sentences.append(f"{share} could be checked. Not checked: {listed(unchecked)}.")
    if checked:
        sentences.append(_weakest(metrics, noun) or _no_class_failed(metrics, noun, moments))
    return " ".join(sentences)


def _weakest(metrics: Metrics, noun: str) -> str | None:
    """Describe the class with the lowest recall, unless no class had a mistake."""
    recall, _, number = min(
        (c.recall.value, c.recall.high, n) for n, c in enumerate(metrics.classes) if c.recall
    )
    if recall == 1:
        return None
    result, row = metrics.classes[number], metrics.confusion[number]
    other = max((n for n in range(len(row)) if n != number), key=row.__getitem__, default=None)
    if other is None or result.missed >= row[other]:
        fault, remedy = f"{result.missed:,} missed", "check the tags' times and players"
    else:
        fault = f"most often taken for “{metrics.classes[other].name}”"
        remedy = f"check the labels of both, and add {noun}s that show the difference"
    if (count := result.training_images) < ENOUGH_EXAMPLES:
        remedy = f"add {noun}s of it, since it has {count} and {ENOUGH_EXAMPLES} would be good"
    right = f"{row[number]:,} of {result.images:,} right"
    return f"The weakest class is “{result.name}” ({right}, {fault}): {remedy}."


def _no_class_failed(metrics: Metrics, noun: str, moments: MomentScores | None) -> str:
    """Say that each recall is whole, without hiding the faults that recall does not count."""
    checked = [result for result in metrics.classes if result.recall]
    names = listed([f"“{result.name}”" for result in checked], 3)
    start = f"Each {noun} of {names} had the right best class"
    if moments:
        start = f"Each tagged moment of {names} was found and rightly labelled"
        if moments.false:
            name = max(metrics.classes, key=lambda result: result.false).name
            return f"{start}, but it sees “{name}” where none is tagged: look at those below."
    elif metrics.unknown_rate:
        return f"{start}, but {percent(metrics.unknown_rate)} of them were answered unknown."
    elif (rate := metrics.other_unknown_rate) is not None and rate < 1:
        return f"{start}, but {percent(1 - rate)} of the {noun}s of other classes got a class too."
    name = min(checked, key=lambda result: result.training_images).name
    return f"{start}. Try “{name}” next on footage from another day."
