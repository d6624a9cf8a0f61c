"""The errors that sportlens raises. Each message names the file and the cause."""


class SportlensError(Exception):
    """Something that the user can put right; the command shows it without a traceback."""


class UsageError(SportlensError):
    """An option, or a combination of options, makes no sense."""


class UnreadableError(SportlensError):
    """One input cannot be decoded."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"

    def bare(self) -> "UnreadableError":
        """To keep as a result: without the traceback, which would hold the decoded pictures."""
        return UnreadableError(self.path, self.cause)


class DataError(SportlensError):
    """A data set cannot be used as it is."""


class ModelError(SportlensError):
    """A model folder or a backbone cannot be fetched or loaded."""


class OutputError(SportlensError):
    """Writing would destroy something, or is not possible."""


class TrainingError(SportlensError):
    """Training cannot go on. Its last checkpoint is whole."""


class ClusterError(SportlensError):
    """A Ray cluster cannot be reached, or cannot do the work."""


def first_line(error: BaseException) -> str:
    """Of another library's message, which may run to pages."""
    return str(error).strip().split("\n")[0]
