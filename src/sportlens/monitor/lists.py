"""Keeps the last good content of a list of streams, while its file or its URL changes."""

import asyncio
import mimetypes
import time
from contextlib import aclosing
from pathlib import Path

from sportlens.core.errors import DataError, UsageError
from sportlens.core.storage import file_state
from sportlens.core.text_files import MAX_TOML_BYTES, read_text
from sportlens.core.urls import redacted, scheme_of
from sportlens.media.origins.client import Origin
from sportlens.media.streams import StreamError, is_file
from sportlens.media.video import has_video
from sportlens.monitor.list_formats import is_hls, read_lines, read_toml_list
from sportlens.monitor.settings import Plan, Stream

SUFFIXES = (".toml", ".m3u", ".txt")
REFETCH_S, FETCH_TIMEOUT_S = 30, 20
REREAD_S = (
    10  # A refused list may become right with no change, as when a file that it names arrives.
)


class FileList:
    def __init__(self, path: Path) -> None:
        self.shown, self._path, self._text = str(path), path, ""
        self._read = self._seen = file_state(path)
        self._next_reading = 0.0
        self.plan = self._parsed(set())

    def changed(self, *, is_refused: bool = False) -> Plan | None:
        """Give the new content once the file has stood still since the last call."""
        before, self._seen = self._seen, file_state(self._path)
        is_due = is_refused and time.monotonic() >= self._next_reading
        if self._seen != before or (self._seen == self._read and not is_due):
            return None
        self._read, self._next_reading = self._seen, time.monotonic() + REREAD_S
        return self._parsed({stream.url for stream in self.plan.streams})

    def _parsed(self, followed: set[str]) -> Plan:
        try:
            text = read_text(self._path, MAX_TOML_BYTES)
        except DataError as error:
            raise UsageError(str(error)) from None
        if _is_cut_off(text, self._text):
            raise UsageError(
                f"{self.shown}: it is cut off in the middle of a line. If it is whole, end it with "
                "a line break"
            )
        is_toml = self._path.suffix.lower() == ".toml"
        plan = (
            read_toml_list(text, self._path, followed)
            if is_toml
            else read_lines(text, self._path, self.shown, followed)
        )
        self._text = text
        return plan


def _is_cut_off(text: str, earlier: str) -> bool:
    """Tell whether the text is the start of the earlier one, up to the middle of a line.

    A last line that has only been shortened is an edit, as from `cam12` to `cam1`.
    """
    lines, old = ([line.strip() for line in each.strip().splitlines()] for each in (text, earlier))
    return earlier.startswith(text) and 0 < len(lines) < len(old) and lines[-1] not in old


class RemoteList:
    """Until its address gives a list, it counts as one stream, which it may well be."""

    def __init__(self, url: str) -> None:
        self.shown, self._url, self._text, self._next = redacted(url), url, "", 0.0
        self.plan = Plan(streams=[Stream(url=url)])
        self.plan = self.changed() or self.plan

    def changed(self, *, is_refused: bool = False) -> Plan | None:
        if time.monotonic() < self._next:
            return None
        self._next = time.monotonic() + REFETCH_S
        try:
            content, url = asyncio.run(self._fetch())
        except StreamError as error:
            if self._text:
                raise UsageError(f"{self.shown}: {error}") from None
            return None
        text = content.decode("utf-8-sig", "replace")
        if (text == self._text and not is_refused) or is_hls(text):
            return None
        self._text = text
        return read_lines(text, url, self.shown)

    async def _fetch(self) -> tuple[bytes, str]:
        async with aclosing(Origin(self._url, FETCH_TIMEOUT_S)) as origin:
            return await origin.read(origin.url, MAX_TOML_BYTES, "")


def open_list(source: str) -> FileList | RemoteList | None:
    """Read the list that `source` names. The result is None if it names one stream."""
    if scheme := scheme_of(source):
        path, _, query = source.lower().partition("?")
        is_list = path.endswith((".m3u", ".txt")) or "type=m3u" in query
        return RemoteList(source) if is_list and scheme in ("http", "https") else None
    is_named_video = (mimetypes.guess_type(source)[0] or "").startswith("video/")
    is_text = is_file(source) and not is_named_video and not has_video(Path(source))
    return FileList(Path(source)) if source.lower().endswith(SUFFIXES) or is_text else None
