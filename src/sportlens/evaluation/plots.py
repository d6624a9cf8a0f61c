"""Draws the reports' figures as SVG. Text stays text, so the browser's fonts draw any script."""

import base64
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from io import BytesIO
from itertools import cycle
from typing import ParamSpec

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from threadpoolctl import threadpool_limits

from sportlens.core.arrays import Floats, Ints, unit
from sportlens.evaluation.history import StageHistory, kept_epoch, stage_order
from sportlens.evaluation.metrics import Metrics

P = ParamSpec("P")

INK, BLUE, GREY = "#1d2733", "#2166ac", "#9aa5b1"
MAP_POINTS = 1500
MATRIX_CLASSES = 50
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sportlens",
    "text.parse_math": False,  # a class may be called "$5 game"
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}


def data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def plot(draw: Callable[P, Figure]) -> Callable[P, str]:
    """Turn a function that draws a figure into one that returns the `src` of an `<img>`."""

    @wraps(draw)
    def render(*args: P.args, **kwargs: P.kwargs) -> str:
        output = BytesIO()
        # Matplotlib warns of glyphs that its own font lacks, and the browser will have them.
        with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
            draw(*args, **kwargs).savefig(output, format="svg", metadata={"Date": None})
        return data_uri("image/svg+xml", output.getvalue())

    return render


def short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    return name if len(name) <= 30 else f"{name[:15]}…{name[-14:]}"


@plot
def confusion_matrix(
    confusion: list[list[int]], classes: Sequence[str], least_side: float = 2
) -> Figure:
    counts = np.array(confusion)
    involved = counts.sum(axis=0) + counts.sum(axis=1)
    mistakes = involved - 2 * counts.diagonal()
    shown = np.sort(np.lexsort((-involved, -mistakes))[: min(MATRIX_CLASSES, (involved > 0).sum())])
    shares = (counts / counts.sum(axis=1, keepdims=True).clip(1))[np.ix_(shown, shown)]
    counts = counts[np.ix_(shown, shown)]
    names = [short(classes[index]) for index in shown]
    side = 2.6 + max(0.3 * len(shown), least_side)
    figure = Figure(figsize=(side, side))
    axes = figure.subplots()
    axes.pcolormesh(shares**0.5, cmap="Blues", vmin=0, vmax=1, edgecolor="#eef1f4", linewidth=0.5)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.35 else INK
        text = str(counts[row, column])
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=8)
    middles = np.arange(len(shown)) + 0.5
    axes.set_xticks(middles, names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(middles, names)
    axes.set(xlabel="The model's best class", ylabel="True class", aspect=1, ylim=(len(shown), 0))
    return figure


@plot
def calibration_curve(metrics: Metrics) -> Figure:
    figure = Figure(figsize=(5, 4.2))
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], color=GREY, linestyle="--", linewidth=1)
    for part in metrics.calibration:
        place = (100 * part.score, 100 * part.accuracy)
        axes.scatter(*place, s=20 + 300 * part.images / metrics.images, color=BLUE, clip_on=False)
        axes.annotate(str(part.images), place, (0, 11), textcoords="offset points", ha="center")
    axes.set(xlabel="Score (%)", ylabel="Right (%)", xlim=(0, 105), ylim=(-3, 112))
    return figure


@plot
def curves(stage: StageHistory) -> Figure:
    figure = Figure(figsize=(9, 3))
    losses, accuracies = figure.subplots(1, 2)
    for step in sorted({epoch.step for epoch in stage.epochs}):
        places = [place for place, epoch in enumerate(stage.epochs, 1) if epoch.step == step]
        epochs = [stage.epochs[place - 1] for place in places]
        values = [(e.training_loss, e.validation_loss, e.validation_accuracy) for e in epochs]
        training, validation, accuracy = np.array(values, float).T
        losses.plot(places, training, ".-", color=GREY, label=None if step else "training")
        losses.plot(places, validation, ".-", color=BLUE, label=None if step else "validation")
        accuracies.plot(places, 100 * accuracy, ".-", color=BLUE)
        kept = kept_epoch(epochs)
        for axes, line in ((losses, validation), (accuracies, 100 * accuracy)):
            if kept is not None:
                axes.plot(places[kept], line[kept], "o", color=INK, fillstyle="none", markersize=10)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            if step:
                axes.axvline(places[0] - 0.5, color=GREY, linestyle=":")
    losses.set(xlabel="Epoch", ylabel="Loss", ylim=(0, 1.08 * losses.get_ylim()[1]))
    losses.legend(frameon=False)
    accuracies.set(xlabel="Epoch", ylabel="Validation accuracy (%)", ylim=(0, 105))
    return figure


@plot
def stage_times(names: Sequence[str], seconds: Sequence[Mapping[str, float]]) -> Figure:
    """Draw a bar for each name, divided into the times of its stages."""
    figure = Figure(figsize=(9, 1.2 + 0.32 * len(names)))
    axes = figure.subplots()
    start, others = np.zeros(len(names)), cycle(("#e08214", GREY, "#67a9cf"))
    for stage in stage_order(seconds):
        minutes = np.array([row.get(stage, 0) / 60 for row in seconds])
        colour = BLUE if stage == "target" else next(others)
        axes.barh(range(len(names)), minutes, left=start, label=stage, color=colour)
        start += minutes
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Minutes", ylim=(len(names) - 0.5, -0.5))
    figure.legend(loc="outside upper right", frameon=False, ncols=4)
    return figure


def map_rows(classes: Ints) -> Ints:
    """Choose the images for a similarity map. The classes take turns, so that rare ones appear."""
    order = np.random.default_rng(0).permutation(len(classes))
    turns = np.empty(len(classes), int)
    for index in np.unique(classes):
        turns[order[classes[order] == index]] = np.arange((classes == index).sum())
    return np.argsort(turns, kind="stable")[:MAP_POINTS]


@plot
def similarity_map(features: Floats, labels: Sequence[str], width: float = 9) -> Figure:
    """Draw a t-SNE map of four or more images, with each class named where its points lie."""
    from sklearn.manifold import TSNE

    names, classes = np.unique(labels, return_inverse=True)
    rows = map_rows(classes)
    vectors, classes = unit(features[rows]), classes[rows]
    perplexity = min(30, (len(rows) - 1) / 3)
    with threadpool_limits(1):  # On a busy machine, its threads wait for each other for minutes.
        points = TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(vectors)

    figure = Figure(figsize=(width, 0.72 * width))
    axes = figure.subplots()
    palette = matplotlib.colormaps["tab10"]
    for index in np.unique(classes):
        own = points[classes == index]
        colour, marker = palette(index % 10), "o^sDvP"[index // 10 % 6]
        axes.scatter(
            own[:, 0], own[:, 1], s=16, color=colour, marker=marker, alpha=0.75, linewidths=0
        )
        if len(names) <= MATRIX_CLASSES:
            middle = own[np.linalg.norm(own - np.median(own, axis=0), axis=1).argmin()]
            box = {"facecolor": "white", "edgecolor": colour, "alpha": 0.85, "pad": 1.5}
            text = short(str(names[index]))
            axes.annotate(text, middle, (0, 14), textcoords="offset points", ha="center", bbox=box)
    axes.set_axis_off()
    return figure
