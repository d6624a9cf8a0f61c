"""Saying "no sport" and "not my sport", the meaning of the score, and `train --extend`."""

from pathlib import Path
from statistics import mean

import numpy as np
from common import main, show
from images import BUILT_IN, SPORTS

import sportlens
from sportlens.core.arrays import unit
from sportlens.data.dataset import Dataset, read_samples, scan
from sportlens.evaluation.metrics import Answers, measure
from sportlens.jobs.features import cached_features, deciding_features
from sportlens.model.vocabulary import built_in
from sportlens.model.zero_shot import sports_head
from sportlens.training.extending import extended_head

OTHER_TELEVISION = "no sport"
DRAWS = 5
FEW_SPORTS, FEW_PHOTOS, FEW_PHOTO_DRAWS = 10, 3, 20
LOOK_ALIKES = [
    ("bobsled", "luge"),
    ("bull riding", "steer wrestling"),
    ("motorcycle racing", "sidecar racing"),
    ("pommel horse", "uneven bars"),
]


def sport_of(folder: str) -> str:
    """The built-in name for a folder's."""
    named = built_in().named(BUILT_IN.get(folder, folder))
    return named[0].name if len(named) == 1 else folder


def photos(folder: Path):
    """The photos in class folders, and the built-in name of each one's sport."""
    data = scan(*read_samples(folder))
    return data, np.array([sport_of(sample.label) for sample in data.samples])


def channels(data: Path, work: Path) -> None:
    """Each video's frames are encoded once, with the full pass, and put to every model."""
    model, paths = sportlens.zero_shot(), sorted((data / "video/channels").glob("*/*"))
    truth = [None if p.parent.name == OTHER_TELEVISION else sport_of(p.parent.name) for p in paths]
    sports = sorted(filter(None, set(truth)))
    labels = [answer.label for answer in model.predict(paths)]
    for kind, flags in (
        ("sport right", [a == b for a, b in zip(labels, truth, strict=True) if b]),
        (
            "other television given a sport",
            [bool(a) for a, b in zip(labels, truth, strict=True) if not b],
        ),
    ):
        show(f"channels: {kind}", f"{sum(flags)} of {len(flags)}")
    features = [model.encoder.encode(model.video_frames(path)) for path in paths]
    found, claimed = [], []
    for sport in sports:
        one = sportlens.zero_shot([sport])
        for path, rows, own in zip(paths, features, truth, strict=True):
            (found if own == sport else claimed).append(bool(one.decide(path, rows).label))
    show(
        "With one label: own videos found; others claimed",
        f"{mean(found):.1%}; {mean(claimed):.1%}",
    )


def names(data: Path, work: Path) -> None:
    """The built-in sports, and labels that mean the same, something broader or narrower."""
    test, truth = photos(data / "images" / SPORTS / "test")
    model = sportlens.zero_shot()
    head, features = model.parts.head, deciding_features(model, test)
    labels = np.array([model.classes.index(sport) for sport in truth])
    answers = Answers(labels, head.scores(features), head.known(features))
    metrics = measure(answers, model.classes, [0] * len(model.classes))
    figures = metrics.accuracy.value, metrics.unknown_rate, metrics.calibration_error
    show(
        "No training: accuracy; unknown; calibration error",
        "{:.1%}; {:.1%}; {:.1%}".format(*figures),
    )
    for label, own in {
        "football": ["soccer"],
        "ping pong": ["table tennis"],
        "Eishockey": ["ice hockey"],
        "pallavolo femminile": ["volleyball"],
        "racket sport": ["badminton", "table tennis", "tennis"],
        "a penalty kick": ["soccer"],
    }.items():
        known, is_own = sportlens.zero_shot([label]).parts.head.known(features), np.isin(truth, own)
        show(
            f"{label}: own photos found; others claimed",
            f"{known[is_own].mean():.1%}; {known[~is_own].mean():.1%}",
        )


def answers(model: sportlens.Model, data: Dataset) -> list[sportlens.Prediction]:
    return [model.decide(b"", row[None]) for row in deciding_features(model, data)]


def look_alikes(data: Path, work: Path) -> None:
    """Fine distinctions among a user's labels, and among the built-in sports."""
    test, sports = photos(data / "images/look-alikes")
    truth = [sample.label for sample in test.samples]
    pairs = list(zip(answers(sportlens.zero_shot(sorted(set(truth))), test), truth, strict=True))
    right = mean(answer.best == label for answer, label in pairs)
    given = mean(answer.label == label for answer, label in pairs)
    show("look-alikes by their names: accuracy; right and not unknown", f"{right:.1%}; {given:.1%}")
    pairs = list(zip(answers(sportlens.zero_shot(), test), sports, strict=True))
    flags = [answer.label == sport for answer, sport in pairs if sport in built_in().names]
    show("Those that are built-in sports, with no labels: right", f"{sum(flags)} of {len(flags)}")


