"""Writes a submission for MediaEval Sports Video's classification task."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from sportlens.core.errors import DataError, UsageError
from sportlens.core.messages import counted, log
from sportlens.core.options import PathLike
from sportlens.core.progress import progress
from sportlens.core.storage import atomic_folder, check_new_folder
from sportlens.data.readers import mediaeval
from sportlens.data.samples import name_key
from sportlens.media.clips import Source
from sportlens.model.base import Model, Prediction
from sportlens.model.loading import ModelSource, as_model


def mediaeval_submission(model: ModelSource, data: PathLike, output: PathLike) -> list[Prediction]:
    """Classify MediaEval's test strokes, write the run's XML files, and return the predictions.

    Args:
        model: A clip model or its folder. Its classes must be MediaEval's.
        data: The data of 2021 or 2022, which holds `classificationTask/test`.
        output: A new or empty folder for the XML files.

    Example:
        sportlens.mediaeval_submission("model", "data", "run1")
    """
    if not (task := mediaeval.task_folder(Path(data))) or not (task / "test").is_dir():
        raise DataError(f"{data}: not MediaEval data: it has no {mediaeval.CLASSIFICATION}/test")
    model, year = as_model(model), mediaeval.year_of(task)
    official = {name_key(name): name for name in [*mediaeval.STROKES, mediaeval.NEGATIVE]}
    if others := [name for name in model.classes if name_key(name) not in official]:
        raise UsageError(f"the model's class {others[0]!r} is not one of MediaEval's")
    if year == 2021:
        del official[name_key(mediaeval.NEGATIVE)]
    check_new_folder(Path(output))

    files: dict[str, Element] = {}
    strokes: list[tuple[Source, Element]] = []
    if year == 2021:
        for path in mediaeval.xml_files(task / "test"):
            root = files[path.name] = Element("video")
            for a in mediaeval.read_actions(path):
                strokes += [
                    (a.span, SubElement(root, "action", begin=str(a.begin), end=str(a.end)))
                ]
    else:
        root = files["test.xml"] = Element("videos")
        clips = mediaeval.listed_clips(task)
        strokes = [(path, SubElement(root, "video", name=path.name)) for path, _ in clips]
    if not strokes:
        raise DataError(f"{task / 'test'}: no strokes to classify")

    predictions = _predict(model, [source for source, _ in strokes])
    for (_, element), prediction in zip(strokes, predictions, strict=True):
        # The task has no answer for "unknown", so every stroke gets its best class.
        best = next(official[key] for key in map(name_key, prediction.scores) if key in official)
        element.set("move" if year == 2021 else "class", best)
    with atomic_folder(Path(output)) as draft:
        for name, root in files.items():
            indent(root)
            ElementTree(root).write(draft / name, "utf-8", xml_declaration=True)
    log.info("MediaEval %d run of %s: %s", year, counted(len(strokes), "stroke"), output)
    return predictions


def _predict(model: Model, sources: Sequence[Source]) -> list[Prediction]:
    predictions = []
    with progress("Predicting", len(sources)) as advance:
        for result in model.predict_each(sources):
            if not isinstance(result, Prediction):
                raise result  # the checker refuses a run that lacks a stroke
            predictions.append(result)
            advance(1)
    return predictions
