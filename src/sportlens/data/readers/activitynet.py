"""Reads ActivityNet's JSON, which lists labelled spans by video."""

from collections.abc import Iterator
from typing import Any

from sportlens.data.readers.label_file import LabelFile
from sportlens.data.samples import Sample


def read_activitynet(file: LabelFile, videos: Any) -> Iterator[Sample]:
    for place, task in videos.items() if isinstance(videos, dict) else ():
        with file.shaped_as(place, "ActivityNet, Label Studio or VIA"):
            yield from _video_samples(file, place, task)


def _video_samples(file: LabelFile, place: str, task: Any) -> Iterator[Sample]:
    if not (annotations := task["annotations"]):
        file.unlabelled.append(place)
    for annotation in annotations:
        path = file.media.find(place, place, f"v_{place}", place.removeprefix("v_"))
        start_s, end_s = map(float, annotation["segment"])
        labels, split = [annotation["label"]], task.get("subset", "")
        yield from file.samples(place, path, labels, split, span=(start_s, end_s))
