"""What tagging tools export: ActivityNet's and Label Studio's JSON, CVAT's and Sportscode's XML."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from sportlens.data.readers.cells import parse_json
from sportlens.data.readers.context import LabelFile, parse_seconds
from sportlens.data.readers.tables import read_labelled_table
from sportlens.data.readers.xml import read_xml
from sportlens.data.samples import Sample
from sportlens.data.text import read_text

MEDIA_NAME = re.compile(
    r"\.(jpe?g|png|webp|gif|bmp|tiff?|avif|heic|mp4|m4v|mov|webm|mkv|avi)(\?.*)?$", re.I
)
STUDIO_KEYS = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"}


def read_json(file: LabelFile) -> Iterator[Sample]:
    content = parse_json(file.path, read_text(file.path))
    first = content[0] if isinstance(content, list) and content else content
    if not isinstance(first, dict):
        raise file.error("", "not ActivityNet's or Label Studio's JSON, nor a list of rows")
    keys = {key for item in content if isinstance(item, dict) for key in item}
    if isinstance(content, list) and not {"data", "annotation_id", "annotator"} & keys:
        yield from read_labelled_table(file)
        return
    if isinstance(content, list) or "data" in content:
        tasks = content if isinstance(content, list) else [content]
        items, read = [(f"task {n}", task) for n, task in enumerate(tasks, 1)], _studio_task
    else:
        videos = content.get("database", content)
        items, read = list(videos.items() if isinstance(videos, dict) else ()), _activitynet_video
    for place, item in items:
        try:
            yield from read(file, place, item)
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else "its shape is wrong"
            raise file.error(
                place, f"not as ActivityNet or Label Studio has it: {problem}"
            ) from None


def _activitynet_video(file: LabelFile, place: str, task: Any) -> Iterator[Sample]:
    if not (annotations := task["annotations"]):
        file.unlabelled.append(place)
    for annotation in annotations:
        path = file.find(place, place, f"v_{place}", place.removeprefix("v_"))
        start_s, end_s = map(float, annotation["segment"])
        labels, split = [annotation["label"]], task.get("subset", "")
        yield from file.samples(place, path, labels, split, span=(start_s, end_s))


def _studio_task(file: LabelFile, place: str, task: Any) -> Iterator[Sample]:
    data = task.get("data", task)
    addresses = [unquote(v.split("?d=")[-1].split("?")[0]) for v in data.values() if type(v) is str]
    if not (address := next(filter(MEDIA_NAME.search, addresses), None)):
        raise file.error(place, "its data names no image or video")
    # An upload gets a prefix of eight hexadecimal digits, which the user's own file lacks.
    path = file.find(place, address, re.sub(r"^[0-9a-f]{8}-", "", Path(address).name))
    spans: dict[tuple[float | None, float | None], list[str]] = defaultdict(list)
    for value in _studio_values(file, place, task):
        spans[None, None] += value.get("choices", [])
        for frames in value.get("ranges", ()):
            if not (rate := file.options.fps):
                raise file.error(
                    place,
                    "Label Studio counts frames at its project's frameRate, which the export "
                    "lacks. Pass it with --fps; it is 24 unless the project set another.",
                )
            spans[(frames["start"] - 1) / rate, frames["end"] / rate] += value["timelinelabels"]
    labelled = {span: labels for span, labels in spans.items() if labels}
    if len(labelled) > 1:  # a choice about the whole video is not one of its actions
        labelled.pop((None, None), None)
    for span, labels in labelled.items() or [((None, None), [])]:
        yield from file.samples(place, path, labels, span=span)


def _studio_values(file: LabelFile, place: str, task: Any) -> Iterator[Any]:
    if "data" in task:
        for annotation in task.get("annotations", task.get("completions", ())):
            if not (annotation.get("was_cancelled") or annotation.get("skipped")):
                yield from (result.get("value", {}) for result in annotation["result"])
        return
    # JSON-MIN has the task's data and its answers side by side.
    own = {key: value for key, value in task.items() if key not in STUDIO_KEYS}
    texts = {key: v for key, v in own.items() if isinstance(v, str) and not MEDIA_NAME.search(v)}
    if len(texts) > 1:
        problem = f"the label may be {' or '.join(texts)}"
        raise file.error(place, f"{problem}. Export it as JSON, and not as JSON-MIN.")
    if task.get("annotation_id") or task.get("annotator"):
        yield {"choices": list(texts.values())}
    for value in own.values():
        yield from value if isinstance(value, list) else [value] if isinstance(value, dict) else ()


def read_tagged_xml(file: LabelFile) -> Iterator[Sample]:
    root = read_xml(file.path)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag == "annotations":
        return _cvat(file, root)
    if root.find(".//all_instances") is not None:
        return _sportscode(file, root)
    raise file.error("", "not CVAT's XML, nor Sportscode's")


def _cvat(file: LabelFile, root: Element) -> Iterator[Sample]:
    if root.find("image") is None:
        raise file.error("", 'it has no tags. "CVAT for video" drops them: export "for images".')
    for image in root.iterfind("image"):
        name = image.get("name", "")
        place, labels = f"image {name}", [tag.get("label", "") for tag in image.iterfind("tag")]
        split = "" if (subset := image.get("subset", "")).lower() == "default" else subset
        yield from file.samples(place, file.find(place, name), labels, split)


def _sportscode(file: LabelFile, root: Element) -> Iterator[Sample]:
    for number, instance in enumerate(root.iter("instance"), 1):
        place = f"instance {number}"
        start_s, end_s = (parse_seconds(instance.findtext(k, "").strip()) for k in ("start", "end"))
        if start_s is None or end_s is None:
            raise file.error(place, "it needs a start and an end, in seconds")
        labels = [instance.findtext("code", "")]
        yield from file.samples(place, file.own_video(place), labels, span=(start_s, end_s))
