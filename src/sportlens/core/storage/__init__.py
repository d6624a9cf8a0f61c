"""Writes files and folders without losing anything. docs/outputs.md gives the rules."""

from sportlens.core.storage.checks import check_new_file, check_new_folder, check_writable, is_empty
from sportlens.core.storage.files import file_state, path_from
from sportlens.core.storage.resumable import Piece, ResumableOutput
from sportlens.core.storage.scratch import Scratch, remove_drafts
from sportlens.core.storage.writing import atomic, atomic_folder

__all__ = [
    "Piece",
    "ResumableOutput",
    "Scratch",
    "atomic",
    "atomic_folder",
    "check_new_file",
    "check_new_folder",
    "check_writable",
    "file_state",
    "is_empty",
    "path_from",
    "remove_drafts",
]
