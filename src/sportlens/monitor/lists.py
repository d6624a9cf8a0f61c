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


class FileList:
    def __init__(self, path: Path) -> None:
        self.shown, self._path, self._text = str(path), path, ""
        self._read = self._seen = file_state(path)
        self.plan = self._parsed()

    def changed(self) -> Plan | None:
        """Give the new content once the file has stood still since the last call."""
        before, self._seen = self._seen, file_state(self._path)
        if self._seen != before or self._seen == self._read:
            return None
        self._read = self._seen
        return self._parsed()

    def _parsed(self) -> Plan:
        try:
            text = read_text(self._path, MAX_TOML_BYTES)
        except DataError as error:
            raise UsageError(str(error)) from None
        rest = self._text.removeprefix(text) if self._text.startswith(text) else ""
        if text and rest[:1].strip() and text[-1] not in "\r\n":
            raise UsageError(f"{self.shown}: it is cut off in the middle of a line")
        is_toml = self._path.suffix.lower() == ".toml"
        plan = (
            read_toml_list(text, self._path)
            if is_toml
            else read_lines(text, self._path, self.shown)
        )
        self._text = text
        return plan


class RemoteList:
    """Until its address gives a list, it counts as one stream, which it may well be."""

    def __init__(self, url: str) -> None:
        self.shown, self._url, self._text, self._next = redacted(url), url, "", 0.0
        self.plan = Plan(streams=[Stream(url=url)])
        self.plan = self.changed() or self.plan

    def changed(self) -> Plan | None:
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
        if text == self._text or is_hls(text):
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
