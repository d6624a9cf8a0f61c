"""A content of the index, and which of its files still has it.

The index knows where each file was when it was indexed. Files are moved, deleted and replaced
after that, so the disk is asked before a file is named, played or cut.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from sportlens.core.errors import DataError, UnreadableError
from sportlens.core.storage import file_state
from sportlens.media.digests import LARGE_BYTES, file_digest

Problem = Literal["missing", "changed"]
EXPLANATIONS: dict[Problem, str] = {
    "missing": "it is no longer there. Mount its drive, or run `sportlens index` again.",
    "changed": "it has changed since it was indexed. Index again, with `sportlens index`.",
}


class IndexedFile(NamedTuple):
    number: int
    path: str
    state: str
    """Its `file_state` when it was indexed."""
    is_gone: bool
    """Whether `index` has found it deleted. It may have come back since."""


class Entry(NamedTuple):
    """One content, with the files that had it. Those that have gone come last."""

    content: int
    digest: str
    is_photo: bool
    files: list[IndexedFile]

    def locate(
        self, is_preferred: Callable[[str], bool], *, is_thorough: bool = False
    ) -> tuple[IndexedFile, Problem | None]:
        """Give a file that still has this content. If none has, give one with what is wrong.

        A file whose times have changed but whose size has not may only have been touched. A
        thorough check reads all of it to find out, and a quick one reads only small files.
        """
        failed = []
        for file in sorted(self.files, key=lambda file: not is_preferred(file.path)):
            if not (problem := self._problem(file, is_thorough)):
                return file, None
            failed.append((file, problem))
        return min(failed, key=lambda pair: pair[0].is_gone)

    def checked_path(self, preferred: str, *, is_thorough: bool = True) -> str:
        """Give the path of a file that still has this content, or raise a `DataError`."""
        file, problem = self.locate(preferred.__eq__, is_thorough=is_thorough)
        if problem:
            raise DataError(f"{file.path}: {EXPLANATIONS[problem]}")
        return file.path

    def _problem(self, file: IndexedFile, is_thorough: bool) -> Problem | None:
        if (state := file_state(path := Path(file.path))) == file.state:
            return None
        if state is None:
            return "missing"
        now, then = state.split(":"), file.state.split(":")  # The size and the date come first.
        if now[0] != then[0]:
            return "changed"
        if not is_thorough and (now[:2] == then[:2] or int(now[0]) >= LARGE_BYTES):
            return None
        try:
            return None if file_digest(path) == self.digest else "changed"
        except UnreadableError:
            return "missing"
