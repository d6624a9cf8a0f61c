"""Reads the tags in CVAT's XML, on images or on the frames of a video."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple
from xml.etree.ElementTree import Element

from sportlens.data.readers.label_file import LabelFile
from sportlens.data.samples import Sample

FRAME_NAME = re.compile(r"frame_(\d{1,9})(\.\w+)?")


class Task(NamedTuple):
    source: str = ""
    step: int = 1
    offset: int = 0
    """What a project adds to the numbers of the video's frames."""
    end: float = math.inf
    """The first of the video's frames after the task."""


def read_cvat(file: LabelFile, root: Element) -> Iterator[Sample]:
    if not (images := root.findall("image")):
        raise file.error("", 'it has no tags. "CVAT for video" drops them: export "for images".')
    names = Counter(image.get("name", "") for image in images)
    tagged = next((image for image in images if image.find("tag") is not None), images[0])
    if all(map(FRAME_NAME.fullmatch, names)) and not file.media.is_media(tagged.get("name", "")):
        yield from _video_spans(file, root, images)
        return
    for image in images:
        name, subset = image.get("name", ""), image.get("subset", "")
        # A project keeps each subset's images in a folder, and they may share their names.
        places = [f"images/{subset}/{name}", f"{subset}/{name}"] if subset else []
        places += [name, f"images/{name}"] if names[name] == 1 or not subset else []
        if labels := _tags(image):
            path = file.media.find(f"image {name}", *places)
            yield from file.samples(f"image {name}", path, labels, _split(image))
        else:
            file.unlabelled.append(f"image {name}")


def _tags(image: Element) -> list[str]:
    return [tag.get("label", "") for tag in image.iterfind("tag")]


def _split(image: Element) -> str:
    return "" if (subset := image.get("subset", "")).lower() == "default" else subset


def _tasks(root: Element) -> dict[str | None, Task]:
    """A project numbers its frames on from task to task, starting again in each subset."""
    tasks: dict[str | None, Task] = {}
    offsets: Counter[str] = Counter()
    listed = root.findall("meta//task")
    for each in listed if listed[1:] else root.findall("meta"):
        rule = re.search(r"step\s*=\s*([1-9]\d{0,5})", each.findtext(".//frame_filter", ""))
        step, subset = int(rule[1]) if rule else 1, each.findtext("subset", "") or "default"
        start, stop, size = (_count(each, name) for name in ("start_frame", "stop_frame", "size"))
        end = start + step * (size or (stop and (stop - start) // step + 1))
        source = each.findtext(".//source", "").strip()
        tasks[each.findtext("id")] = Task(source, step, offsets[subset], end or math.inf)
        offsets[subset] += end
    return tasks or {None: Task()}


def _count(task: Element, name: str) -> int:
    found = re.fullmatch(r"\s*\d{1,9}\s*", task.findtext(name, ""))
    return int(found[0]) if found else 0


def _video_spans(file: LabelFile, root: Element, images: list[Element]) -> Iterator[Sample]:
    """Turn each run of frames that have one tag into a span, or lone frames into moments."""
    tasks = _tasks(root)
    frames: dict[tuple[str | None, str, str], set[int]] = defaultdict(set)
    for image in images:
        number = int(re.findall(r"\d+", image.get("name", ""))[0])
        for label in _tags(image):
            frames[image.get("task_id"), _split(image), label].add(number)
    runs = []
    for (task_id, split, label), numbers in frames.items():
        task = tasks.get(task_id, Task()) if len(tasks) > 1 else next(iter(tasks.values()))
        source, step = task.source, task.step
        if not source and len({key[0] for key in frames}) > 1:
            raise file.error("", "it does not name each task's video. Export with the images.")
        if odd := [number for number in numbers if not 0 <= number - task.offset < task.end]:
            raise file.error(f"frame {min(odd)}", f"it lies outside its task, {source or task_id}")
        own = {number - task.offset for number in numbers}
        firsts = sorted(number for number in own if number - step not in own)
        lasts = sorted(number for number in own if number + step not in own)
        runs += [
            (source, a, b + step, step, label, split) for a, b in zip(firsts, lasts, strict=True)
        ]
    has_moments = runs and median((end - first) / step for _, first, end, step, *_ in runs) == 1
    for source, first, end, step, label, split in sorted(runs):
        place = f"frame {first}"
        path = file.media.find(place, source) if source else file.media.own_video(place)
        span = file.frame_time(place, path, first), file.frame_time(place, path, end)
        time_s = span[0] if has_moments and end - first == step else None
        yield from file.samples(place, path, [label], split, span=span, time_s=time_s)
