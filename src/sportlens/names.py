"""Turning a user's text into the name of a file or a folder."""

import re


def safe_name(label: str) -> str:
    """A label as a folder's name, on any system."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.', "_", label.strip())[:100].rstrip(". ") or "_"
