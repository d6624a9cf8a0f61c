"""Reads tables of labels: a user's own, a tool's, and Hugging Face's, Roboflow's and Kinetics'."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from sportlens.core.errors import DataError
from sportlens.core.messages import log
from sportlens.data.readers import boris, dartfish, elan, longomatch, via
from sportlens.data.readers.cells import SEVERAL, Table, read_tables
from sportlens.data.readers.columns import LABEL_NAMES, PATH_NAMES, column_key
from sportlens.data.readers.folders import SPLIT_NAMES
from sportlens.data.readers.label_file import NO_HEADER, LabelFile, Times
from sportlens.data.readers.layout import Layout, find_layout, is_header, may_be_header
from sportlens.data.readers.spans import Rows, read_spans
from sportlens.data.samples import Sample, name_key, original_of

# Each has `fits(header)`, and `as_table(file, table)`, which gives a table with the usual columns.
TOOLS = (boris, dartfish, elan, longomatch, via)
TOTALS = {"total", "totals", "grand total", "sum"}
TELLING_CELLS = 50_000  # so many cells, from the top, show what each column holds


class Entry(NamedTuple):
    """A row, with its file found and its times in seconds."""

    place: str
    path: Path
    labels: list[str]
    span: Times
    cells: dict[str, str]


def is_label_table(path: Path) -> bool:
    def has_paths_and_labels(cells: Sequence[str]) -> bool:
        keys = set(map(column_key, cells))
        return not keys.isdisjoint(PATH_NAMES) and not keys.isdisjoint(LABEL_NAMES)

    try:
        return any(read_tables(path, has_paths_and_labels))
    except DataError:
        return False


def read_entries(file: LabelFile) -> Iterator[Entry]:
    for table in _tables(file):
        yield from _entries(file, table)


def _tables(file: LabelFile) -> Iterator[Table]:
    def starts_table(cells: Sequence[str]) -> bool:
        return is_header(cells, file.options.label_columns) or any(t.fits(cells) for t in TOOLS)

    if file.path.suffix.lower() == ".eaf":
        yield elan.read_document(file)
        return
    table = None
    for table in read_tables(file.path, starts_table, may_be_header, elan.is_annotation):
        if elan.is_annotation(table.header) and not starts_table(table.header):
            yield elan.read_without_header(file, table)
            continue
        tool = next((tool for tool in TOOLS if tool.fits(table.header)), None)
        yield tool.as_table(file, table) if tool else table
    if not table:
        raise file.error("", NO_HEADER)


def _even_rows(file: LabelFile, table: Table) -> Iterator[tuple[str, list[str]]]:
    """Yield the rows that are not comments, each padded to the width of the header."""
    width = len(table.header)
    for place, row in table.rows:
        if row[0][:1] == "#" and not any(row[1:]):
            continue
        if len(row) != width:
            if any(row[width:]):
                raise file.error(place, "it has more cells than the header. Put a 1,5 in quotes.")
            row += [""] * (width - len(row))
        yield place, row


def _entries(file: LabelFile, table: Table) -> Iterator[Entry]:
    rest = _even_rows(file, table)
    if not (head := list(islice(rest, TELLING_CELLS // len(table.header) + 20))):
        return
    layout = find_layout(file, table, head)
    roles, keys = layout.roles.items(), list(map(column_key, table.header))
    is_set = "split" in layout.roles and keys[layout.roles["split"]] == "set"
    is_kinetics = "path" in layout.roles and keys[layout.roles["path"]] == "youtubeid"
    # The cells past the last column that has a role are dropped, to save memory.
    columns = [*layout.roles.values(), *layout.labels]
    width = max(columns + list(layout.times.indices.values() if layout.times else ())) + 1
    rows: Iterator[tuple[tuple[str, list[str]], Path, Times]]
    if layout.times:
        timed = [(place, row[:width]) for place, row in chain(head, rest)]
        named = [index for index in (*layout.labels, layout.roles.get("path")) if index is not None]
        if timed[1:] and any(name_key(timed[-1][1][index]) in TOTALS for index in named):
            log.warning("%s, %s: passed over, as it is a total", file.path, timed.pop()[0])
        paths = _videos(file, layout, timed, is_kinetics=is_kinetics)
        rows = zip(timed, paths, read_spans(file, table, layout.times, timed, paths), strict=True)
    else:
        rows = ((row, _media(file, layout, *row), (None, None)) for row in chain(head, rest))
    for (place, row), path, span in rows:
        cells = {role: row[index] for role, index in roles}
        labels = []
        for index in layout.labels:
            labels += row[index].split(SEVERAL)
        if is_set and name_key(cells["split"]) not in SPLIT_NAMES:  # a set of tennis
            cells["split"] = ""
        if is_kinetics:
            cells["group"] = cells["path"]
            path, span = _kinetics(file, place, cells["path"], labels[0], span)
        yield Entry(place, path, labels, span, cells)


def _media(file: LabelFile, layout: Layout, place: str, row: list[str]) -> Path:
    if not (name := row[layout.roles["path"]]):
        raise file.error(place, "it names no file")
    if "folder" in layout.roles and (folder := row[layout.roles["folder"]]):
        return file.find(place, f"{folder}/{name}", name)
    return file.find(place, name)


def _videos(file: LabelFile, layout: Layout, rows: Rows, *, is_kinetics: bool) -> list[Path]:
    if "path" not in layout.roles:
        return [file.own_video(rows[0][0])] * len(rows)
    if is_kinetics:  # its files are found once the times are known
        return [Path()] * len(rows)
    paths = [_media(file, layout, place, row) for place, row in rows]
    media = file.options.media
    if media and media.is_file() and paths[0] in file.absent and len(set(paths)) == 1:
        return [media] * len(rows)  # the table's one video has been renamed since
    return paths


def _kinetics(
    file: LabelFile, place: str, video: str, label: str, span: Times
) -> tuple[Path, Times]:
    """Find a Kinetics clip that is already cut, or else the whole video and its span."""
    clip = f"{video}_{int(span[0] or 0):06}_{int(span[1] or 0):06}"
    path = file.find(place, f"{label}/{clip}.mp4", f"{label}/{clip}", clip, video)
    return path, span if path.stem == video else (None, None)


def read_labelled_table(file: LabelFile, table: Table | None = None) -> Iterator[Sample]:
    """Read the file's tables, or the `table` that another reader has made of it."""
    for place, path, labels, span, cells in _entries(file, table) if table else read_entries(file):
        group = name_key(group) if (group := cells.get("group")) else original_of(path)
        yield from file.samples(place, path, labels, cells.get("split", ""), group, span)


def read_roboflow(file: LabelFile) -> Iterator[Sample]:
    """Read Roboflow's `_classes.csv`, which has a column of 0 and 1 for each class."""
    table = next(read_tables(file.path, lambda cells: column_key(cells[0]) == "filename"), None)
    if not table:
        raise file.error("", "its header must start with filename")
    for place, (name, *cells) in table.rows:
        marks = [cell.removesuffix(".0") for cell in cells]
        pairs = list(zip(table.header[1:], marks, strict=False))
        if len(marks) < len(table.header) - 1 or any(c and m not in ("0", "1") for c, m in pairs):
            raise file.error(place, "expected a 0 or a 1 for each class")
        labels = [label for label, mark in pairs if mark == "1" and label != "Unlabeled"]
        path = file.find(place, name)
        yield from file.samples(place, path, labels, group=original_of(path))
