"""Works out which column of a table holds what, and reports the columns that it does not use."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from sportlens.core.messages import listed, log
from sportlens.data.readers.cells import Table
from sportlens.data.readers.columns import (
    LABEL_NAMES,
    OTHER_LABEL_NAMES,
    OTHER_PATH_NAMES,
    OTHER_ROLES,
    PATH_NAMES,
    column_key,
    hints_at_time,
    time_name,
)
from sportlens.data.readers.label_file import MOMENTS, LabelFile
from sportlens.data.readers.spans import Rows, TimeColumns
from sportlens.data.readers.times import parse_seconds
from sportlens.media.files import IMAGE_NAME, MEDIA_NAME

_MEDIA_WORD = re.compile(r"video|media|movie|footage|recording|file|source")
_CLOCK_OR_RANGE = re.compile(r"\d+:\d\d.*|\d+[.,]\d+\s*(-|\u2013|to)\s*[\d.,]+")
_NUMBERS = re.compile(r"[\d\s.,:;\x1f\[\]()\u2013-]+(s|ms|sec)?")
_NOT_TIMES = re.compile(
    r"^$|^(no|nr|n|row|fps|[xywh]\d?)$|id$|index|unnamed|annotator|rater|coder|width|height|size"
    r"|confidence|lead|date|created|updated|duration|length|frames$|count|label|class"
)


@dataclass(frozen=True)
class Layout:
    labels: list[int]
    times: TimeColumns | None
    roles: dict[str, int]
    """This has the index of the path, folder, group, split and score, where they exist."""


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


def find_layout(file: LabelFile, table: Table, rows: Rows) -> Layout:
    """Give each column its role, by its name and by its cells in `rows`."""
    header, keys = table.header, list(map(column_key, table.header))
    cells = [[row[index] for _, row in rows if row[index]] for index in range(len(header))]
    times = TimeColumns.of(
        ["" if _is_on_court(*column) else column[0] for column in zip(keys, cells, strict=True)]
    )
    roles = {
        role: keys.index(name)
        for role, names in OTHER_ROLES.items()
        if (name := next(filter(keys.__contains__, names), None))
    }
    taken = {*roles.values(), *(times.indices.values() if times else ()), *table.labels}
    free = [index for index in range(len(header)) if index not in taken]
    is_timed = bool(times and any(cells[index] for index in times.indices.values()))
    if (path := _path_column(file, table, cells, free, is_timed=is_timed)) is not None:
        roles["path"] = path
        free.remove(path)
    labels = list(table.labels) or _label_columns(file, header, free)
    used = [*roles.values(), *labels, *(times.indices.values() if times else ())]
    if twice := [index for index in used if keys[index] and keys.count(keys[index]) > 1]:
        raise file.error("", f"two columns are named {header[twice[0]]!r}")
    unused = [index for index in free if index not in labels and cells[index]]
    if times and path is None:
        _refuse_names_of_videos(file, header, cells, unused)
    elif not times and (path is None or not all(map(IMAGE_NAME.search, cells[path]))):
        repeats = path is not None and len(set(cells[path])) < len(cells[path])
        _refuse_times(file, header, cells, unused, repeats=repeats)
    if path is None and not times:
        raise file.error("", f"none of its columns ({listed(header)}) is named path or video")
    if unused:
        names = listed([header[index] or f"column {index + 1}" for index in unused], 30)
        # A column that looks like media or a length, and lost to another, is worth a warning.
        is_telling = any(
            _MEDIA_WORD.search(keys[i])
            or MEDIA_NAME.search(cells[i][0])
            or (not times and time_name(keys[i]))
            for i in unused
        )
        level = logging.WARNING if is_telling else logging.INFO
        log.log(level, "%s: these columns are not used: %s", file.path, names)
    return Layout(labels, times, roles)


def _is_on_court(key: str, cells: list[str]) -> bool:
    """Tell whether a column named `position` says where a player stands, and not when."""
    return key == "position" and not any(map(_NUMBERS.fullmatch, cells))


def _label_columns(file: LabelFile, header: list[str], free: list[int]) -> list[int]:
    names = [header[index] for index in free if header[index]]
    known = [name for name in names if column_key(name) in (*LABEL_NAMES, *OTHER_LABEL_NAMES)]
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
    if is_timed:  # spans are not about a column of thumbnails
        stills = [i for i in with_files if all(map(IMAGE_NAME.search, cells[i]))]
        named, with_files = ([i for i in each if i not in stills] for each in (named, with_files))

    def finds_files(index: int) -> bool:
        return any(map(file.is_media, list(dict.fromkeys(cells[index]))[:20]))

    if named and (named[0] in with_files or len({*named, *with_files}) == 1):
        # `Clip name` or `clip_id` may only number the rows of a sheet about one video.
        is_detail = keys[named[0]] in ("clipid", "clipname") and is_timed and not with_files
        return None if is_detail and not finds_files(named[0]) else named[0]
    if found := [index for index in named if index in with_files or finds_files(index)]:
        return found[0]
    if len(with_files) > 1:
        names = " or ".join(repr(table.header[index]) for index in with_files)
        raise file.error("", f"the media may be in {names}. Name that column path.")
    hinted = (i for i in free if _may_name_media(keys[i]))
    hinted = (i for i in hinted if not (is_timed and keys[i] in ("name", "id")))
    return next(iter([*with_files, *named]), next(filter(finds_files, hinted), None))


def _refuse_names_of_videos(
    file: LabelFile, header: list[str], cells: list[list[str]], unused: list[int]
) -> None:
    """Refuse an unused column that seems to name videos, since all rows would go to one video."""
    for index in unused:
        names, key = list(dict.fromkeys(cells[index]))[:20], column_key(header[index])
        says_video = re.search("video|movie|footage|recording", key) and not hints_at_time(key)
        if names[1:] and (says_video or all(map(file.is_media, names))):
            raise file.error(
                "",
                f"the column {header[index]!r} may say which video each row is about. "
                "If it does, name it video. If it does not, delete it.",
            )


def _refuse_times(
    file: LabelFile, header: list[str], cells: list[list[str]], unused: list[int], *, repeats: bool
) -> None:
    """Refuse unused columns that seem to hold times, since each row would label a whole video."""
    keys = {index: column_key(header[index]) for index in unused}
    named = [i for i in unused if hints_at_time(keys[i]) and any(map(_NUMBERS.fullmatch, cells[i]))]
    named = [i for i in named if not re.search("lead|date|created|updated", keys[i])]
    others = [i for i in unused if not _NOT_TIMES.search(keys[i])]
    numeric = [i for i in others if all(map(_NUMBERS.fullmatch, cells[i]))]
    suspects = named or [
        index
        for index in numeric
        if (repeats and len(set(cells[index])) > 1)
        or all(map(_CLOCK_OR_RANGE.fullmatch, cells[index]))
    ]
    rising = ([a, b] for a, b in pairwise(numeric) if b == a + 1 and _are_spans(cells[a], cells[b]))
    if not (suspects := suspects or next(rising, [])):
        return
    names = " and ".join(repr(header[index]) for index in suspects[:4])
    if all((name := time_name(keys[i])) and name.role == "moment" for i in suspects):
        raise file.error(
            "", f"each row has one moment, in {names}. {MOMENTS} Add a column named duration_s."
        )
    raise file.error(
        "",
        f"{names} may hold times. A span needs a column named start, and one named end or "
        "duration. Only if each row is about its whole file, delete what is not needed.",
    )


def _are_spans(firsts: list[str], seconds: list[str]) -> bool:
    """Tell whether two columns look like the starts and ends of spans, in decimals."""
    pairs = [(parse_seconds(a), parse_seconds(b)) for a, b in zip(firsts, seconds, strict=False)]
    has_decimals = not all(map(str.isdecimal, firsts)) and not all(map(str.isdecimal, seconds))
    return has_decimals and all(a is not None and b is not None and a < b for a, b in pairs)
