"""Reads the VGG Image Annotator's CSV exports, and the project files of its version 3."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sportlens.core.text_files import read_text
from sportlens.data.readers.cells import SpanRow, Table, named_cells, parse_json
from sportlens.data.readers.columns import column_key
from sportlens.data.readers.label_file import LabelFile


class Item(NamedTuple):
    place: str
    files: list[str]
    times: list[Any]
    is_region: bool
    values: dict[str, Any]


def fits(header: Sequence[str]) -> bool:
    keys = set(map(column_key, header))
    return {"filelist", "metadata"} <= keys or {"filename", "fileattributes"} <= keys


def is_project(content: Any) -> bool:
    return isinstance(content, dict) and {"file", "view", "metadata", "attribute"} <= content.keys()


def as_table(file: LabelFile, table: Table) -> Table:
    attributes = {}
    if any(row[0].startswith("# ATTRIBUTE") for row in table.title):
        line = re.search(r"^# ATTRIBUTES? = (\{.*\})", read_text(file.path), re.MULTILINE)
        attributes = parse_json(f"{file.path}, ATTRIBUTE", line[1] if line else "")
    with file.shaped_as("", "VIA"):
        return _table_of_items(file, list(_items(file, table)), attributes)


def _items(file: LabelFile, table: Table) -> Iterator[Item]:
    for place, row in named_cells(table):
        where = f"{file.path}, {place}"
        if "fileattributes" in row:
            values = parse_json(where, row["fileattributes"])
            yield Item(place, [row["filename"]], [], False, values)
            continue
        if "temporalcoordinates" in row:
            times = parse_json(where, row["temporalcoordinates"] or "[]")
        else:
            times = [row["temporalsegmentstart"], row["temporalsegmentend"]]
        names = row["filelist"]
        files = parse_json(where, names) if names.startswith("[") else [names]
        is_region = bool(row.get("spatialcoordinates", "").strip("[] "))
        yield Item(place, files, times, is_region, parse_json(where, row["metadata"]))


def read_project(file: LabelFile, project: Any) -> Table:
    with file.shaped_as("", "VIA"):
        items = []
        for key, each in project["metadata"].items():
            numbers = project["view"][str(each["vid"])]["fid_list"]
            files = [project["file"][str(number)]["fname"] for number in numbers]
            items.append(Item(f"item {key}", files, each["z"], bool(each["xy"]), each["av"]))
        return _table_of_items(file, items, project["attribute"])


def _table_of_items(file: LabelFile, items: list[Item], attributes: dict[str, Any]) -> Table:
    """Make a table of the temporal segments or, if there are none, of the whole files.

    A region of a picture never holds a label.
    """
    items = [item for item in items if not item.is_region]
    items = [item for item in items if item.times] or items
    answers = [dict(_answers(item, attributes)) for item in items]
    names = list(dict.fromkeys(name for each in answers for name in each))
    tags = {tag: names[index] for tag, index in file.tag_fields(names).items()}
    others = [name for name in names if file.options.label_columns or name not in tags.values()]
    fields = file.label_fields(others or names)
    rows = []
    for item, answer in zip(items, answers, strict=True):
        labels = [label for field in fields for label in answer.get(field, ())]
        if len(item.files) != 1 or len(item.times) > 2:
            raise file.error(item.place, "expected one file, with one start and one end")
        if labels or not answer:
            texts = [f"{t:.6f}" if isinstance(t, float) else str(t).strip() for t in item.times]
            start, end = texts if len(texts) == 2 else ("", "")
            moment = texts[0] if len(texts) == 1 else ""
            values = (", ".join(answer.get(name, ())) for name in tags.values())
            rows.append(
                SpanRow(item.place, str(item.files[0]), start, end, labels, [moment, *values])
            )
    return Table.of_spans(rows, "time_s", *tags)


def _answers(item: Item, attributes: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Yield each attribute's name and chosen options, either of which may be given by number."""
    for key, value in item.values.items():
        about = attributes.get(key, key)
        name, options = (
            (about, {}) if isinstance(about, str) else (about["aname"], about["options"])
        )
        if isinstance(value, dict):  # the checkboxes of version 2
            chosen = [option for option, is_ticked in value.items() if is_ticked]
        else:
            chosen = str(value).split(",") if options else [str(value)]
        labels = [str(options.get(each, each)) for each in chosen if each not in ("", "_DEFAULT")]
        if labels:
            yield name, labels
