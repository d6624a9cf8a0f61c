"""Reads Label Studio's JSON and JSON-MIN exports."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from sportlens.core.messages import listed, log
from sportlens.data.readers.label_file import LabelFile, Times
from sportlens.data.samples import Sample
from sportlens.media.files import IMAGE_NAME, MEDIA_NAME

OWN_KEYS = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"}
TOOL = "Label Studio"


class Answer(NamedTuple):
    field: str
    """The name of the control that it was given with."""
    kind: str
    """The kind is span, choice, text (which may be a choice or the task's data) or other."""
    value: Any


def read_studio(file: LabelFile, tasks: list[Any]) -> Iterator[Sample]:
    answers = {}
    for number, task in enumerate(tasks, 1):
        with file.shaped_as(place := f"task {number}", TOOL):
            answers[place] = list(_answers(task) if "data" in task else _flat_answers(task))
    fields = _label_fields(file, [answer for each in answers.values() for answer in each], tasks)
    has_spans = any(a.kind == "span" and a.field in fields for e in answers.values() for a in e)
    with file.shaped_as("", TOOL):
        chosen = (a for each in answers.values() for a in each if a.field in fields)
        ranges = [each for answer in chosen for each in answer.value.get("ranges", ())]
        has_moments = ranges and all(each["start"] == each["end"] for each in ranges)
    for task, (place, own) in zip(tasks, answers.items(), strict=True):
        with file.shaped_as(place, TOOL):
            spans: dict[Times, list[str]] = defaultdict(list)
            for answer in own:
                if answer.field in fields and answer.kind != "other":
                    for span in _spans(file, place, answer):
                        spans[span] += _labels(answer.value)
            if not spans:
                file.unlabelled.append(place)
            for span, labels in spans.items():
                path = _media(file, place, task.get("data", task), needs_video=has_spans)
                time_s = span[0] if has_moments else None
                yield from file.samples(place, path, labels, span=span, time_s=time_s)


def _answers(task: Any) -> Iterator[Answer]:
    for annotation in task.get("annotations", task.get("completions", ())):
        if not (annotation.get("was_cancelled") or annotation.get("skipped")):
            for result in annotation["result"]:
                if value := result.get("value"):
                    yield _answer(result.get("from_name"), value)


def _flat_answers(task: Any) -> Iterator[Answer]:
    """Yield a JSON-MIN task's answers, which that format mixes with the task's data."""
    if not _is_annotated(task):
        return
    for key, value in task.items():
        if key not in OWN_KEYS and isinstance(value, str) and not MEDIA_NAME.search(value):
            yield Answer(key, "text", {"choices": [value]})
        elif key not in OWN_KEYS:
            values = value if isinstance(value, list) else [value]
            yield from (_answer(key, each) for each in values if isinstance(each, dict))


def _is_annotated(task: Any) -> bool:
    return bool(task.get("annotation_id") or task.get("annotator"))


def _answer(field: str | None, value: Any) -> Answer:
    is_timed = "ranges" in value or {"start", "end"} <= value.keys()
    is_region = "x" in value or "points" in value or "sequence" in value or "text" in value
    kind = "span" if is_timed else "choice"
    kind = "other" if is_region or not _labels(value) else kind
    return Answer(field or kind, kind, value)


def _labels(value: Any) -> list[str]:
    """Return an answer's labels. A taxonomy's label is the last name on its path."""
    names = value.get("timelinelabels") or value.get("labels") or value.get("choices") or []
    return [*names, *(path[-1] for path in value.get("taxonomy", ()))]


def _label_fields(file: LabelFile, answers: list[Answer], tasks: list[Any]) -> list[str]:
    """Choose the field that holds the whole export's labels: its spans, or else its choices."""
    kinds: dict[str, list[str]] = defaultdict(list)
    for kind, field in dict.fromkeys((answer.kind, answer.field) for answer in answers):
        kinds[kind].append(field)
    data = {key for task in tasks if not _is_annotated(task) for key, v in task.items() if v}
    texts = [field for field in kinds["text"] if field not in data]
    usable = list(dict.fromkeys(kinds["span"] + kinds["choice"] + texts))
    if file.options.label_columns:
        return file.label_fields(usable)
    if kinds["span"] or kinds["choice"]:
        fields = file.label_fields(kinds["span"] or kinds["choice"])
    elif texts and kinds["other"]:
        problem = f"{listed(texts)} may be the task's own data, beside {listed(kinds['other'])}"
        raise file.error("", f"{problem}. Export it as JSON, and not as JSON-MIN.")
    else:
        fields = file.label_fields(texts, trust_names=False)
    if unused := [field for field in (*usable, *kinds["other"]) if field not in fields]:
        log.info("%s: these fields are not used: %s", file.path, listed(unused))
    return fields


def _spans(file: LabelFile, place: str, answer: Answer) -> list[Times]:
    if answer.kind != "span":
        return [(None, None)]
    if "ranges" not in answer.value:
        return [(float(answer.value["start"]), float(answer.value["end"]))]
    if not (rate := file.options.fps):
        raise file.error(
            place,
            "Label Studio counts frames at its project's frameRate, which the export "
            "lacks. Pass it with --fps; it is 24 unless the project set another.",
        )
    return [((each["start"] - 1) / rate, each["end"] / rate) for each in answer.value["ranges"]]


def _media(file: LabelFile, place: str, data: Any, *, needs_video: bool) -> Path:
    texts = (value for value in data.values() if isinstance(value, str))
    addresses = (unquote(text.split("?d=")[-1].split("?")[0]) for text in texts)
    found = list(dict.fromkeys(filter(MEDIA_NAME.search, addresses)))
    videos = [address for address in found if not IMAGE_NAME.search(address)]
    if not (found := videos if videos or needs_video else found):
        raise file.error(place, "its data names no image or video")
    if found[1:]:
        file.warn_once(f"{place} names {found[1]} too, and only its first file is used")
    # An upload gets a prefix of eight hexadecimal digits, which the user's own file lacks.
    return file.media.find(place, found[0], re.sub(r"^[0-9a-f]{8}-", "", Path(found[0]).name))
