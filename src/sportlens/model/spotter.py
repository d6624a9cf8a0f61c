"""Finds the moments in a video's tracks at which an athlete acts, and describes each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import save

from sportlens.athletes.rallies import RALLY_GAP_S, Moment, identity_features, rally_features
from sportlens.athletes.sequences import pose_sequence, side_by_side
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats, softmax
from sportlens.core.settings import Settings
from sportlens.core.storage import Scratch
from sportlens.networks import pose, temporal
from sportlens.networks.backbone import Backbone, BackboneInfo, weights_digest
from sportlens.networks.preprocessing import Preprocessing

BLOCK_STEPS = 40 * RATE  # the network runs over this much at a time
MARGIN_STEPS = 8 * RATE  # more than the network and the sequences' smoothing reach
PEAK_STEPS = 5  # a peak is the highest point within this many steps to each side
END_STEPS = 2  # a peak this near to a track's end is the rise to an action that is not seen
LEAST_PEAK = 0.03


class SpotterSettings(Settings):
    """The content of a spotter's config.json."""

    tags: dict[str, list[str]] = {}  # noqa: RUF012  (pydantic copies it)
    """The values of each tag that is learnt beside the label."""
    reach_s: list[float] = []  # noqa: RUF012
    """How far each class's segment reaches to each side of its moment."""
    repeat_cost: float = 0
    """The log odds against one athlete acting twice in a row, as the labels show them."""
    least_gap_s: float = 0
    """The labels have hardly any moments that are closer together."""
    threshold: float = 0.35
    """A peak of this height is as likely to be a moment as not."""
    peak_steps: int = PEAK_STEPS
    is_sided: bool = False
    """Some label or tag names a side or a hand, so a mirror would make it untrue."""


@dataclass(frozen=True)
class Curves:
    """What the networks say for each step of one track."""

    chances: Floats
    """The probability of an action."""
    logits: Floats
    """The logits of the label's and then the tags' values, if there is an action."""


@dataclass(frozen=True)
class Spotted:
    moment: Moment
    chance: float
    features: Floats
    """The networks' logits, and then the rally's and the identity's features."""


def run_networks(
    networks: Sequence[temporal.Weights], tracks: Sequence[Track], *, is_sided: bool = False
) -> dict[Track, Curves]:
    """Average the networks over the tracks and their mirror images, which name no sided value."""
    width = len(networks[0]["out bias"])
    sums = {track: np.zeros((len(track), width), np.float32) for track in tracks}
    for first in range(0, max((track.end for track in tracks), default=0), BLOCK_STEPS):
        end = first + BLOCK_STEPS
        if not (own := [track for track in tracks if track.first < end and first < track.end]):
            continue
        parts = [track.between(first - MARGIN_STEPS, end + MARGIN_STEPS) for track in own]
        firsts = [part.first for part in parts]
        steps = np.arange(min(firsts), max(part.end for part in parts), dtype=float)
        mirrors = [part.mirrored() for part in parts]
        both = [side_by_side(firsts, list(map(pose_sequence, p)), steps) for p in (parts, mirrors)]
        inputs, present = map(np.stack, zip(*both, strict=True))
        outputs = np.concatenate([temporal.forward(each, inputs, present)[0] for each in networks])
        outputs[..., 0] = np.exp(-np.logaddexp(0, -outputs[..., 0]))
        if is_sided:
            outputs[1::2, ..., 1:] = outputs[::2, ..., 1:]
        for track, rows in zip(own, outputs.mean(axis=0), strict=True):
            inside = np.arange(max(first, track.first), min(end, track.end))
            sums[track][inside - track.first] = rows[inside - min(firsts)]
    return {track: Curves(rows[:, 0], rows[:, 1:]) for track, rows in sums.items()}


