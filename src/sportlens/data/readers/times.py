"""Parses times as people and spreadsheets write them."""

import re
from collections.abc import Iterable

_NUMBER = r"\d{1,12}(?:[.,]\d*)?|[.,]\d+"
_CLOCK = re.compile(rf"(?:(\d{{1,4}}):)?(\d{{1,6}}):({_NUMBER})")
_SECONDS = re.compile(
    rf"(-?(?:{_NUMBER})|\d[.,]?\d*e[+-]?\d\d?)\s*(s|secs?|seconds?)?", re.IGNORECASE
)
_GROUPED = re.compile(
    r"[1-9]\d{0,2}([,. '\u2019\xa0\u202f])\d{3}(?:\1\d{3}){0,3}(?:(?!\1)[.,]\d+)?"
)
MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def parse_seconds(text: str) -> float | None:
    """Read `83.5`, `83,5`, `1,083.5`, `1:23.5` or `00:01:23,500`."""
    if plain := _SECONDS.fullmatch(text):
        return float(plain[1].replace(",", "."))
    if (clock := _CLOCK.fullmatch(text)) and (seconds := float(clock[3].replace(",", "."))) < 60:
        return round(3600 * int(clock[1] or 0) + 60 * int(clock[2]) + seconds, 9)
    return parse_grouped(text)


def parse_grouped(text: str) -> float | None:
    """Read a number whose digits are grouped in thousands, such as `12,250` or `12 250,5`."""
    found = _GROUPED.fullmatch(text)
    return float(text.replace(found[1], "").replace(",", ".")) if found else None


def fits_thousands(texts: Iterable[str]) -> bool:
    """Tell whether all of these could be numbers whose digits are grouped in thousands."""
    return all(_GROUPED.fullmatch(text) or (text.isdecimal() and len(text) < 4) for text in texts)
