"""Reads Sportscode's XML, which lists the tagged instances of one video."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from sportlens.data.readers.columns import column_key
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.readers.times import parse_seconds
from sportlens.data.samples import Sample


def read_sportscode(file: LabelFile, root: Element) -> Iterator[Sample]:
    video, columns = None, set(map(column_key, file.options.label_columns)) - {"code"}
    groups = list(dict.fromkeys(each.findtext("group", "") for each in root.iter("label")))
    tag_keys = {name: column_key(groups[i]) for name, i in file.tag_fields(groups).items()}
    for number, instance in enumerate(root.iter("instance"), 1):
        place = f"instance {number}"
        start_s, end_s = (parse_seconds(instance.findtext(k, "").strip()) for k in ("start", "end"))
        if start_s is None or end_s is None:
            raise file.error(place, "it needs a start and an end, in seconds")
        labels = _texts(instance, columns) if columns else [instance.findtext("code", "")]
        if not labels:
            file.unlabelled.append(place)
            continue
        video = video or file.media.own_video(place)
        tags = file.tags(
            (name, ", ".join(sorted(set(_texts(instance, {key})))))
            for name, key in tag_keys.items()
        )
        yield from file.samples(place, video, labels, span=(start_s, end_s), tags=tags)


def _texts(instance: Element, groups: set[str]) -> list[str]:
    """Return the instance's labels in the groups that have these keys."""
    labels = instance.iterfind("label")
    own = (each for each in labels if column_key(each.findtext("group", "")) in groups)
    return [each.findtext("text", "") for each in own]
