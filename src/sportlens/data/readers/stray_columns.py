"""Refuses unused columns that would change a table's meaning: videos, times and splits."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise

from sportlens.core.urls import scheme_of
from sportlens.data.readers.columns import column_key, hints_at_time, time_name
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.readers.spans import Rows
from sportlens.data.readers.times import parse_seconds
from sportlens.data.samples import name_key
from sportlens.media.files import IMAGE_NAME

MOSTLY = 0.75  # of the rows must rise from one column to the next, which allows for typing errors

_NUMBERS = re.compile(r"[\d\s.,:;\x1f\[\]()\u2013-]+(s|ms|sec)?")
_TIMECODE = re.compile(r"\d+:\d\d:\d\d[:;]\d\d")
_CLOCK_OR_RANGE = re.compile(
    r"\d+:\d\d.*|\d+[.,]\d+\s*(-|\u2013|to)\s*[\d.,]+|[\d.]+\x1f[\d.]+|[\[(]+[\d.]+, ?[\d.]+[\])].*"
)
_NESTED_TIME = re.compile(r"""['"](start|begin|onset|from|segment)\w{0,9}['"]: ?[\['"]?\d""", re.I)
_CALENDAR = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}).*|1\d{9}(\.?\d+)?")
_NOT_TIMES = re.compile(
    r"^$|^(no|nr|n|row|fps|[xywh]\d?)$|id$|index|unnamed|annotator|rater|coder|width|height|size"
    r"|confidence|lead|date|created|updated|duration|length|frames$|count|label|class|resolution"
    r"|score|rating|player|jersey|speed|weight|quality|note|comment|framerate"
    r"|^(set|game|point|rally|round|half|period|fold|age|year|season|camera|court)(no|number)?$"
)
_VIDEO_NAMES = re.compile(
    r"video|movie|footage|recording|^(game|source)(id|name)$"
    r"|^(match|fixture|bout|race|tape|file|media|url|uri|link)(id|no|nr|number|name)?$"
)


def is_not_a_time(key: str, cells: list[str]) -> bool:
    """Tell whether a column that is named like a time holds players, places or dates instead."""
    if key == "position":
        return not any(map(_NUMBERS.fullmatch, cells))
    if key in ("from", "to", "in", "out"):
        return not any(re.match(r"\W*\d", cell) for cell in cells)
    return bool((name := time_name(key)) and name.role == "moment" and _are_dates(cells))


def _are_dates(cells: list[str]) -> bool:
    return bool(cells) and all(map(_CALENDAR.fullmatch, cells))


def refuse_split_marks(file: LabelFile, names: Sequence[str]) -> None:
    """Refuse a column such as `is_test`, since the rows that it holds out would be trained on."""
    for name in names:
        if re.fullmatch(r"(is)?(train|test|holdout)(set)?", column_key(name)):
            raise file.error(
                "",
                f"the column {name!r} may give the split. If it does, add a column named split, "
                "with train, val or test. If it does not, delete it.",
            )


def refuse_names_of_videos(
    file: LabelFile, header: list[str], cells: list[list[str]], unused: list[int]
) -> None:
    """Refuse an unused column that seems to name videos, since all rows would go to one video."""
    for index in unused:
        names, key = list(dict.fromkeys(cells[index])), column_key(header[index])
        if any(map(IMAGE_NAME.search, names)):  # these are thumbnails
            continue
        is_link = all(scheme_of(name) and "//" in name for name in names)
        says_video = (_VIDEO_NAMES.search(key) and not hints_at_time(key)) or is_link
        says_video = says_video or (key == "clip" and len(names) < len(cells[index]))
        is_own = file.options.media or name_key(names[0]) == name_key(file.path.stem)
        are_files = (names[1:] or not is_own) and all(map(file.media.is_video, names[:20]))
        if (names[1:] and says_video) or are_files:
            raise file.error(
                "",
                f"the column {header[index]!r} may say which video each row is about. "
                "If it does, name it video. If it does not, delete it.",
            )


def refuse_times(
    file: LabelFile, header: list[str], rows: Rows, unused: list[int], path: int | None
) -> None:
    """Refuse unused columns that seem to hold times, since each row would label a whole video."""
    keys = {index: column_key(header[index]) for index in unused}
    cells = {i: filled for i in unused if (filled := [row[i] for _, row in rows if row[i]])}
    repeats = path is not None and len({row[path] for _, row in rows}) < len(rows)
    # With one row to a clip, a date or a player's position is a fact about the whole clip.
    numbered = [
        index
        for index, column in cells.items()
        if any(map(_NUMBERS.fullmatch, column))
        and (repeats or not (_are_dates(column) or are_positions(keys[index], column)))
    ]
    named = [i for i in numbered if hints_at_time(keys[i])]
    named = [i for i in named if not re.search("lead|date|created|updated", keys[i])]
    named += [index for index, column in cells.items() if any(map(_NESTED_TIME.search, column))]
    others = [index for index in numbered if not _NOT_TIMES.search(keys[index])]
    suspects = named or [
        index
        for index in others
        if all(map(_NUMBERS.fullmatch, cells[index]))
        and (
            (repeats and len(set(cells[index])) > 1)
            or all(map(_CLOCK_OR_RANGE.fullmatch, cells[index]))
        )
    ]
    rising = ([first, second] for first, second in pairwise(others) if _rise(rows, first, second))
    if not (suspects := suspects or next(rising, [])):
        return
    names = " and ".join(repr(header[index]) for index in suspects[:4])
    if _TIMECODE.fullmatch(first := cells[suspects[0]][0]):
        problem = f"{header[suspects[0]]!r} holds timecodes, such as {first}, which are not read"
        raise file.error("", f"{problem}. Export the times as seconds, or as frame numbers.")
    problem = (
        f"{names} may hold times. A moment needs a column named time or frame, counted from the "
        "start of the video. A span needs a column named start, and one named end or duration, "
        "with the same names in every row."
    )
    advice = "Only if each row is about its whole file, delete such a column or name it note."
    raise file.error("", f"{problem} {advice}")


def are_positions(key: str, cells: list[str]) -> bool:
    """Tell whether a column holds players' positions, and not positions in a video."""
    return key in ("position", "pos") and all(len(cell) < 3 for cell in cells)


def _rise(rows: Rows, first: int, second: int) -> bool:
    """Tell whether two columns look like the starts and the ends of spans."""
    filled = islice((row for _, row in rows if row[first] and row[second]), 200)
    pairs = ((parse_seconds(row[first]), parse_seconds(row[second])) for row in filled)
    rises = [start < end for start, end in pairs if start is not None and end is not None]
    return sum(rises) >= max(MOSTLY * len(rises), 1)
