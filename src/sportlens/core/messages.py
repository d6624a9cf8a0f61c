"""Words messages for the user, and sends them through the `sportlens` logger."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

from sportlens.core.urls import without_secrets

_is_quiet = ContextVar("is_quiet", default=False)


def _redact(record: logging.LogRecord) -> bool:
    """Take the secrets out of a message before any program's handler sees it."""
    message = record.getMessage()
    if (shown := without_secrets(message)) != message:
        record.msg, record.args = shown, ()
    return True


log = logging.getLogger("sportlens")
log.addFilter(lambda _: not _is_quiet.get())
log.addFilter(_redact)


@contextmanager
def quiet() -> Iterator[None]:
    """Drop this thread's messages within the block, for work that repeats what has been said."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def note(notes: list[str], text: str) -> None:
    """Warn the user now, and add the text to the report's `notes`."""
    log.warning("%s", text)
    notes.append(without_secrets(text))


def listed(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def choices(wrong: str, names: list[str]) -> str:
    """Say what the user may have meant by a name that is not among `names`."""
    near = get_close_matches(wrong.lower(), names, 1)
    return f"Did you mean {near[0]!r}?" if near else f"It has {listed(names, 30)}."


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in `1 image`, `2 images` or `3 classes`."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
