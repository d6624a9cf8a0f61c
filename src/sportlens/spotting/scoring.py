"""Scores a model of moments: which tagged moments it finds, which it makes up, and their tags."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track, tracks_between
from sportlens.core.errors import DataError
from sportlens.core.messages import counted, listed, note
from sportlens.core.options import DEFAULT_TOLERANCE_S
from sportlens.data.dataset import Dataset, content_digest
from sportlens.data.moments import middle_s, tagged_stretches
from sportlens.data.readers.mediaeval import NEGATIVE
from sportlens.data.readers.missing_media import video_length
from sportlens.data.samples import PLAYER, Sample, by_path, class_indices, class_names, name_key
from sportlens.evaluation.metrics import Answers
from sportlens.evaluation.moment_scores import MomentScores, Slip
from sportlens.evaluation.results import Evaluation
from sportlens.evaluation.unchecked import Reasons, left_out
from sportlens.jobs.athletes import tagged_records
from sportlens.model.base import Model
from sportlens.model.folder import fingerprint
from sportlens.spotting.describing import Spotted
from sportlens.spotting.settings import SpotterDescription
from sportlens.spotting.spotter import Spotter


@dataclass(frozen=True)
class Judged:
    """The tags of a video or a part of it, beside what was found there."""

    path: Path
    samples: list[Sample]
    unsure: Sequence[Sample]
    """A moment that is found at one of these is neither right nor wrong."""
    found: list[Spotted]
    tracks: list[Track]


def evaluate_moments(
    model: Model,
    name: str,
    samples: Sequence[Sample],
    split: str,
    notes: list[str],
    tolerance_s: float = DEFAULT_TOLERANCE_S,
) -> Evaluation:
    """Score the tagged stretches of one split's videos, less any video that it learnt from."""
    assert isinstance(model, Spotter)
    videos = by_path(
        s for s in samples if s.split == split and name_key(s.label) != name_key(NEGATIVE)
    )
    if not videos or not all(sample.is_timed for own in videos.values() for sample in own):
        raise DataError(f"{name}: a model of moments is scored on {split} labels that have a time")
    lengths = {path: video_length(path) for path in videos}
    seen = [
        path
        for path, own in videos.items()
        if lengths[path] and any(fingerprint(content_digest(s)) in model.trained_on for s in own)
    ]
    stretches = {
        p: tagged_stretches(own, lengths[p] or 0) for p, own in videos.items() if p not in seen
    }
    others = by_path((*getattr(samples, "left_out", ()), *(s for s in samples if s.split != split)))
    judged = []
    for path, record in tagged_records(stretches, model.following(), notes):
        found = model.spot([record], str(path)).moments
        found = [each for each in found if any(a <= each.time_s <= b for a, b in stretches[path])]
        judged.append(Judged(path, videos[path], others.get(path, ()), found, record.tracks))
    if not judged:
        cause = (
            "the model was trained on every video in it"
            if seen
            else "none of its videos can be read"
        )
        raise DataError(f"{name}: {cause}. Evaluate on other videos, or see the training's report.")
    if seen:
        note(
            notes,
            f"Left out {counted(len(seen), 'video')} that it was trained on, such as {seen[0]}.",
        )
    basis = "moments" if split == "train" else f"{split} moments"
    unchecked = left_out(
        (sample for path in seen for sample in videos[path]),
        (sample for each in judged for sample in each.samples),
        f"all such {basis} are in videos that the model was trained on",
    )
    description = model.description
    return score_moments(name, basis, description, judged, notes, unchecked, tolerance_s)


