"""Reads tables of labels: a user's own, a tool's, and Hugging Face's and Kinetics'."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from sportlens.core.errors import DataError
from sportlens.core.messages import counted, log
from sportlens.data.readers import boris, dartfish, elan, longomatch, shuttleset, via
from sportlens.data.readers.cells import SEVERAL, Table, read_tables
from sportlens.data.readers.columns import LABEL_NAMES, PATH_NAMES, column_key
from sportlens.data.readers.headings import rows_by_video, split_of_sheet, videos_in
from sportlens.data.readers.label_file import NO_HEADER, NO_TAGS, LabelFile, Times
from sportlens.data.readers.layout import Layout, find_layout, is_header, may_be_header
from sportlens.data.readers.markers import without_markers
from sportlens.data.readers.moment_columns import read_moments
from sportlens.data.readers.spans import Rows, read_spans
from sportlens.data.readers.stray_columns import refuse_times
from sportlens.data.samples import Sample, name_key, original_of
from sportlens.media.files import IMAGE_NAME

# Each has `fits(header)`, and `as_table(file, table)`, which gives a table with the usual columns.
TOOLS = (boris, dartfish, elan, longomatch, shuttleset, via)
TOTALS = {"total", "totals", "grand total", "sum"}
TELLING_CELLS = 50_000  # so many cells, from the top, show what each column holds


class TableEntry(NamedTuple):
    """A row, with its file found and its times in seconds."""

    place: str
    path: Path
    labels: list[str]
    span: Times
    cells: dict[str, str]
    time_s: float | None
    tags: Mapping[str, str]
    layout: Layout


def is_label_table(path: Path) -> bool:
    def has_paths_and_labels(cells: Sequence[str]) -> bool:
        keys = set(map(column_key, cells))
        return not keys.isdisjoint(PATH_NAMES) and not keys.isdisjoint(LABEL_NAMES)

    try:
        return any(read_tables(path, has_paths_and_labels))
    except DataError:
        return False


def read_entries(file: LabelFile) -> Iterator[TableEntry]:
    for table in tables_of(file):
        yield from entries_of(file, table, with_score=True)


def tables_of(file: LabelFile, text: str | None = None) -> Iterator[Table]:
    """Yield the file's tables, or those of a `text` that is to become the file's."""

    def starts_table(cells: Sequence[str]) -> bool:
        return is_header(cells, file.options.label_columns) or any(t.fits(cells) for t in TOOLS)

    if file.path.suffix.lower() == ".eaf":
        yield elan.read_document(file)
        return
    table = None
    for table in read_tables(file.path, starts_table, may_be_header, elan.is_annotation, text=text):
        if elan.is_annotation(table.header) and not starts_table(table.header):
            yield elan.read_without_header(file, table)
            continue
        tool = next((tool for tool in TOOLS if tool.fits(table.header)), None)
        usual = replace(tool.as_table(file, table), separator="") if tool else table
        yield replace(usual, title=table.title, sheet=table.sheet, sheets=table.sheets)
    if not table:
        raise file.error("", NO_HEADER)


def _even_rows(file: LabelFile, table: Table) -> Iterator[tuple[str, list[str]]]:
    """Yield each row, padded to the header's width.

    Comments, and rows with only notes beside the table, are left out unless they may name a video.
    """
    width, headings = len(table.header), set(map(column_key, table.header)).isdisjoint(PATH_NAMES)
    named = [index for index, name in enumerate(table.header) if name]
    has_margin = len(named) < width
    for place, row in table.rows:
        if len(row) != width:
            if any(row[width:]):
                raise file.error(place, "it has more cells than the header. Put a 1,5 in quotes.")
            row += [""] * (width - len(row))
        is_comment = row[0][:1] == "#" and not any(row[1:])
        is_aside = is_comment or (has_margin and not any(row[index] for index in named))
        if not is_aside or (headings and videos_in(file, row)):
            yield place, row


def entries_of(file: LabelFile, table: Table, *, with_score: bool = False) -> Iterator[TableEntry]:
    rest = _even_rows(file, table)
    if not (head := list(islice(rest, TELLING_CELLS // len(table.header) + 20))):
        return
    layout = find_layout(file, table, head, with_score=with_score)
    roles, keys = layout.roles.items(), list(map(column_key, table.header))
    split = "" if "split" in layout.roles else split_of_sheet(file, table)
    is_kinetics = "path" in layout.roles and keys[layout.roles["path"]] == "youtubeid"
    rows: Iterator[tuple[tuple[str, list[str]], Path, Times, float | None]]
    times, moments = layout.times, layout.moments
    if timing := times or (moments and moments.best):
        # In a timed row, the cells past the last column that has a role are dropped to save memory.
        width = max(set(range(len(keys))).difference(layout.spare)) + 1
        width, last = max(width, (timing.rate or 0) + 1), max(timing.indices.values())
        every = [(place, row[:width] if row[last] else row) for place, row in chain(head, rest)]
        named = [index for index in (*layout.labels, layout.roles.get("path")) if index is not None]
        if any(name_key(every[-1][1][index]) in TOTALS for index in named):
            log.warning("%s, %s: passed over, as it is a total", file.path, every.pop()[0])
        if not every:
            return
        timed, paths = _videos(file, table, layout, every, is_kinetics=is_kinetics)
        spans: list[Times] = [(None, None)] * len(timed)
        instants: list[float | None] = [None] * len(timed)
        if times:
            spans = read_spans(file, table, times, timed, paths)
        if moments:
            instants = read_moments(file, table, moments, timed, paths)
        has_times = [
            end is not None or time_s is not None
            for (_, end), time_s in zip(spans, instants, strict=True)
        ]
        if not all(has_times) and not is_kinetics:
            _check_untimed(file, table, layout, timed, paths, has_times)
        rows = zip(timed, paths, spans, instants, strict=True)
    else:
        rows = ((row, _media(file, layout, *row), (None, None), None) for row in chain(head, rest))
    tag_columns = layout.tags.items()
    for (place, row), path, span, time_s in rows:
        tags = file.tags((name, row[i]) for name, i in tag_columns) if tag_columns else NO_TAGS
        cells = {role: row[index] for role, index in roles}
        labels = []
        for index in layout.labels:
            labels += row[index].split(SEVERAL)
        if split:
            cells["split"] = split
        if is_kinetics:
            cells["group"] = cells["path"]
            path, span = _kinetics(file, place, cells["path"], labels[0], span)
        yield TableEntry(place, path, labels, span, cells, time_s, tags, layout)


def _media(file: LabelFile, layout: Layout, place: str, row: list[str]) -> Path:
    if not (name := row[layout.roles["path"]]):
        raise file.error(place, "it names no file")
    if "folder" in layout.roles and (folder := row[layout.roles["folder"]]):
        return file.media.find(place, f"{folder}/{name}", name)
    return file.media.find(place, name)


def _videos(
    file: LabelFile, table: Table, layout: Layout, rows: Rows, *, is_kinetics: bool
) -> tuple[Rows, list[Path]]:
    """Return the rows, less any headings, and the video of each."""
    if "path" not in layout.roles:
        return rows_by_video(file, table, rows)
    if is_kinetics:  # its files are found once the times are known
        return rows, [Path()] * len(rows)
    paths = [_media(file, layout, place, row) for place, row in rows]
    media = file.options.media
    if media and media.is_file() and paths[0] in file.media.absent and len(set(paths)) == 1:
        return rows, [media] * len(rows)  # the table's one video has been renamed since
    if "folder" in layout.roles:
        return rows, paths
    names = [row[layout.roles["path"]] for _, row in rows]
    missing = file.media.missing_beside_namesakes(dict(zip(names, paths, strict=True)))
    return rows, list(map(missing.get, names, paths)) if missing else paths


def _check_untimed(
    file: LabelFile, table: Table, layout: Layout, rows: Rows, paths: list[Path], timed: list[bool]
) -> None:
    """Check the rows with empty times, since each would label the whole of its video."""
    with_spans = {path for path, has_time in zip(paths, timed, strict=True) if has_time}
    untimed = [
        (place, row, path)
        for (place, row), path, has_time in zip(rows, paths, timed, strict=True)
        if not has_time
        and not IMAGE_NAME.search(path.name)
        and any(file.options.picks(n) for i in layout.labels for n in row[i].split(SEVERAL) if n)
    ]
    some = [(place, row) for place, row, _ in untimed[: TELLING_CELLS // len(table.header)]]
    refuse_times(file, table.header, some, layout.spare, layout.roles.get("path"))
    for place, _, path in untimed:
        if path in with_spans:
            raise file.error(
                place,
                f"it has no times, though other rows of {path.name} do. Fill them in, or delete "
                "the row. If it names another video, add a column named video instead.",
            )
    if untimed and with_spans:
        count, place = counted(len(untimed), "row"), untimed[0][0]
        log.warning(
            "%s: a whole video is labelled by %s with no times, such as %s", file.path, count, place
        )


def _kinetics(
    file: LabelFile, place: str, video: str, label: str, span: Times
) -> tuple[Path, Times]:
    """Find a Kinetics clip that is already cut, or else the whole video and its span."""
    clip = f"{video}_{int(span[0] or 0):06}_{int(span[1] or 0):06}"
    path = file.media.find(place, f"{label}/{clip}.mp4", f"{label}/{clip}", clip, video)
    return path, span if path.stem == video else (None, None)


def read_labelled_table(file: LabelFile, table: Table | None = None) -> Iterator[Sample]:
    """Read the file's tables, or the `table` that another reader has made of it."""
    for each in [table] if table else tables_of(file):
        samples = _samples(file, each)
        yield from without_markers(file, samples) if each.has_markers else samples


def _samples(file: LabelFile, table: Table) -> Iterator[Sample]:
    for place, path, labels, span, cells, time_s, tags, _ in entries_of(file, table):
        group = name_key(group) if (group := cells.get("group")) else original_of(path)
        split = cells.get("split", "")
        yield from file.samples(place, path, labels, split, group, span, time_s, tags)
