"""Fits the built-in model of strokes, and writes it into the package.

    python scripts/fit_strokes.py DATA

DATA is the benchmarks' folder. The same data gives the same weights on the same kind of processor.
"""

import argparse
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from stroke_data import Example, examples
from threadpoolctl import threadpool_limits

from sportlens.athletes.record import Record
from sportlens.athletes.steps import RATE
from sportlens.core.parallel import map_threads
from sportlens.data.samples import AROUND_MOMENT_S, PLAYER, Sample
from sportlens.spotting import built_in
from sportlens.spotting.built_in import BACKHAND, CLASSES, FOREHAND, HIT, SERVE
from sportlens.spotting.curves import run_networks
from sportlens.spotting.describing import LABEL
from sportlens.spotting.features import smoothed, swing
from sportlens.spotting.folder import spotter_files
from sportlens.spotting.learning.actors import left_handed_tags
from sportlens.spotting.learning.excerpts import Excerpt, TaggedAction, excerpts_of
from sportlens.spotting.learning.networks import NetworkFitter, Targets
from sportlens.spotting.network import Weights
from sportlens.spotting.places import FEATURE_COUNT, NO_MOMENT_BEFORE, Moment, side_of
from sportlens.spotting.settings import SpotterDescription, SpotterSettings
from sportlens.spotting.spotter import Spotter

NETWORKS = 4
FIRST_UPDATES, UPDATES = 400, 2000
OUTPUTS = {SERVE: [0], FOREHAND: [1], BACKHAND: [2], HIT: [1, 2]}
SERVE_ODDS = 1.5  # in logits: for a serve after a pause, and against one within a rally
SETTINGS = SpotterSettings(
    reach_s=[AROUND_MOMENT_S] * len(CLASSES),
    repeat_cost=2.0,
    least_gap_s=0.25,
    threshold=0.3,
    unsure_class=CLASSES.index(HIT),
    unsure_among=[CLASSES.index(FOREHAND), CLASSES.index(BACKHAND)],
    knows_hands=True,
    listens=True,
    has_rallies=True,
    players="kits",
)


def fit(records: Mapping[Example, Record], networks: int = NETWORKS) -> Spotter:
    """A first network learns the timed hits. It times the clips, and tells left-handers."""
    with threadpool_limits(1):
        timed = [excerpt for each in records.items() for excerpt in _timed_excerpts(*each)]
        first = _fitter(timed, ()).fit(timed, [0], updates=FIRST_UPDATES)
        clips = {
            e: own for e, r in records.items() if e.untimed and (own := _clip_excerpt(e, r, first))
        }
        excerpts = [*timed, *clips.values()]
        left_handed = left_handed_tags(excerpts, as_model([first], [0] * len(CLASSES)))
        for example, excerpt in clips.items():
            if example.is_left_handed is not None:
                (left_handed.add if example.is_left_handed else left_handed.discard)(
                    excerpt.tags[0]
                )
        fitter = _fitter(excerpts, left_handed)
        fitted = map_threads(lambda n: fitter.fit(excerpts, [n], updates=UPDATES), range(networks))
    labels = [tag.sample.label for excerpt in excerpts for tag in excerpt.tags if tag.actor]
    return as_model(fitted, list(map(labels.count, CLASSES)))


def as_model(networks: Sequence[Weights], counts: list[int]) -> Spotter:
    count = len(CLASSES)
    weight, bias = np.eye(count, count + FEATURE_COUNT), np.zeros(count)
    weight[0, count + NO_MOMENT_BEFORE], bias[0] = SERVE_ODDS, -SERVE_ODDS
    about = SpotterDescription(classes=list(CLASSES), training_counts=counts, settings=SETTINGS)
    return Spotter(about, networks, {LABEL: (weight, bias)})


def _fitter(excerpts: list[Excerpt], left_handed: Collection[TaggedAction]) -> NetworkFitter:
    values = {tag: OUTPUTS[tag.sample.label] for excerpt in excerpts for tag in excerpt.tags}
    return NetworkFitter(
        excerpts,
        Targets(1, [len(CLASSES)], dict.fromkeys(values, 0), values, left_handed=left_handed),
    )


def _timed_excerpts(example: Example, record: Record) -> list[Excerpt]:
    """Where the label names a side, the actor is one of those who stand there."""
    if example.untimed or not record.tracks:
        return []
    # In a drill of one stroke, the view and the rhythm would give the hand away.
    hits = [
        replace(h, label=HIT) if example.kind == "drills" and h.label != SERVE else h
        for h in example.hits
    ]
    excerpts = excerpts_of(example.path, hits, [], record, [(0, record.end / RATE)])
    for excerpt in excerpts:
        for tag in excerpt.tags:
            wanted = tag.sample.tags.get(PLAYER)
            sides = {each: side_of(each, excerpt.tracks) for each in tag.candidates}
            there = [m for m, side in sides.items() if not wanted or side in (wanted, None)]
            tag.actor = max(there, key=_vigour, default=None)
    return [replace(excerpt, weight=example.weight) for excerpt in excerpts]


def _vigour(moment: Moment) -> float:
    track = moment.track
    near = slice(max(moment.row - 2, 0), moment.row + 3)
    return float(swing(track)[near].mean() * np.median(track.sides))


def _clip_excerpt(example: Example, record: Record, network: Weights) -> Excerpt | None:
    """Take the likeliest moment of the main athlete, who is then shown alone."""
    tracks = [track for track in record.tracks if len(track) >= 0.7 * record.end]
    if example.side:
        tracks = [t for t in tracks if (t.hips[:, 0].mean() < 0) == (example.side == "left")]
    if not (track := max(tracks, key=lambda each: np.median(each.sides), default=None)):
        return None
    [curves] = run_networks([network], [track], SETTINGS).values()
    speed, places = smoothed(swing(track), 1), np.linspace(0, np.pi, len(track))
    likeliness = (curves.probabilities[:, 0] + 0.03) * speed * np.sin(places)
    moment = Moment(track.first + int(likeliness.argmax()), track)
    tag = TaggedAction(
        Sample(example.path, example.untimed, time_s=moment.step / RATE), [moment], moment
    )
    alone = replace(record, tracks=[track])
    return Excerpt(example.path, alone, track.first, track.end, [tag], weight=example.weight)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    model = fit(examples(parser.parse_args().data))
    built_in.FOLDER.mkdir(exist_ok=True)
    for name, content in spotter_files(model, np.float16).items():
        (built_in.FOLDER / name).write_bytes(content)