def score_moments(
    name: str,
    basis: str,
    model: SpotterDescription,
    judged: list[Judged],
    notes: list[str],
    unchecked: Reasons,
    tolerance_s: float = DEFAULT_TOLERANCE_S,
) -> Evaluation:
    """Count the found, missed and false moments, and score the labels of those that were found.

    A moment of an `unchecked` class is found or missed like any other, but its label is not judged.
    """
    pairs: list[tuple[Sample, Spotted]] = []
    in_time: list[tuple[Sample, Spotted]] = []
    slips = []
    for each in judged:
        pairs += (own := matched(each.samples, each.found, tolerance_s, by_player=True))
        in_time += matched(each.samples, each.found, tolerance_s)
        excused = matched(each.unsure, each.found, tolerance_s)
        samples, found = {id(s) for s, _ in own}, {f for _, f in (*own, *excused)}
        slips += [
            Slip("missed", each.path, middle_s(s), s.label, each.tracks)
            for s in each.samples
            if id(s) not in samples
        ]
        slips += [
            Slip(
                "false",
                each.path,
                f.time_s,
                model.classes[f.scores.argmax()],
                _of_athlete(each.tracks, f),
            )
            for f in each.found
            if f not in found
        ]
        for sample, hit in own:
            answer, truth = model.classes[hit.scores.argmax()], name_key(sample.label)
            if name_key(answer) != truth and truth not in unchecked:
                both, own_tracks = (
                    f"{sample.label}, answered {answer},",
                    _of_athlete(each.tracks, hit),
                )
                slips.append(Slip("mislabelled", each.path, middle_s(sample), both, own_tracks))
    tags = {}
    for tag in dict.fromkeys(tag for _, found in in_time for tag in found.tags):
        answered = [
            (s.tags[tag], f.tags[tag])
            for s, f in (in_time if tag == PLAYER else pairs)
            if tag in s.tags
        ]
        if answered:
            tags[tag] = float(np.mean([name_key(a) == name_key(b) for a, b in answered]))
    found_samples, count = [sample for sample, _ in pairs], len(pairs)
    scores = np.array([found.scores for _, found in pairs]).reshape(count, len(model.classes))
    answers = Answers(class_indices(found_samples, model.classes), scores, np.ones(count, bool))
    blank = np.zeros((count, 0), np.uint8)
    data = Dataset(name, found_samples, [""] * count, blank, [], blank)
    features = np.array([found.features for _, found in pairs])
    _note_other_classes([sample for each in judged for sample in each.samples], model, notes)
    moments = MomentScores(tolerance_s, count, slips, tags)
    return Evaluation.of(basis, model, data, answers, features, notes, unchecked, moments)


def _of_athlete(tracks: list[Track], found: Spotted) -> list[Track]:
    step = round(found.time_s * RATE)
    return [
        t for t in tracks_between(tracks, step - RATE, step + RATE) if t.athlete == found.athlete
    ]


def _note_other_classes(samples: list[Sample], model: SpotterDescription, notes: list[str]) -> None:
    rows = np.flatnonzero(class_indices(samples, model.classes) < 0)
    if others := class_names(samples[row].label for row in rows):
        lacking = f"The model lacks {listed(others)} ({counted(len(rows), 'moment')})"
        note(notes, f"{lacking}. They count as found or missed, but can never get their label.")


def matched(
    samples: Sequence[Sample], found: list[Spotted], tolerance_s: float, *, by_player: bool = False
) -> list[tuple[Sample, Spotted]]:
    """Pair each tag with one found moment at most, the nearest first. A span takes any in it."""
    times_s, candidates = np.array([each.time_s for each in found]), []
    for row, sample in enumerate(samples):
        reach_s = max(tolerance_s, ((sample.end_s or 0) - (sample.start_s or 0)) / 2) + 1e-9
        gaps_s, player = abs(times_s - middle_s(sample)), sample.tags.get(PLAYER)
        for number in np.flatnonzero(gaps_s <= reach_s).tolist():
            other = found[number].tags.get(PLAYER)
            if not (by_player and player and other and name_key(player) != name_key(other)):
                candidates.append((gaps_s[number], row, number))
    pairs: dict[int, int] = {}
    taken = set()
    for _, row, number in sorted(candidates):
        if row not in pairs and number not in taken:
            pairs[row] = number
            taken.add(number)
    return [(samples[row], found[number]) for row, number in sorted(pairs.items())]
