"""Reads Sportscode's XML, which lists the tagged instances of one video."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from sportlens.data.readers.columns import column_key
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.readers.times import parse_seconds
from sportlens.data.samples import Sample


def read_sportscode(file: LabelFile, root: Element) -> Iterator[Sample]:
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
