"""Picks the reader for a tagging tool's JSON or XML export."""

import re
from collections.abc import Iterator
from typing import Any

from sportlens.core.text_files import read_text
from sportlens.data.readers import soccernet, via
from sportlens.data.readers.activitynet import read_activitynet
from sportlens.data.readers.cells import parse_json
from sportlens.data.readers.columns import column_key, time_name
from sportlens.data.readers.cvat import read_cvat
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.readers.label_studio import read_studio
from sportlens.data.readers.markers import without_markers
from sportlens.data.readers.sportscode import read_sportscode
from sportlens.data.readers.tables import read_labelled_table
from sportlens.data.readers.xml import read_xml
from sportlens.data.samples import Sample


def read_json(file: LabelFile) -> Iterator[Sample]:
    content = parse_json(file.path, read_text(file.path))
    first = content[0] if isinstance(content, list) and content else content
    if not isinstance(first, dict):
        raise file.error("", "not ActivityNet's, Label Studio's or VIA's JSON, nor a list of rows")
    if isinstance(content, list):
        keys = {key for item in content if isinstance(item, dict) for key in item}
        is_studio = {"data", "annotation_id", "annotator"} & keys and not _has_times(content, keys)
        return read_studio(file, content) if is_studio else read_labelled_table(file)
    if via.is_project(content):
        return read_labelled_table(file, via.read_project(file, content))
    if "data" in content:
        return read_studio(file, [content])
    if soccernet.fits(content):
        return soccernet.read_soccernet(file, content)
    return read_activitynet(file, content.get("database", content))


def _has_times(rows: list[Any], keys: set[str]) -> bool:
    """Tell whether rows have their own times, and so are a table even if they name an annotator."""
    names = [key for key in keys if time_name(column_key(key))]
    cells = (str(row.get(name)) for row in rows if isinstance(row, dict) for name in names)
    return not {"data", "annotation_id"} & keys and any(re.match(r"\W*\d", c) for c in cells)


def read_tagged_xml(file: LabelFile) -> Iterator[Sample]:
    root = read_xml(file.path)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag == "annotations":
        return read_cvat(file, root)
    if root.find(".//all_instances") is not None:
        return without_markers(file, read_sportscode(file, root))
    raise file.error("", "not CVAT's XML, nor Sportscode's")
