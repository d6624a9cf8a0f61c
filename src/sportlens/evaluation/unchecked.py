"""Finds the classes that an evaluation says nothing about, and says why.

A reason is worded so that it fits one class or several.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sportlens.core.messages import listed, note
from sportlens.data.samples import Sample, name_key
from sportlens.evaluation.metrics import Metrics

Reasons = dict[str, str]
"""This maps a class's `name_key` to the reason why it could not be checked."""


def left_out(samples: Iterable[Sample], scored: Iterable[Sample], reason: str) -> Reasons:
    """Give `reason` to each class of `samples` that has none among the `scored`."""
    lost = {name_key(s.label) for s in samples} - {name_key(s.label) for s in scored}
    return dict.fromkeys(lost, reason)


def not_held_out(
    samples: Sequence[Sample], tried: Collection[str], noun: str, notes: list[str]
) -> Reasons:
    """Explain which classes of the training `samples` were not fairly tried in training.

    `tried` has the `name_key` of each class that was both learnt and held out. Even then, parts of
    one video prove nothing beside classes from other videos: the scene gives the class away.
    """
    classes = defaultdict(list)
    for sample in samples:
        classes[name_key(sample.label)].append(sample)
    if is_all_one_video := _are_one_video(samples):
        note(notes, "Everything comes from one video, so expect lower figures on others.")
    return {
        key: _why_not_held_out(own, noun)
        for key, own in classes.items()
        if key not in tried or (_are_one_video(own) and not is_all_one_video)
    }


def _are_one_video(samples: Sequence[Sample]) -> bool:
    return samples[0].is_timed and len({sample.path for sample in samples}) == 1


def _why_not_held_out(samples: Sequence[Sample], noun: str) -> str:
    if len(samples) == 1:
        return f"a class with only one {noun} has none to spare for a check. Add more"
    if _are_one_video(samples):
        return (
            "a class that comes from one video only cannot be tried on another. "
            f"Add {noun}s from a second video"
        )
    if samples[0].group and len({sample.group for sample in samples}) == 1:
        return (
            "a class that comes from one group only, such as one video or subfolder, cannot be "
            f"tried on another. Add {noun}s from a second one"
        )
    return (
        f"no such {noun}s were held out while others were learnt, as happens with few or very "
        "similar ones. Add more, from other recordings"
    )


def unchecked_classes(metrics: Metrics) -> dict[str, str]:
    """Map each unchecked class to its reason, less the built-in sports that a model only kept."""
    is_trained = any(result.training_images for result in metrics.classes)
    return {
        result.name: result.unchecked
        for result in metrics.classes
        if result.unchecked and (result.training_images or not is_trained)
    }


def note_unchecked(metrics: Metrics, notes: list[str]) -> None:
    names = defaultdict(list)
    for name, reason in unchecked_classes(metrics).items():
        names[reason].append(name)
    for reason, own in names.items():
        note(notes, f"Could not check {listed(own)}: {reason}.")
