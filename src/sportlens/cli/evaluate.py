"""`sportlens evaluate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import sportlens
from sportlens.cli.label_options import LabelReader, with_label_options
from sportlens.cli.options import (
    AttributesOption,
    DataArgument,
    DeviceOption,
    FormatOption,
    PrecisionOption,
    RayOption,
)
from sportlens.cli.scores import write_evaluation, write_timeline_scores
from sportlens.core.errors import UsageError
from sportlens.core.options import DEFAULT_TOLERANCE_S, Split


@with_label_options()
def evaluate(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A model's folder or name, or a saved timeline."),
    ],
    data: DataArgument,
    split: Annotated[
        Split | None, typer.Option(help="The split to score. [default: test, or else val]")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The HTML report. [default: MODEL-DATA.report.html]"),
    ] = None,
    attributes: AttributesOption = None,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Score how well a clip model finds the timed labels.")
    ] = False,
    tolerance: Annotated[
        float, typer.Option(metavar="SECONDS", help="How far off a found moment may be.")
    ] = DEFAULT_TOLERANCE_S,
    *,
    read_labels: LabelReader,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
) -> None:
    """Score a model, or a saved timeline, against your labels."""
    from sportlens.data.moments import holds_moments
    from sportlens.data.readers.mediaeval import DETECTION, task_folder
    from sportlens.evaluation.evaluate import with_tags_of

    is_saved = Path(model).is_file()
    loaded = (
        None if is_saved else sportlens.load(model, device=device, precision=precision, ray=ray)
    )
    read = partial(read_labels, data)
    labelled = with_tags_of(loaded, read) if loaded else read()
    if loaded and loaded.finds_moments and holds_moments(labelled):
        timeline = False  # moments are always scored by finding them
    is_timed = all(sample.end_s is not None for sample in labelled)
    is_detection = not task_folder(data) and task_folder(data, DETECTION)
    if not loaded or timeline or is_detection or (is_timed and not loaded.takes_clips):
        if report or attributes:
            raise UsageError("a timeline's scores have no --report or --attributes")
        scores = sportlens.evaluate_timeline(loaded or model, labelled, split=split)
        write_timeline_scores(scores, form)
        return
    report = report or Path(f"{Path(model).resolve().name}-{data.resolve().name}.report.html")
    write_evaluation(
        sportlens.evaluate(
            loaded, labelled, split=split, report=report, attributes=attributes, tolerance=tolerance
        ),
        form,
    )
