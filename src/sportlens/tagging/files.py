"""Reads and writes a review's two files, so that they agree also after a crash."""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from sportlens.core.errors import DataError, UsageError
from sportlens.core.settings import first_problem
from sportlens.core.storage import atomic, file_state
from sportlens.core.storage.files import free_name, named_write_errors
from sportlens.core.text_files import decoded, read_bytes
from sportlens.tagging.notes import Notes
from sportlens.tagging.old_notes import OldNotes


class ReviewFiles:
    def __init__(self, table: Path) -> None:
        self.table, self._notes = table, table.with_name(f"{table.name}.review.json")
        self._next = table.with_name(f".{table.name}.review.next")
        """The notes wait here while the table is written."""
        self._state: str | None = "unread"

    @property
    def has_changed(self) -> bool:
        """Whether the table was saved by another program since it was last read or written."""
        return file_state(self.table) != self._state

    def read_again(self) -> None:
        self._state = "unread"

    def read_notes(self) -> Notes | OldNotes:
        if self._next.exists():  # The last run ended between the two files.
            waiting = _read_notes(self._next)
            with named_write_errors(self._notes):
                if isinstance(waiting, Notes) and self._holds(waiting):
                    self._next.replace(self._notes)
                self._next.unlink(missing_ok=True)
        return _read_notes(self._notes) if self._notes.exists() else Notes()

    def read_table(self, notes: Notes) -> tuple[str, str]:
        """Give the table's text and its encoding. A table that is not there is empty."""
        self._state = file_state(self.table)
        if self._holds(notes):  # A guess at the encoding might change with the rows.
            return notes.text, notes.encoding
        content = self._content()
        text, encoding = decoded(self.table, content) if content else ("", "ascii")
        return text, "ascii" if text.encode(
            errors="replace"
        ) == content and text.isascii() else encoding

    def why_unwritable(self, notes: Notes) -> str | None:
        with suppress(FileNotFoundError):
            if not (self.table.stat().st_mode & stat.S_IWUSR and os.access(self.table, os.W_OK)):
                return f"{self.table}: it is read-only"
        if not self._holds(notes):
            return (
                f"{self.table}: its encoding, {notes.encoding}, would not be written back as it is"
            )
        return None

    def write_notes(self, notes: Notes, target: Path | None = None) -> None:
        """The notes hold the table's text, so they are no more open to others than the table."""
        with atomic(target := target or self._notes, replaces=Path.is_file) as draft:
            draft.write_text(notes.model_dump_json(), "utf-8")
            with suppress(
                OSError
            ):  # There may be no table yet, and some file systems have no modes.
                mode = stat.S_IMODE(self.table.stat().st_mode) | stat.S_IWUSR
                for each in (draft, target):
                    each.chmod(mode)

    def write_both(self, notes: Notes) -> None:
        """Write `notes.text` as the table, unless that has been saved by another program."""
        if notes.encoding == "ascii" and not notes.text.isascii():
            notes.encoding = "utf-8-sig"  # Excel needs the mark.
        content = encoded(self.table, notes.text, notes.encoding)
        self.write_notes(notes, self._next)
        with atomic(self.table, lambda _: not self.has_changed) as draft:
            draft.write_bytes(content)
        self._state = file_state(self.table)
        if not self._holds(notes):  # Another program has saved it this very moment.
            self.read_again()
        with named_write_errors(self._notes):
            self._next.replace(self._notes)

    def keep_copy(self) -> Path:
        """Copy the table as it is to a new name beside it."""
        copy = free_name(self.table.with_stem(f"{self.table.stem}-unreadable"))
        with atomic(copy) as draft:
            draft.write_bytes(self._content())
            draft.chmod(stat.S_IMODE(self.table.stat().st_mode))
        return copy

    def _content(self) -> bytes:
        return read_bytes(self.table) if self.table.exists() else b""

    def _holds(self, notes: Notes) -> bool:
        return self._content() == notes.text.encode(notes.encoding, "replace")


def encoded(table: Path, text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise UsageError(
            f"{table} is saved as {encoding}, which has no {text[error.start]!r}. Save it as "
            "UTF-8, which a spreadsheet may call CSV UTF-8"
        ) from None


def _read_notes(path: Path) -> Notes | OldNotes:
    try:
        fields = json.loads(path.read_bytes())
        is_old = isinstance(fields, dict) and fields.get("format_version") == 1
        notes = (OldNotes if is_old else Notes).model_validate(fields)
        "".encode(getattr(notes, "encoding", "ascii"))
    except (OSError, ValueError, LookupError, RecursionError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise DataError(
            f"{path}: it is damaged, or from a newer sportlens ({cause}). If you delete it, the "
            "table keeps all your tags."
        ) from None
    return notes
