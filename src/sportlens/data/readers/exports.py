"""Picks the reader for a JSON or XML export, and reads ActivityNet's and Sportscode's itself."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from sportlens.core.text_files import read_text
from sportlens.data.readers import via
from sportlens.data.readers.cells import parse_json
from sportlens.data.readers.columns import column_key, time_name
from sportlens.data.readers.context import MOMENTS, LabelFile
from sportlens.data.readers.cvat import read_cvat
from sportlens.data.readers.studio import read_studio
from sportlens.data.readers.tables import read_labelled_table
from sportlens.data.readers.times import parse_seconds
from sportlens.data.readers.xml import read_xml
from sportlens.data.samples import Sample


def read_json(file: LabelFile) -> Iterator[Sample]:
    content = parse_json(file.path, read_text(file.path))
    first = content[0] if isinstance(content, list) and content else content
    if not isinstance(first, dict):
        raise file.error("", "not ActivityNet's, Label Studio's or VIA's JSON, nor a list of rows")
    if isinstance(content, list):
        keys = {key for item in content if isinstance(item, dict) for key in item}
        is_studio = {"data", "annotation_id", "annotator"} & keys and not _has_times(keys)
        return read_studio(file, content) if is_studio else read_labelled_table(file)
    if via.is_project(content):
        return read_labelled_table(file, via.read_project(file, content))
    if "data" in content:
        return read_studio(file, [content])
    if "UrlLocal" in content:
        raise file.error("", f"SoccerNet gives each action one position. {MOMENTS}")
    return _activitynet(file, content.get("database", content))


def _has_times(keys: set[str]) -> bool:
    """Tell whether rows have their own times, and so are a table even if they name an annotator."""
    return not {"data", "annotation_id"} & keys and any(map(time_name, map(column_key, keys)))


def _activitynet(file: LabelFile, videos: Any) -> Iterator[Sample]:
    for place, task in videos.items() if isinstance(videos, dict) else ():
        with file.shaped_as(place, "ActivityNet, Label Studio or VIA"):
            yield from _activitynet_video(file, place, task)


def _activitynet_video(file: LabelFile, place: str, task: Any) -> Iterator[Sample]:
    if not (annotations := task["annotations"]):
        file.unlabelled.append(place)
    for annotation in annotations:
        path = file.find(place, place, f"v_{place}", place.removeprefix("v_"))
        start_s, end_s = map(float, annotation["segment"])
        labels, split = [annotation["label"]], task.get("subset", "")
        yield from file.samples(place, path, labels, split, span=(start_s, end_s))


def read_tagged_xml(file: LabelFile) -> Iterator[Sample]:
    root = read_xml(file.path)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag == "annotations":
        return read_cvat(file, root)
    if root.find(".//all_instances") is not None:
        return _sportscode(file, root)
    raise file.error("", "not CVAT's XML, nor Sportscode's")


def _sportscode(file: LabelFile, root: Element) -> Iterator[Sample]:
    video = None
    for number, instance in enumerate(root.iter("instance"), 1):
        place = f"instance {number}"
        start_s, end_s = (parse_seconds(instance.findtext(k, "").strip()) for k in ("start", "end"))
        if start_s is None or end_s is None:
            raise file.error(place, "it needs a start and an end, in seconds")
        labels = [instance.findtext("code", "")]
        if columns := set(map(column_key, file.options.label_columns)) - {"code"}:
            tags = instance.iterfind("label")
            own = (tag for tag in tags if column_key(tag.findtext("group", "")) in columns)
            if not (labels := [tag.findtext("text", "") for tag in own]):
                file.unlabelled.append(place)
                continue
        video = video or file.own_video(place)
        yield from file.samples(place, video, labels, span=(start_s, end_s))
