"""Reads the tags in CVAT's XML, on images or on the frames of a video."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median
from xml.etree.ElementTree import Element

from sportlens.data.readers.label_file import LabelFile
from sportlens.data.samples import Sample

FRAME_NAME = re.compile(r"frame_(\d{1,9})(\.\w+)?")


def read_cvat(file: LabelFile, root: Element) -> Iterator[Sample]:
    if not (images := root.findall("image")):
        raise file.error("", 'it has no tags. "CVAT for video" drops them: export "for images".')
    names = Counter(image.get("name", "") for image in images)
    tagged = next((image for image in images if image.find("tag") is not None), images[0])
    if all(map(FRAME_NAME.fullmatch, names)) and not file.is_media(tagged.get("name", "")):
        yield from _video_spans(file, root, images)
        return
    for image in images:
        name, subset = image.get("name", ""), image.get("subset", "")
        # A project keeps each subset's images in a folder, and they may share their names.
        places = [f"images/{subset}/{name}", f"{subset}/{name}"] if subset else []
        places += [name, f"images/{name}"] if names[name] == 1 or not subset else []
        if labels := _tags(image):
            path = file.find(f"image {name}", *places)
            yield from file.samples(f"image {name}", path, labels, _split(image))
        else:
            file.unlabelled.append(f"image {name}")


def _tags(image: Element) -> list[str]:
    return [tag.get("label", "") for tag in image.iterfind("tag")]


def _split(image: Element) -> str:
    return "" if (subset := image.get("subset", "")).lower() == "default" else subset


def _video_spans(file: LabelFile, root: Element, images: list[Element]) -> Iterator[Sample]:
    """Turn each run of frames that have one tag into a span, or lone frames into moments."""
    tasks = {task.findtext("id"): task for task in root.iterfind("meta//task")}
    frames: dict[tuple[str | None, str, str], set[int]] = defaultdict(set)
    for image in images:
        number = int(re.findall(r"\d+", image.get("name", ""))[0])
        for label in _tags(image):
            frames[image.get("task_id"), _split(image), label].add(number)
    runs = []
    for (task_id, split, label), numbers in frames.items():
        task = tasks.get(task_id) if len(tasks) > 1 else root.find("meta")
        source = "" if task is None else task.findtext(".//source", "").strip()
        rule = "" if task is None else task.findtext(".//frame_filter", "")
        step = int(found[1]) if (found := re.search(r"step=([1-9]\d{0,5})", rule)) else 1
        if not source and len({key[0] for key in frames}) > 1:
            raise file.error("", "it does not name each task's video. Export with the images.")
        firsts = sorted(number for number in numbers if number - step not in numbers)
        lasts = sorted(number for number in numbers if number + step not in numbers)
        runs += [
            (source, a, b + step, step, label, split) for a, b in zip(firsts, lasts, strict=True)
        ]
    has_moments = runs and median((end - first) / step for _, first, end, step, *_ in runs) == 1
    for source, first, end, step, label, split in sorted(runs):
        place = f"frame {first}"
        path = file.find(place, source) if source else file.own_video(place)
        span = file.frame_time(place, path, first), file.frame_time(place, path, end)
        time_s = span[0] if has_moments and end - first == step else None
        yield from file.samples(place, path, [label], split, span=span, time_s=time_s)
