"""What a review keeps beside the table. It holds none of the user's tags that the table lacks,
except those that an edit from outside has undone. docs/formats.md describes the file."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from sportlens.core.errors import DataError
from sportlens.core.settings import first_problem
from sportlens.core.storage import atomic
from sportlens.tagging.losses import Loss
from sportlens.tagging.tags import Kind, Stretch, Tag


class Notes(BaseModel):
    format: Literal["sportlens-review"] = "sportlens-review"
    format_version: Literal[1] = 1
    kind: Kind | None = None
    values: list[tuple[str, str]] = []
    """Each column's values in the order in which they were made, which decides their keys."""
    played: dict[str, list[Stretch]] = {}
    proposals: dict[str, list[Tag]] = {}
    rejected: list[Tag] = []
    known: list[Tag] = []
    """The table's tags when it was last read or written."""
    replaced: list[Tag] = []
    """The latest tags that the page has changed, as they were before."""
    lost: list[Loss] = []
    model: str | None = None
    """The way to the model folder that Learn has written, which it may therefore replace."""


def notes_path(table: Path) -> Path:
    return table.with_name(f"{table.name}.review.json")


def read_notes(table: Path) -> Notes:
    if not (path := notes_path(table)).exists():
        return Notes()
    try:
        return Notes.model_validate(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise DataError(
            f"{path}: it is damaged, or from a newer sportlens ({cause}). If you delete it, the "
            "table keeps all your tags."
        ) from None


def write_notes(table: Path, notes: Notes) -> None:
    with atomic(notes_path(table), replaces=Path.is_file) as draft:
        draft.write_text(json.dumps(notes.model_dump(exclude_none=True)), "utf-8")