def choose_moments(curves: dict[Track, Curves], settings: SpotterSettings) -> list[Moment]:
    """Choose the peaks that together are likeliest, given how the labelled athletes took turns."""
    peaks = sorted(
        (peak for track in curves for peak in _peaks(track, curves[track].chances, settings)),
        key=lambda peak: peak[0].step,
    )
    totals: list[tuple[float, int]] = []  # the best sum that ends with each peak, and its way
    settled, best_settled = 0, (0.0, -1)  # peaks that are too early to bear on the next
    for number, (moment, chance) in enumerate(peaks):
        while peaks[settled][0].step < moment.step - RALLY_GAP_S * RATE:
            best_settled, settled = max(best_settled, (totals[settled][0], settled)), settled + 1
        ways = [
            (totals[before][0] - _cost(peaks[before][0], moment, settings), before)
            for before in range(settled, number)
        ]
        total, before = max([best_settled, *ways])
        totals.append((total + _log_odds(chance) - _log_odds(settings.threshold), before))
    _, number = max([(0.0, -1), *((total, number) for number, (total, _) in enumerate(totals))])
    chosen = []
    while number >= 0:
        chosen.append(peaks[number][0])
        number = totals[number][1]
    return chosen[::-1]


def describe(moments: Sequence[Moment], curves: dict[Track, Curves]) -> list[Spotted]:
    """Describe one video's moments, which are in the order of time."""
    tracks = list(curves)
    return [
        Spotted(
            moment,
            float(curves[moment.track].chances[max(moment.row - 1, 0) : moment.row + 2].max()),
            np.concatenate(
                [curves[moment.track].logits[moment.row], rally, identity_features(moment, tracks)]
            ),
        )
        for moment, rally in zip(moments, rally_features(moments, tracks), strict=True)
    ]


def _peaks(track: Track, chances: Floats, settings: SpotterSettings) -> list[tuple[Moment, float]]:
    reach, found = settings.peak_steps, []
    padded = np.pad(chances, reach, constant_values=-1)
    highest = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1).argmax(axis=1)
    is_peak = (highest == reach) & (chances >= LEAST_PEAK)
    is_peak[-END_STEPS:] = False
    for row in np.flatnonzero(is_peak).tolist():
        about = np.arange(max(row - 2, 0), min(row + 3, len(chances)))
        step = track.first + float(np.average(about, weights=chances[about] ** 2))
        found.append((Moment(step, track), float(chances[row])))
    return found


def _cost(before: Moment, after: Moment, settings: SpotterSettings) -> float:
    is_too_soon = (after.step - before.step) / RATE < settings.least_gap_s
    return settings.repeat_cost * (before.track is after.track) + 3 * is_too_soon


def _log_odds(chance: float) -> float:
    return float(np.log(chance / max(1 - chance, 1e-4)))


def tag_values(
    settings: SpotterSettings, tensors: dict[str, Floats], features: Floats
) -> dict[str, str]:
    """Give each tag's likeliest value for one moment."""
    return {
        name: values[
            softmax(tensors[f"tag {n} weight"] @ features + tensors[f"tag {n} bias"]).argmax()
        ]
        for n, (name, values) in enumerate(settings.tags.items())
    }


def spotter_backbone(settings: SpotterSettings, tensors: dict[str, Floats]) -> Backbone:
    """Keep a spotter as a backbone's folder, so that it is saved and sent as any other is."""
    scratch = Scratch()
    (scratch.path / "config.json").write_text(json.dumps(settings.model_dump()), encoding="utf-8")
    arrays = {name: np.ascontiguousarray(value, np.float32) for name, value in tensors.items()}
    (scratch.path / "model.safetensors").write_bytes(save(arrays))
    size = Preprocessing(
        width=pose.SIDE,
        height=pose.SIDE,
        resample="bilinear",
        mean=(0, 0, 0),
        std=(1, 1, 1),
        frames=1,
    )
    info = BackboneInfo(
        name="mediapipe/pose_landmark_full",
        library="spotter",
        licence=pose.LICENCE,
        digest=weights_digest(scratch.path),
        preprocessing=size,
    )
    return Backbone(scratch.path, info, scratch).with_pose()
