"""Text files that people write: labels and settings."""

import tomllib
from pathlib import Path
from typing import Any

import charset_normalizer

from sportlens.errors import DataError, UsageError
from sportlens.urls import without_secrets

MAX_TEXT_BYTES = 512 * 2**20
ENCODINGS = ["utf_8", "cp1252", "utf_16"]
MAX_TOML_BYTES = 16 * 2**20


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    """As Excel and Notepad save it: UTF-8, UTF-16 or Windows-1252."""
    try:
        if path.stat().st_size > most_bytes or not path.is_file():
            raise DataError(f"{path}: not a file of at most {most_bytes // 2**20} MB")
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror}") from error
    # Of the encodings that fit, the first here is taken, however odd the labels look.
    fits = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=10)
    if not fits:
        raise DataError(f"{path}: not text that can be read. Save it as UTF-8.")
    return str(min(fits, key=lambda fit: min(map(ENCODINGS.index, fit.could_be_from_charset))))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_TOML_BYTES))
    except DataError as error:
        raise UsageError(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {without_secrets(str(error))}") from None
