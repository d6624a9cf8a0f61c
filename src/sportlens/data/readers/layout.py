"""Works out which column of a table holds what, and reports the columns that it does not use."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sportlens.core.messages import listed, log
from sportlens.data.readers.cells import Table
from sportlens.data.readers.columns import (
    LABEL_NAMES,
    MAYBE_SPLIT_NAMES,
    OTHER_LABEL_NAMES,
    OTHER_PATH_NAMES,
    OTHER_ROLES,
    PATH_NAMES,
    column_key,
    time_name,
)
from sportlens.data.readers.folders import SPLIT_NAMES
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.readers.moment_columns import MomentColumns, find_moments
from sportlens.data.readers.spans import Rows, TimeColumns
from sportlens.data.readers.stray_columns import (
    is_not_a_time,
    refuse_names_of_videos,
    refuse_split_marks,
    refuse_times,
)
from sportlens.data.samples import name_key
from sportlens.media.files import IMAGE_NAME, MEDIA_NAME

_MEDIA_WORD = re.compile(r"video|media|movie|footage|recording|file|source")


@dataclass(frozen=True)
class Layout:
    labels: list[int]
    times: TimeColumns | None
    moments: MomentColumns | None
    tags: dict[str, int]
    roles: dict[str, int]
    """This has the index of the path, folder, group, split and score, where they exist."""
    spare: list[int]
    """The columns that have no role."""


def is_header(cells: Sequence[str], chosen_labels: Sequence[str] = ()) -> bool:
    """Tell whether a row names a column of labels, and one of media or two of times."""
    keys = set(map(column_key, cells))
    has_label = not keys.isdisjoint((*LABEL_NAMES, *map(column_key, chosen_labels)))
    return has_label and (not keys.isdisjoint(PATH_NAMES) or TimeColumns.of(cells) is not None)


def may_be_header(cells: Sequence[str]) -> bool:
    """Tell whether a row names two kinds of column, even by names that have other meanings too."""
    keys = set(map(column_key, cells))
    has_path = not keys.isdisjoint(PATH_NAMES)
    has_label = not keys.isdisjoint((*LABEL_NAMES, *OTHER_LABEL_NAMES))
    has_time = any(name and name.role != "duration" for name in map(time_name, keys))
    may_have_path = not keys.isdisjoint(LABEL_NAMES) and any(map(_may_name_media, keys))
    return has_path + has_label + has_time > 1 or may_have_path or TimeColumns.of(cells) is not None


def _may_name_media(key: str) -> bool:
    return key in OTHER_PATH_NAMES or bool(_MEDIA_WORD.search(key))


def find_layout(file: LabelFile, table: Table, rows: Rows, *, with_score: bool) -> Layout:
    """Give each column its role, by its name and by its cells in `rows`."""
    header, keys = table.header, list(map(column_key, table.header))
    cells = [[row[index] for _, row in rows if row[index]] for index in range(len(header))]
    times = TimeColumns.of(
        ["" if is_not_a_time(*column) else column[0] for column in zip(keys, cells, strict=True)]
    )
    roles = {
        role: keys.index(name)
        for role, names in OTHER_ROLES.items()
        if (name := next(filter(keys.__contains__, names), None))
        and (with_score or role != "score")
    }
    rate, unit = roles.pop("rate", None), roles.pop("unit", None)

    def with_unit_and_rate(columns: TimeColumns) -> TimeColumns:
        if unit is not None and (stated := columns.in_stated_unit(file, header[unit], cells[unit])):
            columns, roles["unit"] = stated, unit
        if rate is not None and cells[rate]:
            columns = replace(columns, rate=rate)
            if any((each or file.options.time_unit) == "frames" for each in columns.units.values()):
                roles["rate"] = rate
        return columns

    times = times and with_unit_and_rate(times)
    timing = list(times.indices.values()) if times else []
    moments = find_moments(keys, cells, rows, times)
    if moments and not any(cells[index] for index in timing):
        # Beside the name of an image, a time only says where the picture was taken from.
        media = _path_column(file, table, cells, list(range(len(header))), is_timed=False)
        if media is not None and any(map(IMAGE_NAME.search, cells[media])):
            moments = None
    if moments:
        moments = replace(moments, best=with_unit_and_rate(moments.best))
        timing += moments.indices
    taken = {*roles.values(), *timing, *table.labels}
    free = [index for index in range(len(header)) if index not in taken]
    is_timed = any(cells[index] for index in timing)
    if (path := _path_column(file, table, cells, free, is_timed=is_timed)) is not None:
        roles["path"] = path
        free.remove(path)
    tags = file.tag_fields(header) if timing or file.options.tags else {}
    labels = list(table.labels) or _label_columns(file, header, free, list(tags.values()))
    used = [*roles.values(), *labels, *timing, *tags.values()]
    if twice := [index for index in used if keys[index] and keys.count(keys[index]) > 1]:
        raise file.error("", f"two columns are named {header[twice[0]]!r}")
    spare = [index for index in free if index not in used]
    splits = (index for index in spare if _gives_split(keys[index], cells[index]))
    if "split" not in roles and (split := next(splits, None)) is not None:
        roles["split"] = split
        spare.remove(split)
    unused = [index for index in spare if cells[index]]
    if "split" not in roles:
        refuse_split_marks(file, [header[index] for index in unused])
    if timing and path is None:
        refuse_names_of_videos(file, header, cells, unused)
    elif not timing and (path is None or not all(map(IMAGE_NAME.search, cells[path]))):
        refuse_times(file, header, rows, unused, path)
    if path is None and not timing:
        raise file.error("", f"none of its columns ({listed(header)}) is named path or video")
    if unused:
        names = listed([header[index] or f"column {index + 1}" for index in unused], 30)
        # A column that looks like media or a length, and lost to another, is worth a warning.
        is_telling = any(
            _MEDIA_WORD.search(keys[i])
            or MEDIA_NAME.search(cells[i][0])
            or (not timing and time_name(keys[i]))
            for i in unused
        )
        level = logging.WARNING if is_telling else logging.INFO
        advice = ". --tag learns such a column beside the label." if moments else ""
        log.log(level, "%s: these columns are not used: %s%s", file.path, names, advice)
    return Layout(labels, times, moments, tags, roles, spare)


def _gives_split(key: str, cells: list[str]) -> bool:
    """Tell whether a column under another name than `split` holds train, val and test."""
    words = set(map(name_key, set(cells)))
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    # On its own, a word such as "training" may only tell practice from a match.
    return bool(splits) and (key in MAYBE_SPLIT_NAMES or len(splits) > 1 or words <= splits)


def _label_columns(
    file: LabelFile, header: list[str], free: list[int], tags: list[int]
) -> list[int]:
    names = [header[index] for index in free if header[index]]
    known = [name for name in names if column_key(name) in (*LABEL_NAMES, *OTHER_LABEL_NAMES)]
    # A tag's column serves as the label too only where no other column could be meant.
    if untagged := [name for name in names if header.index(name) not in tags]:
        known = [name for name in known if name in untagged]
    if not known and not file.options.label_columns:
        raise file.error(
            "", f"no column is named label. Name the one of {listed(header)} with --label-column."
        )
    chosen = file.label_fields(header if file.options.label_columns else known)
    return [header.index(name) for name in chosen]


def _path_column(
    file: LabelFile, table: Table, cells: list[list[str]], free: list[int], *, is_timed: bool
) -> int | None:
    keys = {index: column_key(table.header[index]) for index in free}
    named = sorted(
        (i for i in free if keys[i] in PATH_NAMES), key=lambda i: PATH_NAMES.index(keys[i])
    )
    with_files = [
        index
        for index in free
        if keys[index] not in LABEL_NAMES
        and 2 * sum(bool(MEDIA_NAME.search(cell)) for cell in cells[index]) > len(cells[index])
    ]
    # Spans are not about a column of thumbnails.
    stills = [i for i in with_files if is_timed and all(map(IMAGE_NAME.search, cells[i]))]
    named, with_files = ([i for i in each if i not in stills] for each in (named, with_files))

    def finds_files(index: int) -> bool:
        return any(map(file.media.is_media, list(dict.fromkeys(cells[index]))[:20]))

    if named and (named[0] in with_files or len({*named, *with_files}) == 1):
        # `Clip name` or `clip_id` may only number the rows of a sheet about one video.
        is_number = keys[named[0]] == "clip" and all(map(str.isdecimal, cells[named[0]]))
        is_detail = is_number or keys[named[0]] in ("clipid", "clipname")
        is_detail = is_detail and is_timed and not with_files
        return None if is_detail and not finds_files(named[0]) else named[0]
    if found := [index for index in named if index in with_files or finds_files(index)]:
        return found[0]
    if len(with_files) > 1:
        names = " or ".join(repr(table.header[index]) for index in with_files)
        raise file.error("", f"the media may be in {names}. Name that column path.")
    hinted = (i for i in free if _may_name_media(keys[i]) and i not in stills)
    hinted = (i for i in hinted if not (is_timed and keys[i] in ("name", "id")))
    return next(iter([*with_files, *named]), next(filter(finds_files, hinted), None))
