"""Defines the errors that sportlens raises. Each message names the file and the cause."""

import sys

from sportlens.core.urls import shown_path, without_secrets


class SportlensError(Exception):
    """The base of all errors that a user can put right. The command shows no traceback for them.

    A URL in the message is cut down to its scheme and host.

    Example:
        try:
            sportlens.train("photos", "model")
        except sportlens.SportlensError as error:
            print(error)
    """

    def __init__(self, *parts: object) -> None:
        super().__init__(*map(_redacted, parts))
        if self.args != parts:
            _redact_causes(sys.exception())


def _redacted(part: object) -> object:
    return without_secrets(part) if isinstance(part, str) else part


def _redact_causes(cause: BaseException | None) -> None:
    """Redact the errors that led to ours, since a traceback prints them and their URLs too."""
    seen = set()
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        if not isinstance(cause, SportlensError):
            cause.args = tuple(map(_redacted, cause.args))
        if isinstance(cause, OSError) and cause.filename is not None:
            name = str(cause.filename)
            if (shown := shown_path(name)) != name:
                cause.filename = shown
        cause = cause.__cause__ or cause.__context__


class UsageError(SportlensError):
    """An option makes no sense, as in `timeline("match.mp4", step=0)`."""


class UnreadableError(SportlensError):
    """One input cannot be decoded, as in `model.predict("empty.jpg")`.

    Args:
        path: The file, or a name for an input that is in memory.
        cause: What is wrong with it.
    """

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = shown_path(path), without_secrets(cause)
        self.args = (self.path, self.cause)

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"

    def bare(self) -> "UnreadableError":
        """Copy this error without its traceback, which would keep decoded pictures in memory."""
        return UnreadableError(self.path, self.cause)


class DataError(SportlensError):
    """A data set cannot be used as it is, as when `train` is given an empty folder."""


class ModelError(SportlensError):
    """A model or a backbone cannot be fetched or loaded, as in `load("no-such-folder")`."""


class OutputError(SportlensError):
    """An output cannot be written safely, as when `frames` is given a folder that is not empty."""


class TrainingError(SportlensError):
    """Training cannot go on, as when the loss diverges. Its last checkpoint is whole."""


class ClusterError(SportlensError):
    """A Ray cluster cannot be reached or cannot do the work, as when a worker lacks a file."""


def first_line(error: BaseException) -> str:
    """Give the first line of another library's message, which may run to pages."""
    return str(error).strip().split("\n")[0]
