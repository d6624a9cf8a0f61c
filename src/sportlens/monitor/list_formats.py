"""Reads a list of streams: a TOML file, an M3U list of channels, or a URL on each line."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urljoin

from pydantic import ValidationError

from sportlens.core.errors import UsageError
from sportlens.core.messages import log
from sportlens.core.settings import first_problem
from sportlens.core.text_files import parse_toml
from sportlens.core.urls import scheme_of
from sportlens.media.streams import SCHEMES, is_camera
from sportlens.monitor.settings import MAX_STREAMS, Plan, Stream

# Other attributes, such as a logo's address, may hold the list's password.
KEPT_ATTRIBUTES = ("tvg-id", "tvg-name", "group-title")
HEADER_OPTIONS = {
    "http-referrer": "Referer",
    "http-user-agent": "User-Agent",
    "http-origin": "Origin",
}
_TITLE = re.compile(r'#EXTINF:((?:[^",]|"[^"]*")*),?(.*)', re.IGNORECASE)
# `echo URL >> list` joins two addresses if the list's last line has no line break.
_JOINED = re.compile(rf"([./=][\w-]*?[^\W_])(?=(?:{'|'.join(SCHEMES)})://|#EXTINF)")


def read_toml_list(text: str, path: Path, followed: Container[str] = ()) -> Plan:
    """A file among the `followed` addresses stays in the list, even if it has been deleted."""
    fields = parse_toml(text, path)
    if not fields:
        raise UsageError(f"{path}: it lists no streams")
    if isinstance(listed := fields.get("streams"), list):
        fields["streams"] = [_stream_table(each, path.parent, followed) for each in listed]
    try:
        plan = Plan.model_validate(fields)
    except ValidationError as error:
        raise UsageError(f"{path}: {first_problem(error)}") from None
    names = Counter(stream.name for stream in plan.streams if stream.name)
    if twice := [name for name, count in names.items() if count > 1]:
        raise UsageError(f"{path}: two streams have the name {twice[0]!r}")
    return plan


def is_hls(text: str) -> bool:
    return "#EXT-X-TARGETDURATION" in text or "#EXT-X-STREAM-INF" in text


def read_lines(text: str, source: Path | str, shown: str, followed: Container[str] = ()) -> Plan:
    """Read a list from a file or a URL. One from a URL can name only other URLs."""
    if is_hls(text):
        raise UsageError(f"{shown}: it is the playlist of one HLS stream. Give its URL.")
    if not text.strip():
        raise UsageError(f"{shown}: it lists no streams")
    streams: dict[tuple[str, str], Stream] = {}
    fields: dict[str, Any] = {}
    for number, line in _numbered_lines(text):
        if line.startswith("#"):
            _add_directive(fields, line)
        elif line:
            place = f"{shown}, line {number}"
            if stream := _stream(line.strip("\"'"), fields, source, place, followed):
                streams.setdefault((stream.name, stream.url), stream)
            fields = {}
        if len(streams) > MAX_STREAMS:
            raise UsageError(f"{shown}: it lists more than the limit of {MAX_STREAMS:,} streams")
    if "name" in fields:
        raise UsageError(f"{shown}: its last channel has no address")
    return Plan(streams=list(streams.values()))


def _numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        is_address = not line.startswith("#")
        for part in (_JOINED.sub("\\1\n", line) if is_address else line).splitlines():
            yield number, part


def _file_in(folder: Path, name: str, followed: Container[str]) -> str | None:
    path = str(folder / name)
    return path if path in followed or os.path.isfile(path) else None  # noqa: PTH113  (never raises)


def _add_directive(fields: dict[str, Any], line: str) -> None:
    if title := _TITLE.match(line):
        attributes = dict(re.findall(r'([\w-]{1,40})="([^"]*)"', title[1]))
        fields["meta"] = {key: attributes[key] for key in KEPT_ATTRIBUTES if attributes.get(key)}
        fields["name"] = (title[2].strip() or attributes.get("tvg-name", ""))[:200]
    elif line.upper().startswith("#EXTVLCOPT:"):
        option, _, value = line.partition(":")[2].partition("=")
        if header := HEADER_OPTIONS.get(option.lower()):
            fields.setdefault("headers", {})[header] = value


def _stream(
    line: str, fields: dict[str, Any], source: Path | str, place: str, followed: Container[str]
) -> Stream | None:
    if scheme := scheme_of(line):
        if scheme not in SCHEMES:
            log.warning("%s: left out, as sportlens does not read %s addresses", place, scheme)
            return None
        if "name" in fields:  # Media centres write headers after a bar.
            line, _, options = line.partition("|")
            fields["headers"] = fields.get("headers", {}) | dict(parse_qsl(options))
    elif isinstance(source, str):
        if not scheme_of(line := urljoin(source, line)) or "name" not in fields:
            raise UsageError(f"{place}: it is not a URL")
    elif path := _file_in(source.parent, line, followed):
        line = path
    elif not is_camera(line) or "name" in fields:  # A downloaded list must not open a camera.
        hint = ". A list in TOML must be named .toml." if re.match(r"\[|\w+ *=", line) else ""
        raise UsageError(f"{place}: it is neither a URL nor a file{hint}")
    try:
        return Stream(url=line, **{key: value for key, value in fields.items() if value})
    except ValidationError as error:
        raise UsageError(f"{place}: {first_problem(error)}") from None


def _stream_table(entry: Any, folder: Path, followed: Container[str]) -> Any:
    """Turn a bare URL into a table, and look for a relative path in the TOML file's folder."""
    entry = {"url": entry} if isinstance(entry, str) else entry
    if isinstance(entry, dict) and isinstance(url := entry.get("url"), str):
        beside = None if scheme_of(url) else _file_in(folder, url.strip(), followed)
        return entry | {"url": beside or url.strip()}
    return entry
