"""Reads the text files that people write, such as labels and settings."""

import tomllib
from pathlib import Path
from typing import Any

import chardet

from sportlens.core.errors import DataError, UsageError
from sportlens.core.messages import log
from sportlens.core.urls import without_secrets

MAX_TEXT_BYTES = 512 * 2**20
MAX_TOML_BYTES = 16 * 2**20


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    """Return the text of a file, in whichever encoding it was saved."""
    text, encoding = decoded(path, read_bytes(path, most_bytes))
    if not (text.isascii() or is_unicode(encoding)):
        log.warning("%s: read as %s. If its letters look wrong, save it as UTF-8.", path, encoding)
    return text.removeprefix("\ufeff")


def read_bytes(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> bytes:
    try:
        if path.stat().st_size > most_bytes or not path.is_file():
            raise DataError(f"{path}: not a file of at most {most_bytes // 2**20} MB")
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror}") from error


def decoded(path: Path, content: bytes) -> tuple[str, str]:
    """Return the text in a file's bytes, and the name of its encoding."""
    found = chardet.detect(content, max_bytes=len(content) + 1, prefer_superset=True)
    encoding = found["encoding"] or ""
    try:
        return content.decode(encoding), encoding
    except (LookupError, UnicodeError):
        raise DataError(f"{path}: not text that can be read. Save it as UTF-8.") from None


def is_unicode(encoding: str) -> bool:
    """Tell whether an encoding holds every letter. Any other is also only a guess."""
    return encoding.lower().startswith("utf")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(read_text(path, MAX_TOML_BYTES), path)
    except DataError as error:
        raise UsageError(str(error)) from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {without_secrets(str(error))}") from None
