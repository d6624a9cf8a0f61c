"""Tells from a column's name what its cells hold."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple
from unicodedata import normalize

Unit = Literal["seconds", "milliseconds", "minutes", "frames"]

# Of several columns that fit a role, the one that is listed first takes it.
PATH_NAMES = [
    *"path filepath filename file imagepath videopath image video clip youtubeid".split(),
    *(
        thing + detail
        for thing in "video media image img photo picture movie footage clip file".split()
        for detail in ("filepath", "filename", "path", "file", "name", "", "url", "id")
    ),
    *"sourcefile sourcevideo videosource".split(),
]
LABEL_NAMES = "label labels class classname category sport stroke action code tag".split()
# These hold the label only in a table that has none of the names above.
OTHER_LABEL_NAMES = (
    "name event eventname eventtype type behavior behaviour annotation activity title shot "
    "shottype stroketype actiontype actionname labelname move technique"
).split()
# These name the media only if their cells do.
OTHER_PATH_NAMES = "source src recording url uri link name id match game".split()
# These give the split only if their cells do, since tennis has sets too.
MAYBE_SPLIT_NAMES = ["set", "fold"]
PLAYER_NAMES = (
    "player playername playerid athlete athletename athleteid hitter hitby performer subject "
    "spieler joueur jugador giocatore jogador"
).split()
OTHER_ROLES = {
    "folder": ["folder", "directory", "dir"],
    "group": ["group", "groupid"],
    "split": ["split", "subset", "partition"],
    "score": ["score"],
    "rate": ["fps", "framerate", "framespersecond", "videofps"],
    "unit": ["timeunit", "timeunits", "unit", "units"],
}

_UNITS: dict[Unit, str] = {
    "milliseconds": "ms|msecs?|millis|milliseconds?",
    "seconds": "s|secs?|seconds?|ssmsec|(?:hh?)?mmss(?:ms)?",
    "minutes": "mins?|minutes?",
    "frames": "frames?(?:num|number|no|nr|index|idx|id)?",
}
_ANY_UNIT = "|".join(_UNITS.values())
_TIME_WORDS = {
    "start": "start|begin|onset|from|inpoint|markin|t0|beginn|anfang|début|debut|inicio|início"
    "|inizio|początek|начало|開始|开始",
    "end": "end|stop|finish|to|outpoint|markout|ende|fin|fim|fine|koniec|конец|終了|结束",
    "duration": "duration|dur|length|dauer|durée|duración|durata|длительность",
    "moment": "time|timestamp|timecode|position|offset|zeit|temps|tiempo|czas|время|時間|时间",
}
_TIME_NAMES = {
    role: re.compile(
        r"(?:meta|metadata)?"
        rf"(?:clip|event|segment|interval|action|tag|span{'' if role == 'duration' else '|video'})?"
        rf"({_ANY_UNIT})??(?:time(?:stamp)?s?|t)??(?:{words})(?:time|timestamp|timecode|時間|时间)?(?:in)??({_ANY_UNIT})?"
    )
    for role, words in _TIME_WORDS.items()
}
_MOMENT_NAME = re.compile(
    rf"(?:t|moment|(?:hit|contact|impact|shot|stroke)time(?:stamp)?)({_ANY_UNIT})?"
    rf"|(?:hit|contact|impact|shot|stroke|event|action|video)(?!frames$)({_UNITS['frames']})"
)
_HINT_OF_TIME = re.compile(
    r"start|begin|onset|time|(?<!of)frame(?!s|rate|count|width|height)"
    r"|^(in|t|at|pos|ts|tc|when|segments?|spans?|intervals?)$"
)
_KNOWN = {*PATH_NAMES, *LABEL_NAMES, *OTHER_LABEL_NAMES, *OTHER_PATH_NAMES}.union(
    *OTHER_ROLES.values(), MAYBE_SPLIT_NAMES, PLAYER_NAMES
)


class TimeName(NamedTuple):
    role: str
    """The role is start, end, duration or moment."""
    unit: Unit | None


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Normalise a column's name, so that `Start (s)`, `start_s` and `StartS` are equal."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", name).casefold())


def time_name(key: str) -> TimeName | None:
    """Return the role and any stated unit of a column of times, or None for another column."""
    for role, pattern in _TIME_NAMES.items():
        if found := pattern.fullmatch(key):
            return TimeName(role, unit_named(found[1] or found[2] or ""))
    if found := _MOMENT_NAME.fullmatch(key):
        return TimeName("moment", unit_named(found[1] or found[2] or ""))
    # A plural, as in `frames`, counts the length of a clip.
    if (unit := unit_named(key)) and key != "frames":
        return TimeName("moment", unit)
    return None


def unit_named(word: str) -> Unit | None:
    return next((unit for unit, words in _UNITS.items() if re.fullmatch(words, word)), None)


def hints_at_time(key: str) -> bool:
    """Tell whether a name, even one that is not understood, has a word for a point in time."""
    name = time_name(key)
    return name.role != "duration" if name else bool(_HINT_OF_TIME.search(key))


def has_meaning(name: str) -> bool:
    key = column_key(name)
    return key in _KNOWN or time_name(key) is not None