def few_photos(data: Path, work: Path) -> None:
    """Models of ten sports from three photos each, with classes named c0 to c9.

    In the second kind, four of the ten are one sport from each pair of look-alikes.
    """
    (train, taught), (test, truth) = (
        photos(data / "images" / SPORTS / s) for s in ("train", "test")
    )
    alike, alike_sports = photos(data / "images/look-alikes")
    ordinary = np.setdiff1d(taught, alike_sports)
    plain, close = [], []
    for seed in range(FEW_PHOTO_DRAWS):
        rng = np.random.default_rng(seed)
        chosen = rng.choice(np.unique(truth), FEW_SPORTS, replace=False)
        examples = {sport: some_photos(train, taught == sport, rng) for sport in chosen}
        plain += outcomes(examples, test, truth)
        chosen = [sport_of(pair[rng.integers(2)]) for pair in LOOK_ALIKES]
        examples = {sport: some_photos(alike, alike_sports == sport, rng) for sport in chosen}
        for sport in rng.choice(ordinary, FEW_SPORTS - len(chosen), replace=False):
            examples[sport] = some_photos(train, taught == sport, rng)
        close += outcomes(examples, alike, alike_sports)
    for what, results in (("the other 12", plain), ("their look-alikes", close)):
        refused, right = (mean(ok for is_own, ok in results if is_own == own) for own in (0, 1))
        show(
            f"Models of 10 sports from 3 photos each: {what} unknown; their own right",
            f"{refused:.1%}; {right:.1%}",
        )


def some_photos(data: Dataset, rows: np.ndarray, rng: np.random.Generator) -> list[Path]:
    return [data.samples[row].path for row in rng.permutation(np.flatnonzero(rows))[:FEW_PHOTOS]]


def outcomes(examples: dict, test: Dataset, sports: np.ndarray) -> list[tuple[bool, bool]]:
    """Train. Tell for each unseen photo if its sport was taught, and if its answer is right."""
    names = {sport: f"c{number}" for number, sport in enumerate(examples)}
    model = sportlens.train(
        [sportlens.Sample(path, names[sport]) for sport in examples for path in examples[sport]]
    )
    return [
        (sport in names, answer.label == names.get(sport))
        for sample, sport, answer in zip(test.samples, sports, answers(model, test), strict=True)
        if sample.path not in examples.get(sport, ())
    ]


def few_sports(data: Path, work: Path) -> None:
    """The classes are named c0 to c4, so that only the examples can help."""
    (train, taught), (test, truth) = (
        photos(data / "images" / SPORTS / s) for s in ("train", "test")
    )
    right, refused = [], []
    for seed in range(DRAWS):
        chosen = np.random.default_rng(seed).choice(np.unique(truth), 5, replace=False).tolist()
        pairs = zip(train.samples, taught, strict=True)
        model = sportlens.train(
            [sportlens.Sample(s.path, f"c{chosen.index(t)}") for s, t in pairs if t in chosen]
        )
        for sport, row in zip(truth, deciding_features(model, test), strict=True):
            label = model.decide(b"", row[None]).label
            if sport in chosen:
                right.append(label == f"c{chosen.index(sport)}")
            else:
                refused.append(label is None)
    show(
        "Models of 5 sports: the other 17 unknown; their own right",
        f"{mean(refused):.1%}; {mean(right):.1%}",
    )


def extend(data: Path, work: Path) -> None:
    """In each draw, three sports leave the vocabulary, and are taught again from five photos."""
    encoder = sportlens.zero_shot().encoder
    (train, taught), (test, truth) = (
        photos(data / "images" / SPORTS / s) for s in ("train", "test")
    )
    examples, features = (unit(cached_features(encoder, each)) for each in (train, test))
    possible = [sport for sport in np.unique(taught) if (taught == sport).sum() >= 5]

    def right(head, classes):
        return (np.array(classes)[head.logits(features).argmax(axis=1)] == truth) & head.known(
            features
        )

    for are_named in (True, False):
        new, before, after = [], [], []
        for seed in range(DRAWS):
            rng = np.random.default_rng(seed)
            chosen = rng.choice(possible, 3, replace=False).tolist()
            rest, is_new = built_in().without(*chosen), np.isin(truth, chosen)
            rows = np.concatenate(
                [rng.permutation(np.flatnonzero(taught == s))[:5] for s in chosen]
            )
            classes = [*rest.names, *(chosen if are_named else ["c0", "c1", "c2"])]
            labels = len(rest.names) + np.repeat(range(3), 5)
            head = extended_head(encoder.backbone, rest, classes, examples[rows], labels)
            flags = right(head, [*rest.names, *chosen])
            new.append(flags[is_new].mean())
            after.append(flags[~is_new].mean())
            before.append(right(sports_head(encoder.backbone, rest), rest.names)[~is_new].mean())
        what = "--extend" + ("" if are_named else ", with the classes named c0, c1, c2")
        show(
            f"{what}: new; the rest before; after",
            f"{mean(new):.1%}; {mean(before):.1%}; {mean(after):.1%}",
        )


if __name__ == "__main__":
    parts = channels, names, look_alikes, few_photos, few_sports, extend
    main(__doc__, {part.__name__: part for part in parts})
