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
    try:
        if path.stat().st_size > most_bytes or not path.is_file():
            raise DataError(f"{path}: not a file of at most {most_bytes // 2**20} MB")
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror}") from error
    found = chardet.detect(content, max_bytes=len(content) + 1, prefer_superset=True)
    encoding = found["encoding"] or ""
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError):
        raise DataError(f"{path}: not text that can be read. Save it as UTF-8.") from None
    if not (text.isascii() or encoding.lower().startswith("utf")):
        log.warning("%s: read as %s. If its letters look wrong, save it as UTF-8.", path, encoding)
    return text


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
