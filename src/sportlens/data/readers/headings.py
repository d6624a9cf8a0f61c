"""Reads the video and the split from a sheet's name, a title or the heading of a block of rows."""

import re
from pathlib import Path

from sportlens.data.readers.cells import Table
from sportlens.data.readers.columns import column_key
from sportlens.data.readers.folders import SPLIT_NAMES
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.readers.spans import Rows
from sportlens.media.files import is_video_name

_CAPTION = re.compile(r"(video|file|media|movie|source|recording|match|clip)[\w ]{0,9}[:=]+", re.I)
_MOST_WORDS = 40  # of a title that are searched for a file's name


def split_of_sheet(file: LabelFile, table: Table) -> str:
    """Return the split that a sheet is named after, or an empty string."""
    words = {s: re.sub(r"(set|data|split|labels)?\d*$", "", column_key(s)) for s in table.sheets}
    named = {SPLIT_NAMES[word] for word in words.values() if word in SPLIT_NAMES}
    # A sheet named Training may only be about practice.
    if named <= {"train"} and not (words.keys() - {table.sheet} and "train" in words.values()):
        return ""
    if words[table.sheet] not in SPLIT_NAMES:
        problem = "other sheets are named after splits, and this one is not train, val or test"
        raise file.error(f"sheet {table.sheet}", f"{problem}. Rename it, or add a split column.")
    return words[table.sheet]


def rows_by_video(file: LabelFile, table: Table, rows: Rows) -> tuple[Rows, list[Path]]:
    """Return the rows that are not headings and their videos, where no column names a video."""
    titled = list(dict.fromkeys(name for row in table.title for name in videos_in(file, row)))
    if titled[1:]:
        problem = f"its title names both {titled[0]} and {titled[1]}"
        raise file.error("", f"{problem}. Add a column named video.")
    name, kept, names = next(iter(titled), ""), [], []
    for place, row in rows:
        if len(row) - row.count("") <= 2 and _is_heading(row) and (found := videos_in(file, row)):
            name = found[0]
        else:
            kept.append((place, row))
            names.append(name)
    media = file.options.media
    if media and media.is_file() and len(set(names)) == 1 and not table.sheets[1:]:
        return kept, [file.media.own_video("")] * len(kept)
    paths = {n: file.media.find("", n) if n else _video_of_sheet(file, table) for n in set(names)}
    return kept, [paths[name] for name in names]


def _is_heading(row: list[str]) -> bool:
    first, *others = filter(None, row)
    return not others or bool(_CAPTION.fullmatch(f"{first}:"))


def videos_in(file: LabelFile, row: list[str]) -> list[str]:
    """Return the videos in a row such as `Video: final`, or `Tags of final.mp4 (first set)`."""
    text = ":".join(filter(None, row)).lstrip("# ")
    whole = text[caption.end() :].strip() if (caption := _CAPTION.match(text)) else text
    if file.media.is_video(whole):
        return [whole]
    names = []
    for cell in row:
        words = _CAPTION.sub("", cell.lstrip("# "), count=1).split()[:_MOST_WORDS]
        for last, word in enumerate(word.rstrip("\"'),;:.") for word in words):
            if is_video_name(word):
                # The name may have spaces, so it is the longest run of words that is a file.
                runs = [" ".join([*words[first:last], word]) for first in range(last + 1)]
                runs = [each for run in runs for each in (run, run.lstrip("\"'("))]
                names.append(next(filter(file.media.is_video, runs), runs[-1]))
    return names


def _video_of_sheet(file: LabelFile, table: Table) -> Path:
    named = [sheet for sheet in table.sheets if sheet and videos_in(file, [sheet])]
    if not named:
        return file.media.own_video("")
    place = f"sheet {table.sheet}"
    if table.sheet not in named:
        problem = f"no video has its name, though one has that of sheet {named[0]}"
        raise file.error(place, f"{problem}. Rename it, or add a column named video.")
    video = file.media.find(place, videos_in(file, [table.sheet])[0])
    # A copy of a workbook keeps the name of its sheet, so that name does not outrank the file's.
    if (
        not table.sheets[1:]
        and file.media.is_video(file.path.stem)
        and video != file.media.own_video(place)
    ):
        problem = "the sheet and the file are named after different videos"
        raise file.error(place, f"{problem}. Name the right one with --media.")
    return video
