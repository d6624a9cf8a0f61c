"""Says what is wrong in a table that can still be read and changed."""

from collections.abc import Mapping
from pathlib import Path

from sportlens.core.messages import counted
from sportlens.core.text_files import is_unicode
from sportlens.data.moments import repeated_moments
from sportlens.data.samples import Sample
from sportlens.tagging.proposals import by_video
from sportlens.tagging.table import TagTable
from sportlens.tagging.tags import LABEL

MOST_WARNINGS = 20


def table_warnings(table: TagTable, lengths: Mapping[str, float], encoding: str) -> list[str]:
    videos = by_video(table.tags.values())
    found = [
        f"{video} is missing, so its {counted(len(videos[video]), 'tag')} cannot be shown. "
        "If it was renamed, change its name in the table."
        for video in table.absent
    ]
    found += [
        f"Row {table.line_of[id] + 1} has {row.about}, which is outside that video."
        for id, row in table.rows.items()
        if row.start > lengths.get(row.video, row.start)
    ]
    for tags in videos.values() if table.reading.has_moments else ():
        path = Path()
        samples = [
            Sample(path, t.values.get(LABEL, ""), time_s=t.start, tags=t.values) for t in tags
        ]
        found += [
            f"There is another tag at or beside {table.rows[tags[same[0]].id].about}. Delete one, "
            "or give them different players."
            for same in repeated_moments(samples)
        ]
    if not (encoding == "ascii" or is_unicode(encoding)):
        found.append(
            f"The table is read as {encoding}, which lacks many letters. To type those, or if its "
            "own look wrong, save it as UTF-8."
        )
    return found[:MOST_WARNINGS]
