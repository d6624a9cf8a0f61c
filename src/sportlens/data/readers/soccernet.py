"""Reads SoccerNet's JSON, which gives each action a half and a position in milliseconds."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sportlens.core.messages import counted, log
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.samples import Sample, name_key

TOOL = "SoccerNet"


def fits(content: dict[str, Any]) -> bool:
    actions = content.get("annotations")
    first = actions[0] if isinstance(actions, list) and actions else None
    return "UrlLocal" in content or (isinstance(first, dict) and "gameTime" in first)


def read_soccernet(file: LabelFile, content: dict[str, Any]) -> Iterator[Sample]:
    with file.shaped_as("", TOOL):
        actions = content["annotations"]
        fields = list(dict.fromkeys(key for action in actions for key in action))
        halves = [int(action["gameTime"].partition("-")[0]) for action in actions]
    [label_field, *_] = file.label_fields(fields) if file.options.label_columns else ["label"]
    tag_fields = file.tag_fields(fields).items()
    videos = {half: _video(file, half, is_only=len(set(halves)) == 1) for half in set(halves)}
    match, unseen = name_key(str(content.get("UrlLocal") or "")) or None, 0
    for number, (action, half) in enumerate(zip(actions, halves, strict=True), 1):
        with file.shaped_as(place := f"annotation {number}", TOOL):
            if not math.isfinite(time_s := float(action["position"]) / 1000):
                raise file.error(place, "its position is not a number")
            tags = file.tags((name, str(action.get(fields[i]) or "")) for name, i in tag_fields)
            if name_key(action.get("visibility", "")) == "not shown":
                file.left_out.append(Sample(videos[half], "", time_s=time_s, tags=tags))
                unseen += 1
                continue
            labels = [action[label_field]]
            yield from file.samples(
                place, videos[half], labels, "", match, time_s=time_s, tags=tags
            )
    if unseen:
        log.info("%s: passed over %s marked as not shown", file.path, counted(unseen, "action"))


def _video(file: LabelFile, half: int, *, is_only: bool) -> Path:
    """Find a half's video. The untrimmed `1_HQ.mkv` is never taken, as its times are shifted."""
    if is_only and file.options.media and file.options.media.is_file():
        return file.media.own_video("")
    stems = [f"{half}_720p", f"{half}_224p", str(half)]
    stems += ["720p", "224p"] if is_only else []  # the ball actions have one video for a match
    return file.media.find(
        f"half {half}", *(stem + end for stem in stems for end in (".mkv", ".mp4"))
    )
